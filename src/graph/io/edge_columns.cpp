#include "graph/io/edge_columns.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

namespace weft {
namespace {

using io::Header;
using Names = std::vector<std::string>;

// "SourceNodeID" and "source_node" both have the word "source".
bool has_word(const std::string& name, std::string_view word) {
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto is_letter = [&](char c) { return is_lower(c) || (c >= 'A' && c <= 'Z'); };
  const auto is_boundary = [&](std::size_t at) {
    return at == 0 || at == name.size() || !is_letter(name[at - 1]) || !is_letter(name[at]) ||
           (is_lower(name[at - 1]) && !is_lower(name[at]));
  };
  const std::size_t at = io::lower_case(name).find(word);
  return at != std::string::npos && is_boundary(at) && is_boundary(at + word.size());
}

// The first column that is called one of the words, perhaps with "id" or "node", or else the only one that has one.
std::optional<Index> column_with(const Names& names, std::initializer_list<std::string_view> words) {
  std::vector<Index> having;
  for (Index column = 0; column < std::ssize(names); ++column) {
    std::string gist = io::lower_case(names[column]);
    std::erase_if(gist, [](char c) { return std::string_view(" _-.:#%").find(c) != std::string_view::npos; });
    for (const std::string_view suffix : {"id", "node"}) {
      if (gist.size() > suffix.size() && gist.ends_with(suffix)) gist.resize(gist.size() - suffix.size());
    }
    if (std::ranges::count(words, gist) > 0) return column;
    if (std::ranges::any_of(words, [&](auto word) { return has_word(names[column], word); })) having.push_back(column);
  }
  return having.size() == 1 ? std::optional(having[0]) : std::nullopt;
}

std::optional<Index> named_source(const Names& names) {
  return column_with(names, {"source", "src", "from", "node1", "id1"});
}
std::optional<Index> named_target(const Names& names) {
  return column_with(names, {"target", "destination", "dst", "dest", "tgt", "to", "node2", "id2"});
}
std::optional<Index> named_weight(const Names& names) { return column_with(names, {"weight", "weights"}); }

std::optional<EdgeColumns> named_ends(const Names& names) {
  const auto source = named_source(names), target = named_target(names);
  return source && target && source != target ? std::optional(EdgeColumns{*source, *target}) : std::nullopt;
}

bool is_header(const Names& names, const std::vector<Column>& columns) {
  const auto is_named = [&](const Column& column) { return !column.position && io::find_column(names, column.name); };
  return named_ends(names) || std::any_of(columns.begin(), columns.end(), is_named);
}

// pandas calls unnamed columns 0, 1 and so on.
bool may_be_column_numbers(const io::Survey& survey) {
  Index column = 0;
  const Names& first = survey.rows.front().cells;
  while (column < std::ssize(first) && first[column] == std::to_string(column)) ++column;
  return column == survey.width && (survey.separator == ',' || survey.separator == ';') && survey.comments.empty();
}

// -1 for a cell that is no whole number.
Index id_in(const std::string& cell) { return io::whole_number(io::plain_real(cell).value_or(-1)).value_or(-1); }

// Whether two rows hold only ids that are small or in both, as an edge_index does, or a square has a zero diagonal.
bool may_be_matrix(const io::Survey& survey) {
  Index of_ids = 0, without_loop = 0, place = 0;
  for (const io::SampleRow& row : survey.rows) {
    of_ids += std::ranges::all_of(row.cells, [&](const std::string& cell) {
      const Names& other = survey.rows[place == 0 ? 1 % survey.rows.size() : 0].cells;
      return id_in(cell) >= 0 && (id_in(cell) < 2 * survey.width || std::ranges::count(other, cell) > 0);
    });
    without_loop += place < std::ssize(row.cells) && id_in(row.cells[place++]) == 0;
  }
  const Index rows = std::ssize(survey.rows);
  return survey.width > 2 && (rows == 2 ? of_ids == 2 : without_loop == rows && rows == survey.width);
}

// Whether the first column counts the rows, the third holds no fraction, and the first two make no path or tree.
bool may_be_labelled(const io::Survey& survey) {
  Index label = id_in(survey.rows.front().cells[0]) == 1 ? 1 : 0, strays = 0;
  for (const io::SampleRow& row : survey.rows) {
    if (row.size < 3 || id_in(row.cells[0]) != label || (row.kind(2) == io::Kind::number && id_in(row.cells[2]) < 0))
      return false;
    const Index target = id_in(row.cells[1]);
    strays += target == label++ || target < 0 || target > std::ssize(survey.rows) + 1;
  }
  return survey.rows.size() > 2 && strays > 0;
}

Header header_of(const io::Rows& rows, const EdgeListOptions& options) {
  const io::Survey& survey = rows.survey();
  const auto evident = rows.evident_header();
  if (evident == Header::none) return Header::none;
  const io::SampleRow& first = survey.rows.front();
  if (first.kind(0) != io::Kind::number && is_header(first.cells, options.columns)) return Header::first_row;
  if (evident) return *evident;
  if (first.kind(0) == io::Kind::empty && survey.width > 2) return Header::first_row;  // above the labels of the rows
  if (is_header(survey.commented_names, options.columns)) return Header::comment;
  if (!first.is_words() && !may_be_column_numbers(survey)) return Header::none;

  // Words are a header where they stand above ids that are numbers.
  const auto heads_ids = [&](Index end) {
    const Index column = options.columns.empty() ? end : options.columns[end].position.value_or(end);
    return !options.text_ids && column >= 0 && survey.is_mostly_numbers(column, 1);
  };
  if (first.is_words() && (heads_ids(0) || heads_ids(1) || named_weight(first.cells) >= 2)) return Header::first_row;
  io::Place{rows.origin(), first.line}.fail(
      fmt::format("{} may be an edge or the names of the columns", io::listed(first.cells)),
      "set header = false or true");
}

EdgeColumns chosen_columns(const io::Rows& rows, const std::vector<Column>& columns) {
  std::vector<Index> positions;
  for (const Column& column : columns) {
    const Index at = column.position ? *column.position : io::column_called(rows.origin(), rows.names(), column.name);
    if (at < 0 || at >= rows.width()) {
      fail<KeyError>("{}: there is no column {}; the {} columns are counted from 0", rows.origin().context, at,
                     rows.width());
    }
    positions.push_back(at);
  }
  return {positions[0], positions[1], positions.size() > 2 ? std::optional(positions[2]) : std::nullopt};
}

EdgeColumns default_columns(const io::Rows& rows, Header header) {
  const Names& names = rows.names();
  const bool has_header = header == Header::first_row;
  const Index first = has_header && rows.survey().rows.front().kind(0) == io::Kind::empty && rows.width() > 2 ? 1 : 0;
  const Index width = rows.width() - first;
  const auto named = named_ends(names);
  EdgeColumns columns = named.value_or(EdgeColumns{first, first + 1});
  if (!named && (named_target(names) == first || named_source(names) == first + 1))
    std::swap(columns.source, columns.target);
  columns.weight = named_weight(names);
  if (!named && columns.weight == first && width == 3) return {first + 1, first + 2, first};
  if (!named && has_header && width > 2 && (width > 3 || columns.weight != first + 2)) {
    rows.place().fail(
        fmt::format("the names {} do not say which columns are the sources and the targets", io::listed(names)),
        "set columns");
  }
  if (columns.weight == columns.source || columns.weight == columns.target) columns.weight.reset();
  if (!columns.weight && (width == 3 || (width == 4 && !has_header)) &&
      std::max(columns.source, columns.target) == first + 1 &&
      rows.survey().is_mostly_numbers(first + 2, has_header ? 1 : 0)) {
    columns.weight = first + 2;
  }
  return columns;
}

// Prose such as "# weight in km" or "# source -> target" can have a word for each column by chance.
void check_commented_ends(const io::Rows& rows, const EdgeColumns& columns) {
  if (rows.survey().separator != io::spaces || std::max(columns.source, columns.target) == 1) return;
  io::Place{rows.origin(), rows.survey().comments.back().line}.fail(
      fmt::format("{} may be a remark, or put the sources and the targets in columns {} and {}",
                  io::listed(rows.names()), columns.source, columns.target),
      "set columns");
}

}  // namespace

EdgeColumns find_edge_columns(io::Rows& rows, const EdgeListOptions& options) {
  const io::Survey& survey = rows.survey();
  if (rows.width() == 1) {
    io::Place{rows.origin(), survey.rows.front().line}.fail(
        fmt::format("an edge needs two fields, but the row is only {}", io::shown(survey.rows.front().cells.front())),
        "set separator, or add a line that is not part of the list to skip_lines");
  }
  const Header header = header_of(rows, options);
  const bool is_named =
      header == Header::first_row || (header == Header::comment && named_ends(survey.commented_names));
  if (options.columns.empty() && !is_named && !survey.rows.empty()) {
    const io::Place place{rows.origin(), survey.rows.front().line};
    if (survey.width > 3 && io::is_dict(survey.rows.front().cells.back()))
      place.fail("over two fields come before the dict, so names may hold the separator", "set separator or columns");
    if (survey.width > 4 || (survey.comments.empty() && may_be_matrix(survey))) {
      place.fail(fmt::format("rows of {} fields without a header may be a matrix or a 2 x E edge_index", survey.width),
                 "set columns if each row is an edge, or else read the file with read_csv");
    }
    if (survey.comments.empty() && !survey.has_labels && !options.bipartite && may_be_labelled(survey))
      place.fail("the first column counts the rows, so it may hold their labels or the sources", "set columns");
  }
  rows.start(header);
  EdgeColumns columns;
  if (survey.rows.empty()) {
    if (options.columns.size() > 2) columns.weight = 2;
    return columns;
  }
  columns = options.columns.empty() ? default_columns(rows, header) : chosen_columns(rows, options.columns);
  if (options.columns.empty() && header == Header::comment) check_commented_ends(rows, columns);
  const auto is_text = [&](Index column) {
    return options.text_ids ||
           (!options.keep_ids && survey.is_mostly_words(column, header == Header::first_row ? 1 : 0));
  };
  columns.text_sources = is_text(columns.source) || (!options.bipartite && is_text(columns.target));
  columns.text_targets = options.bipartite ? is_text(columns.target) : columns.text_sources;
  return columns;
}

}  // namespace weft
