#include "weft/io/table.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "io/text/labels.hpp"
#include "io/text/rows.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {
namespace {

using io::Kind;

// A row of units, or the names under a row of group names, would pass for data.
void check_one_header(const io::Rows& rows) {
  const io::Survey& survey = rows.survey();
  if (survey.rows.size() < 3 || survey.rows[1].count(Kind::number) > 0) return;
  const io::SampleRow& second = survey.rows[1];
  for (Index column = 0; column < std::ssize(second.kinds); ++column) {
    if (second.kind(column) != Kind::word || !survey.is_mostly_numbers(column, 2)) continue;
    io::Place{rows.origin(), second.line}.fail(
        fmt::format("the row has no number, and {} stands above numbers, so it may be a header like line {}",
                    io::shown(second.cells[column]), survey.rows[0].line),
        "add the one that does not name the columns to skip_lines, or set header = true if this row is data");
  }
}

io::Header header_of(const io::Rows& rows) {
  if (rows.survey().rows.empty()) {
    io::Place{rows.origin(), rows.survey().comments.back().line}.fail("the file has only comments",
                                                                      "to read them as rows, set comments = \"\"");
  }
  if (const auto header = rows.evident_header()) return *header;
  if (!rows.survey().rows.front().is_words()) {
    rows.place().fail("the first row holds values, so it may be data or the names of the columns",
                      "set header = false or true, or " + rows.place().skipping("a title"));
  }
  check_one_header(rows);
  return io::Header::first_row;
}

bool is_total(std::string_view cell) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  const std::string word = io::lower_case(cell);
  return word == "total" || word == "totals" || word == "grand total" || word == "sum";
}

std::optional<Index> truth_of(std::string_view cell) {
  if (cell.size() < 4 || cell.size() > 5 || (cell.back() != 'e' && cell.back() != 'E')) return std::nullopt;
  const std::string word = io::lower_case(cell);
  if (word != "true" && word != "false") return std::nullopt;
  return word == "true" ? 1 : 0;
}

}  // namespace

struct Table::Content {
  io::Origin origin = {"Table"};
  std::vector<std::string> names;
  io::Labels positions;  // of the names, since searching for each of a wide table's would take hours
  io::NumberReader numbers;
  bool missing_as_nan = false;
  std::string text;                       // of all cells, row by row
  std::vector<std::size_t> starts = {0};  // of each cell, and the end of the last
  std::vector<Index> lines;               // of each row

  std::string_view cell(Index row, Index column) const {
    const std::size_t at = row * names.size() + column;
    return std::string_view(text).substr(starts[at], starts[at + 1] - starts[at]);
  }
  io::Place place(Index row, Index column) const { return {origin, lines[row], names[column]}; }
  Index column(const std::string& name) const {
    const auto exact = positions.find(name);
    return exact ? *exact : io::column_called(origin, names, name);
  }

  io::ArrayBuilder read(const std::vector<std::string>& called, DType dtype) const {
    std::vector<Index> columns(called.size());
    std::transform(called.begin(), called.end(), columns.begin(), [&](const auto& name) { return column(name); });
    io::NumberReader reader = numbers;
    io::ArrayBuilder builder(dtype);
    for (Index row = 0; row < std::ssize(lines); ++row) {
      for (const Index column : columns) {
        const std::string_view value = cell(row, column);
        const auto truth = truth_of(value);
        builder.add(truth ? io::Number::of(value, *truth) : reader.read(value, place(row, column)), place(row, column));
      }
    }
    return builder;
  }

  // Whether, in some column, the last row is the sum of the others, but for rounding. What cannot be read may be.
  bool ends_in_total() const try {
    io::NumberReader reader = numbers;
    const Index last = std::ssize(lines) - 1;
    for (Index column = 1; column < std::ssize(names); ++column) {
      const auto value = [&](Index row) {
        const std::string_view text = cell(row, column);
        return std::ranges::any_of(text, io::is_digit) ? reader.read(text, place(row, column)).real : 0;
      };
      double sum = 0;
      for (Index row = 0; row < last && value(last) != 0; ++row) sum += value(row);
      if (sum != 0 && std::abs(sum - value(last)) <= 0.01 * std::abs(sum)) return true;
    }
    return false;
  } catch (const FormatError&) {
    return true;
  }
};

Table::Table() : content_(std::make_shared<Content>()) {}

const std::vector<std::string>& Table::names() const& { return content_->names; }
std::vector<std::string> Table::names() const&& { return content_->names; }
Index Table::num_rows() const { return std::ssize(content_->lines); }

GpuArray Table::numbers(const std::vector<std::string>& columns, DType dtype, Device device) const {
  return content_->read(columns, dtype).finish({num_rows(), columns.size()}, device);
}

GpuArray Table::column(const std::string& name, DType dtype, Device device) const {
  return content_->read({name}, dtype).finish({num_rows()}, device);
}

std::vector<std::string> Table::text(const std::string& name) const {
  const Index column = content_->column(name);
  std::vector<std::string> cells(num_rows());
  for (Index row = 0; row < num_rows(); ++row) cells[row] = content_->cell(row, column);
  return cells;
}

Categories Table::categories(const std::string& name, Device device) const {
  const Index column = content_->column(name);
  io::Labels labels;
  std::vector<Index> ids(num_rows(), -1);
  for (Index row = 0; row < num_rows(); ++row) {
    if (const std::string_view cell = content_->cell(row, column); !cell.empty()) {
      ids[row] = labels.add(cell);
    } else if (!content_->missing_as_nan) {
      content_->place(row, column).fail("the value is missing", "set missing_as_nan to read it as -1");
    }
  }
  io::Labels::Sorted sorted = labels.sorted();
  for (Index& id : ids) id = id < 0 ? id : sorted.ranks[id];
  return {array(ids, device), std::move(sorted.names)};
}

Table read_csv(const std::string& path, const CsvOptions& options) {
  io::Rows rows("read_csv", path, &options, io::Form::table);
  rows.start(header_of(rows));
  const auto content = std::make_shared<Table::Content>();
  while (rows.next()) {
    content->lines.push_back(rows.place().line);
    for (Index column = 0; column < rows.width(); ++column) {
      rows.numbers().learn(rows[column]);
      content->text += rows[column];
      content->starts.push_back(content->text.size());
    }
  }
  // Blank lines at the end are no rows of a single column.
  while (rows.width() == 1 && !content->lines.empty() && content->lines.back() > rows.last_line())
    content->lines.pop_back();
  content->origin = rows.origin();
  content->names = rows.names();
  for (const std::string& name : rows.names()) content->positions.add(name);
  content->numbers = rows.numbers();
  content->missing_as_nan = options.missing_as_nan;

  const Index last = std::ssize(content->lines) - 1;
  if (!options.keep_totals && last > 0 && is_total(content->cell(last, 0)) && content->ends_in_total()) {
    const io::Place place{content->origin, content->lines[last]};
    place.fail(fmt::format("the last row starts with {}, so it may hold totals", io::shown(content->cell(last, 0))),
               place.skipping("not data") + ", or else set keep_totals");
  }
  Table table;
  table.content_ = content;
  return table;
}

}  // namespace weft
