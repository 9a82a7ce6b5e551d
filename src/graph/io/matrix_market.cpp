#include <algorithm>
#include <cmath>
#include <cstdint>

#include "array/raw.hpp"
#include "base/pluralize.hpp"
#include "graph/io/edges.hpp"
#include "io/text/rows.hpp"
#include "weft/graph/io/readers.hpp"
#include "weft/io/sparse_matrix.hpp"

namespace weft {
namespace {

enum class Format { coordinate, array };
enum class Field { pattern, integer, unsigned_integer, real, real_double };
enum class Symmetry { general, symmetric, skew, hermitian };

// The banner, the sizes, and then the entries.
class MatrixFile {
 public:
  MatrixFile(const char* op, const std::string& path) : lines_(op, path) {
    read_banner();
    read_sizes();
  }

  Format format() const { return format_; }
  bool has_values() const { return field_ != Field::pattern || symmetry_ == Symmetry::skew; }
  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  io::Place banner() const { return {lines_.origin(), banner_line_}; }

  // The places and, on the CPU, the values; with those that symmetry implies, and without an array's zeros.
  std::pair<ReadEdges, GpuArray> read_entries(DType dtype) {
    ReadEdges places;
    io::ArrayBuilder values(dtype, field_ >= Field::real ? io::Integers::rounded : io::Integers::exact);
    row_ = first_row(0) - 1;
    for (Index done = 0; done < count_; ++done) {
      if (!next_words(lines_, words_)) {
        lines_.place().fail(
            fmt::format("the file ends after {} of the {} entries that its header counts", done, count_));
      }
      const io::Number value = read_entry();
      if (format_ == Format::array && value.real == 0) continue;
      places.add(row_, column_);
      if (has_values()) values.add(value, lines_.place());
      if (symmetry_ == Symmetry::general || row_ == column_) continue;
      places.add(column_, row_);
      if (has_values()) values.add(symmetry_ == Symmetry::skew ? negated(value) : value, lines_.place());
    }
    if (next_words(lines_, words_)) {
      lines_.place().fail(fmt::format("there are more than the {} entries that the header counts", count_));
    }
    return {std::move(places), values.finish({values.size()}, Device::cpu())};
  }

 private:
  template <class Choice>
  Choice choice(Index position, const char* what, const std::vector<std::string>& names) const {
    const auto found = std::find(names.begin(), names.end(), io::lower_case(words_[position]));
    if (found != names.end()) return static_cast<Choice>(found - names.begin());
    const std::string known = io::listed(names);
    banner().fail(fmt::format("the {} {} is not supported, only: {}", what, io::shown(words_[position]), known));
  }

