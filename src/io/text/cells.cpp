#include "io/text/cells.hpp"

namespace weft::io {
namespace {

Fault bad_quotes(std::string cause) {
  return {std::move(cause), "if quotes are ordinary characters in this file, set quotes = false"};
}

}  // namespace

std::optional<Fault> Cells::split(std::string_view line, Lines* rest) {
  // R writes a quote as \", but a path may end with a backslash too: the line must split cleanly R's way.
  if (line.find("\\\"") != std::string_view::npos && !split(line, nullptr, '\\')) return std::nullopt;
  return split(line, rest, '"');
}

std::optional<Fault> Cells::split(std::string_view line, Lines* rest, char escape) {
  text_ = line;
  spans_.clear();
  std::size_t at = 0;
  const std::size_t dict = dicts_ ? dict_start(line.substr(0, line.find_last_not_of(" \t") + 1)) : line.npos;
  const auto skip_padding = [&] {
    while (at < text_.size() && is_padding(text_[at])) ++at;
  };
  for (;; ++at) {
    skip_padding();
    if (at == text_.size() && separator_ == spaces) return std::nullopt;
    if (size() == most_) return Fault{fmt::format("the row is over the limit of {} fields", most_)};
    if (quotes_ && at < text_.size() && text_[at] == '"') {
      if (auto fault = take_quoted(at, rest, escape)) return fault;
      if (separator_ != spaces) skip_padding();
      if (at < text_.size() && !is_separator(text_[at])) return bad_quotes("a field goes on after its closing quote");
    } else {
      const std::size_t start = at;
      while (at < text_.size() && (at >= dict || !is_separator(text_[at]))) ++at;
      std::size_t end = at;
      while (end > start && is_space(text_[end - 1])) --end;
      spans_.emplace_back(start, end - start);
    }
    if (at == text_.size()) return std::nullopt;
  }
}

std::optional<Fault> Cells::take_quoted(std::size_t& at, Lines* rest, char escape) {
  if (text_.data() != unquoted_.data()) unquoted_ = text_;
  auto& [start, length] = spans_.emplace_back(++at, 0);
  for (;;) {
    if (at == unquoted_.size()) {
      text_ = unquoted_;
      if (length >= most_quoted_bytes || at >= most_line_bytes) {
        return bad_quotes(fmt::format("a quote is still open at the limit of {} bytes for a field, or {} for a row",
                                      most_quoted_bytes, most_line_bytes));
      }
      const auto more = rest != nullptr ? rest->next() : std::nullopt;
      if (!more) return bad_quotes("a quote is never closed");
      (unquoted_ += '\n') += *more;
    }
    const bool is_escaped = unquoted_[at] == escape && unquoted_[at + 1] == '"';
    at += is_escaped ? 2 : 1;
    const char c = unquoted_[at - 1];
    if (c == '"' && !is_escaped) break;
    unquoted_[start + length++] = c;
  }
  text_ = unquoted_;
  return std::nullopt;
}

Index Cells::filled() const {
  // A lone "" is how a file of one column writes an empty cell.
  if (size() == 1 && !trimmed(text_).empty()) return 1;
  Index count = size();
  while (count > 0 && spans_[count - 1].second == 0) --count;
  return count;
}

bool next_words(Lines& lines, Cells& words, bool keeps_blank, std::string* comment) {
  while (const auto line = lines.next()) {
    if (trimmed(*line).starts_with('%')) {
      if (comment != nullptr) *comment = trimmed(*line).substr(1);
      continue;
    }
    if (const auto fault = words.split(line->substr(0, line->find('%')))) lines.place().fail(fault->cause);
    if (keeps_blank || words.size() > 0) return true;
  }
  return false;
}

}  // namespace weft::io
