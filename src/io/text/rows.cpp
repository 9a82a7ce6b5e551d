#include "io/text/rows.hpp"

#include <algorithm>
#include <cstdint>
#include <map>

namespace weft::io {
namespace {

CsvOptions checked_options(const char* op, const CsvOptions* given) {
  if (given == nullptr) return {.header = false};
  const auto is_one_of = [](std::optional<char> c, std::string_view set) { return set.find(*c) != set.npos; };
  if (given->separator && is_one_of(given->separator, given->quotes ? "\"\r\n" : "\r\n")) {
    fail<ValueError>("{}: the separator cannot be a quote or a line end", op);
  }
  if (given->decimal && !is_one_of(given->decimal, ".,")) {
    fail<ValueError>("{}: decimal must be a point or a comma, not '{}'", op, *given->decimal);
  }
  if (given->thousands && (!is_one_of(given->thousands, ".,' ") || given->thousands == given->decimal)) {
    fail<ValueError>("{}: thousands must be a point, a comma, an apostrophe or a space, and differ from decimal", op);
  }
  return *given;
}

std::string described(char separator) {
  if (separator == no_separator) return "no separator was found";
  if (separator == spaces) return "split at spaces";
  return separator == '\t' ? "split at tabs" : fmt::format("split at '{}'", separator);
}

}  // namespace

Rows::Rows(const char* op, const std::string& path, const CsvOptions* options, Form form)
    : options_(checked_options(op, options)),
      lines_(op, path, options),
      survey_(io::survey(lines_, options_, form)),
      cells_(survey_.separator, options_.quotes),
      numbers_(options_, survey_.separator),
      first_line_(survey_.rows.empty() ? INT64_MAX : survey_.rows.front().line) {
  for (const SampleRow& row : survey_.rows) {
    for (const std::string& cell : row.cells) numbers_.learn(cell);
  }
  // Nothing can be told from a first row that is broken, so it is read at once, to fail.
  if (!survey_.rows.empty() && survey_.rows.front().is_broken) next();
}

Rows::Rows(const char* op, const std::string& path, const CsvOptions& options, Form form)
    : Rows(op, path, &options, form) {}

Rows::Rows(const char* op, const std::string& path) : Rows(op, path, nullptr, Form::list) { start(Header::none); }

std::optional<Header> Rows::evident_header() const {
  if (survey_.rows.empty() || options_.header == false) return Header::none;
  if (survey_.rows.front().kind(0) == Kind::number && !survey_.commented_names.empty()) return Header::comment;
  if (options_.header == true) return Header::first_row;
  return std::nullopt;
}

void Rows::start(Header header) {
  starts_with_text_ = !survey_.is_mostly_numbers(0, header == Header::first_row ? 1 : 0);
  if (header == Header::first_row) {
    next();
    header_ = cells_.strings();
    header_.resize(width());
    take_names(header_, place());
  } else if (header == Header::comment) {
    take_names(survey_.commented_names, {origin(), survey_.comments.back().line});
  } else {
    take_names(std::vector<std::string>(width()), place());
  }
}

void Rows::take_names(const std::vector<std::string>& cells, const Place& place) {
  std::map<std::string, Index> columns;
  for (Index column = 0; column < width(); ++column) {
    const std::string_view name = trimmed(cells[column]);
    names_.push_back(name.empty() ? std::to_string(column) : std::string(name));
    if (const auto [other, is_new] = columns.emplace(names_.back(), column); !is_new) {
      place.fail(fmt::format("columns {} and {} are both called {}", other->second, column, shown(names_.back())),
                 fmt::format("to go by position, set header = false and add {} to skip_lines", place.line));
    }
  }
}

bool Rows::next() {
  while (const auto line = lines_.next()) {
    line_ = lines_.number();
    if (is_comment(*line, options_)) {
      check_comment(*line);
    } else if (line_ >= first_line_) {
      if (const auto fault = cells_.split(*line, &lines_)) place().fail(fault->cause, fault->remedy);
      if (cells_.filled() == 0) continue;
      check_row();
      return true;
    }
  }
  return false;
}

// Hashtags, colours and "% change" start as comments do.
void Rows::check_comment(std::string_view line) {
  if (options_.comments || !starts_with_text_) return;
  line = trimmed(line);
  const bool is_one_word = line.size() > 1 && !is_space(line[1]) && line[1] != line[0];
  const bool is_among_rows = line_ > first_line_ && survey_.separator != spaces;
  if ((is_one_word || is_among_rows) && (width() == 0 || (!cells_.split(line) && cells_.fits(width())))) {
    place().fail(shown(line) + " may be a comment or a row",
                 fmt::format("set comments = \"{}\" to leave such lines out, or \"\" to read them", line[0]));
  }
}

void Rows::check_row() const {
  if (utf8_length(cells_.text()) < cells_.text().size()) {
    place().fail("the text is not valid UTF-8", "set encoding, perhaps to \"CP1252\"");
  }
  if (!cells_.fits(width())) {
    place().fail(fmt::format("the row has {}, but line {} has {} ({})",
                             fields_of(cells_.size() < width() ? cells_.size() : cells_.filled()), first_line_, width(),
                             described(survey_.separator)),
                 "set separator if that is wrong, or add a line that is not part of the table to skip_lines");
  }
  Index same = 0;
  while (same < std::ssize(header_) && cells_[same] == header_[same]) ++same;
  // In a header of numbers or of one word, that may well be chance.
  if (same > 1 && same == width() && survey_.rows.front().is_words()) {
    place().fail("the row repeats the header", place().skipping("not data"));
  }
}

void Rows::add_to(ArrayBuilder& builder, Index first, Index count) {
  for (Index column = first; column < first + count; ++column) {
    builder.add(numbers_.read(cells_[column], place(column)), place(column));
  }
}

std::optional<Index> find_column(const std::vector<std::string>& names, const std::string& name) {
  auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    const auto matches = [lower = lower_case(name)](const std::string& other) { return lower_case(other) == lower; };
    if (std::count_if(names.begin(), names.end(), matches) != 1) return std::nullopt;
    found = std::find_if(names.begin(), names.end(), matches);
  }
  return found - names.begin();
}

Index column_called(const Origin& origin, const std::vector<std::string>& names, const std::string& name) {
  if (const auto column = find_column(names, name)) return *column;
  fail<KeyError>("{}: there is no column '{}'; the columns are: {}", origin.context, name, listed(names));
}

std::string listed(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + shown(name);
  return list.empty() ? "none" : list;
}

}  // namespace weft::io
