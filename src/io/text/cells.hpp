// One row, split into its cells.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/text/characters.hpp"
#include "io/text/lines.hpp"

namespace weft::io {

// Separators that stand for runs of spaces and tabs, and for a file of one column.
inline constexpr char spaces = ' ', no_separator = '\n';

// Where an edge's attributes start, if they end the text: as NetworkX writes them under Python 3 or 2, or in JSON.
constexpr std::size_t dict_start(std::string_view text) {
  return text.ends_with('}') ? std::min({text.find("{'"), text.find("{u'"), text.find("{\"")}) : text.npos;
}
constexpr bool is_dict(std::string_view cell) { return cell == "{}" || dict_start(cell) == 0; }

// What is wrong with a row, and the option that would settle it, if any.
struct Fault {
  std::string cause, remedy = {};
};

class Cells {
 public:
  // With `dicts`, a dict that ends the line is part of one cell.
  Cells(char separator, bool quotes, bool dicts = false, Index most = most_columns)
      : separator_(separator), quotes_(quotes), dicts_(dicts), most_(most) {}

  // Gives what is wrong with the row, if anything. A quoted cell may go on in the lines of `rest`. The cells last
  // until the next line is read.
  std::optional<Fault> split(std::string_view line, Lines* rest = nullptr);

  Index size() const { return std::ssize(spans_); }
  Index bytes() const { return std::ssize(text_); }
  // Without padding and quotes.
  std::string_view operator[](Index i) const { return {text_.data() + spans_[i].first, spans_[i].second}; }
  // The cells up to the last that holds something. None for a blank row.
  Index filled() const;
  // Whether there are `width` cells, and perhaps empty ones after them.
  bool fits(Index width) const { return size() == width || (size() > width && filled() <= width); }
  bool is_quoted(Index i) const { return i < size() && spans_[i].first > 0 && text_[spans_[i].first - 1] == '"'; }

 private:
  bool is_padding(char c) const { return is_space(c) && (c != separator_ || c == spaces); }
  bool is_separator(char c) const { return separator_ == spaces ? is_space(c) : c == separator_; }
  // `escape` comes before a quote within quotes.
  std::optional<Fault> split(std::string_view line, Lines* rest, char escape);
  std::optional<Fault> take_quoted(std::size_t& at, Lines* rest, char escape);

  char separator_;
  bool quotes_, dicts_;
  Index most_;
  std::string_view text_;
  std::string unquoted_;  // the text of a row with quotes, which are taken out in place
  std::vector<std::pair<std::size_t, std::size_t>> spans_;  // start and length
};

// Splits the next line that is no comment, and not blank unless `keeps_blank`. A comment starts with %, and the last
// that is passed goes to `comment`. False at the end.
bool next_words(Lines& lines, Cells& words, bool keeps_blank = false, std::string* comment = nullptr);

}  // namespace weft::io
