#include "io/text/rows.hpp"
#include "base/pluralize.hpp"

#include <algorithm>
#include <cstdint>
#include <unordered_map>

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
      form_(form),
      lines_(op, path, options),
      survey_(io::survey(lines_, options_, form)),
      cells_(survey_.separator, options_.quotes, form == Form::list),
      numbers_(options_, survey_.separator),
      first_line_(survey_.rows.empty() ? INT64_MAX : survey_.rows.front().line),
      line_(survey_.rows.empty() ? 1 : first_line_) {
  for (const SampleRow& row : survey_.rows) {
    for (const std::string& cell : row.cells) numbers_.learn(cell);
  }
  // Nothing can be told from a first row that is broken, so it is read at once, to fail.
  if (!survey_.rows.empty() && survey_.rows.front().is_broken) next();
}

Rows::Rows(const char* op, const std::string& path, Index fields) : Rows(op, path, nullptr, Form::list) {
  if (fields > 0 && width() > 0 && width() != fields)
    place().fail(fmt::format("the row has {}, not {}", pluralize(width(), "field"), fields));
  start(Header::none);
}

std::optional<Header> Rows::evident_header() const {
  if (survey_.rows.empty() || options_.header == false) return Header::none;
  if (survey_.rows.front().kind(0) == Kind::number && !survey_.commented_names.empty()) return Header::comment;
  if (options_.header == true) return Header::first_row;
  return std::nullopt;
}

void Rows::start(Header header) {
  starts_with_text_ = !survey_.is_mostly_numbers(0, header == Header::first_row ? 1 : 0);
  names_ = header == Header::comment ? survey_.commented_names : std::vector<std::string>(width());
  if (header == Header::first_row) {
    next();
    for (Index column = 0; column < width(); ++column) names_[column] = cells_[column];
  }
  has_header_ = header == Header::first_row;
  labels_ = survey_.has_labels ? 1 : 0;
  for (Index column = 0; column < width(); ++column) {
    names_[column] = trimmed(names_[column]);
    const bool heads_labels = column == 0 && width() > 1 && trimmed(names_[1]) == "0";  // as in pandas' ",0,1"
    if (names_[column].empty() && !heads_labels) names_[column] = std::to_string(column);
  }
  if (header != Header::none) check_names({origin(), has_header_ ? line_ : survey_.comments.back().line});
}

void Rows::check_names(const Place& place) const {
  std::unordered_map<std::string_view, Index> columns;
  for (Index column = 0; column < width(); ++column) {
    if (const auto [other, is_new] = columns.emplace(names_[column], column); !is_new) {
      place.fail(fmt::format("columns {} and {} are both called {}", other->second, column, shown(names_[column])),
                 fmt::format("to go by position, set header = false and add {} to skip_lines", place.line));
    }
  }
}

bool Rows::next() {
  while (const auto line = lines_.next()) {
    line_ = lines_.number();
    if (is_comment(*line, options_)) {
      check_comment(*line);
      continue;
    }
    const auto fault = cells_.split(*line, line_ >= first_line_ ? &lines_ : nullptr);
    if (fault && line_ >= first_line_) place().fail(fault->cause, fault->remedy);
    if (line_ >= first_line_ && cells_.filled() > 0) {
      check_row();
      return true;
    }
    if (!is_empty_row(*line)) continue;
    if (options_.missing_as_nan) return true;
    follows_empty_row_ |= line_ == last_line_ + 1;
  }
  if (width() > 1) check_no_empty_row();
  return false;
}

// pandas and R write a row whose values are all missing as its separators alone, which in one column is a blank line.
bool Rows::is_empty_row(std::string_view line) const {
  if (form_ == Form::list || options_.skip_empty_rows || cells_.filled() > 0) return false;
  if (line_ < first_line_ && (width() == 1 || options_.header != false)) return false;
  const auto is_empty_quotes = [](const SampleRow& row) { return row.kind(0) == Kind::empty; };
  if (width() == 1) return std::ranges::none_of(survey_.rows, is_empty_quotes);  // else the file writes it as ""
  return cells_.fits(width()) || (survey_.separator == spaces && std::ssize(line) + 1 == width());
}