  void read_banner() {
    auto line = lines_.next();
    while (line && io::trimmed(*line).empty()) line = lines_.next();
    if (line && io::trimmed(*line).starts_with('%'))
      words_.split(line->substr(std::min(line->find_first_not_of("% \t"), line->size())));
    banner_line_ = lines_.place().line;
    if (words_.size() < 5 || io::lower_case(words_[0]) != "matrixmarket") {
      banner().fail("the file must start with a line such as '%%MatrixMarket matrix coordinate real general'");
    }
    choice<int>(1, "object", {"matrix"});
    format_ = choice<Format>(2, "format", {"coordinate", "array"});
    field_ = choice<Field>(3, "field", {"pattern", "integer", "unsigned-integer", "real", "double"});
    symmetry_ = choice<Symmetry>(4, "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
    if (field_ == Field::pattern && format_ == Format::array) banner().fail("a pattern cannot be an array");
  }

  // The number of entries, if the words could be a coordinate file's sizes.
  std::optional<Index> count_in(const io::Cells& words) const {
    const auto size = [&](Index at) { return io::plain_integer(words[at]); };
    const bool are_sizes =
        words.size() == 3 && size(0) && size(1) && (symmetry_ == Symmetry::general || size(0) == size(1));
    return are_sizes ? size(2) : std::nullopt;
  }

  // The Network Repository comments the sizes out. If the line below could be the sizes too, the count of entries
  // tells.
  void take_commented_sizes(const std::string& comment) {
    io::Cells above(io::spaces, false);
    if (above.split(comment) || !count_in(above)) return;
    const auto own_count = count_in(words_);
    if (own_count == count_in(above) && words_[0] == above[0] && words_[1] == above[1]) return;  // said twice
    lines_.keep();
    Index rest = 0;
    while (own_count && next_words(lines_, words_)) ++rest;
    lines_.rewind_for_last_time();
    if (!own_count || (own_count != rest && count_in(above) == rest + 1)) {
      words_ = above;
    } else {
      next_words(lines_, words_);
    }
  }

  void read_sizes() {
    const bool is_array = format_ == Format::array;
    std::string comment;
    const bool has_line = next_words(lines_, words_, false, &comment);
    if (has_line && !is_array) take_commented_sizes(comment);
    if (!has_line || words_.size() != (is_array ? 2 : 3)) {
      lines_.place().fail(is_array ? "the numbers of rows and columns must follow the comments"
                                   : "the numbers of rows, columns and entries must follow the comments");
    }
    const Index most = is_array ? INT32_MAX : INT64_MAX;
    rows_ = integer(0, 0, most, "the number of rows");
    columns_ = integer(1, 0, most, "the number of columns");
    if (!is_array) {
      count_ = integer(2, 0, INT64_MAX, "the number of entries");
    } else if (symmetry_ == Symmetry::general) {
      count_ = rows_ * columns_;
    } else {
      if (rows_ != columns_)
        lines_.place().fail(fmt::format("a symmetric array must be square, not {} by {}", rows_, columns_));
      count_ = rows_ * (symmetry_ == Symmetry::skew ? rows_ - 1 : rows_ + 1) / 2;
    }
  }

  Index integer(Index position, Index least, Index most, const char* what) {
    return numbers_.integer_in(least, most, what, words_[position], lines_.place());
  }

  // An array is stored column by column, and a symmetric one only below the diagonal.
  Index first_row(Index column) const {
    if (symmetry_ == Symmetry::general) return 0;
    return symmetry_ == Symmetry::skew ? column + 1 : column;
  }

  io::Number read_entry() {
    const io::Place place = lines_.place();
    const Index fields = (format_ == Format::coordinate ? 2 : 0) + (field_ != Field::pattern ? 1 : 0);
    // What follows a value, such as a time, has no place. What follows a pattern's entry may be a weight.
    if (words_.size() < fields || (field_ == Field::pattern && words_.size() > fields)) {
      place.fail(fmt::format("the entry has {}, but the banner calls for {}{}", pluralize(words_.size(), "field"),
                             fields,
                             words_.size() > fields ? "; to keep the values, change its 'pattern' to 'real'" : ""));
    }
    if (format_ == Format::coordinate) {
      const bool is_general = symmetry_ == Symmetry::general;  // else the implied entry must fit too
      row_ = integer(0, 1, is_general ? rows_ : std::min(rows_, columns_), "the row") - 1;
      column_ = integer(1, 1, is_general ? columns_ : std::min(rows_, columns_), "the column") - 1;
    } else if (++row_ == rows_) {
      row_ = first_row(++column_);
    }
    if (field_ == Field::pattern) return io::Number::of("1", 1);
    const std::string_view text = words_[fields - 1];
    return field_ >= Field::real ? real_in(text) : io::Number::of(text, numbers_.integer(text, place));
  }

  // Fortran writes 1.5D+02 or 1.5Q+02, and 1.5+102 where the exponent has three digits.
  io::Number real_in(std::string_view text) {
    auto value = io::plain_real(text);
    if (value && std::isfinite(*value)) return numbers_.read(text, lines_.place());
    const std::string lower = io::lower_case(text);
    if (lower == "nan" || lower == "-nan") return {text, std::nan("")};
    if (const auto at = lower.find_first_of("dq+-", 1); !value && at != std::string::npos)
      value = io::plain_real(fmt::format("{}e{}", text.substr(0, at), text.substr(lower[at] >= 'd' ? at + 1 : at)));
    return value ? io::Number{text, *value, false, io::whole_number(*value)} : numbers_.read(text, lines_.place());
  }

  io::Number negated(io::Number value) const {
    if (value.integer == INT64_MIN) lines_.place().fail("the value's negative does not fit int64");
    value.real = -value.real;
    if (value.integer) value.integer = -*value.integer;
    return value;
  }

  io::Lines lines_;
  io::Cells words_{io::spaces, false};
  io::NumberReader numbers_;
  Format format_ = Format::coordinate;
  Field field_ = Field::real;
  Symmetry symmetry_ = Symmetry::general;
  Index banner_line_ = 1, rows_ = 0, columns_ = 0, count_ = 0;
  Index row_ = 0, column_ = 0;  // of the entry that was read last
};

}  // namespace

FeaturedGraph read_matrix_market(const std::string& path, DType dtype, Device device) {
  MatrixFile file("read_matrix_market", path);
  auto [places, values] = file.read_entries(dtype);
  Fields edge_fields;
  if (file.has_values()) edge_fields["weight"] = raw::transfer(values, device);
  const Graph graph = places.take_bipartite(file.rows(), file.columns(), device);
  return {with_two_kinds(graph, file.rows() != file.columns()), {}, edge_fields};
}

GpuArray read_matrix_market_array(const std::string& path, DType dtype, Device device) {
  MatrixFile file("read_matrix_market_array", path);
  if (file.format() != Format::array) file.banner().fail("the format is coordinate, which read_matrix_market reads");
  auto [places, values] = file.read_entries(dtype);
  const GpuArray rows = ReadEdges::take(places.sources, file.rows()),
                 columns = ReadEdges::take(places.targets, file.columns());
  return raw::transfer(to_dense({file.rows(), file.columns(), rows, columns, values}), device);
}

}  // namespace weft