void Rows::check_no_empty_row() const {
  if (!follows_empty_row_) return;
  Place{origin(), last_line_ + 1}.fail("the row is empty or has only separators, so it may be a gap or missing values",
                                       "set missing_as_nan to keep such rows, or skip_empty_rows");
}

// Hashtags, colours and "% change" start as comments do.
void Rows::check_comment(std::string_view line) {
  if (options_.comments) return;
  line = trimmed(line);
  const bool is_one_word = line.size() > 1 && !is_space(line[1]) && line[1] != line[0];
  const bool is_among_rows = line_ > first_line_, is_table = form_ == Form::table;
  const bool may_be_header = line[0] == '%' || (is_table && width() > 1 && survey_.rows.back().is_words());
  const bool may_be_words = survey_.separator != spaces && (is_among_rows || may_be_header);
  const bool may_start_row = starts_with_text_ ? is_one_word || may_be_words : is_one_word && is_among_rows && is_table;
  if (may_start_row && (width() == 0 || (!cells_.split(line) && cells_.fits(labels_ + width())))) {
    place().fail(shown(line) + " may be a comment or a row",
                 fmt::format("set comments = \"{}\" to leave such lines out, or \"\" to read them", line[0]));
  }
}

void Rows::check_row() {
  check_no_empty_row();
  follows_empty_row_ = false;
  last_line_ = lines_.number();
  // A short row without a line end may have been cut.
  const bool lacks_third = is_third_optional_ && cells_.size() == 2 && (lines_.was_ended() || options_.missing_as_nan);
  if (!lacks_third && !cells_.fits(labels_ + width())) {
    const bool may_lack_weight = form_ == Form::list && !has_header_ && cells_.size() + width() == 5;  // 2 and 3
    const std::string fields = pluralize(cells_.size() < width() ? cells_.size() : cells_.filled(), "field");
    place().fail(fmt::format("the row has {}, but line {} has {} ({})", fields, first_line_, labels_ + width(),
                             described(survey_.separator)),
                 std::string(may_lack_weight ? "set missing_as_nan if some edges have no weight, or " : "") +
                     "set separator if that is wrong, or add a line that is not part of the table to skip_lines");
  }
  Index same = 0;
  while (has_header_ && same < width() && (cells_[same] == names_[same] || (same == 0 && cells_[0].empty()))) ++same;
  // In a header of numbers or of one word, that may well be chance.
  if (same > 1 && same == width() && survey_.rows.front().is_words()) {
    place().fail("the row repeats the header", place().skipping("not data"));
  }
}

void Rows::add_to(ArrayBuilder& builder, Index first, Index count) {
  for (Index column = first; column < first + count; ++column) {
    builder.add(numbers_.read((*this)[column], place(column)), place(column));
  }
}

std::optional<Index> find_column(const std::vector<std::string>& names, const std::string& name) {
  const auto matches = [lower = lower_case(name)](const std::string& other) { return lower_case(other) == lower; };
  auto found = std::ranges::find(names, name);
  if (found == names.end() && std::ranges::count_if(names, matches) == 1) found = std::ranges::find_if(names, matches);
  return found == names.end() ? std::nullopt : std::optional<Index>(found - names.begin());
}

Index column_called(const Origin& origin, const std::vector<std::string>& names, const std::string& name) {
  if (const auto column = find_column(names, name)) return *column;
  fail<KeyError>("{}: there is no column '{}'; the columns are: {}", origin.context, name, listed(names));
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 100;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) list += (i > 0 ? ", " : "") + shown(names[i]);
  return names.empty() ? "none" : names.size() > most ? list + ", ..." : list;
}

}  // namespace weft::io
