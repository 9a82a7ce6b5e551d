#include "graph/readers/edge_columns.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

namespace weft {
namespace {

using io::Header;
using Names = std::vector<std::string>;

// "Source Node ID" and "source_id" are both "source".
std::string gist_of(const std::string& name) {
  std::string gist = io::lower_case(name);
  std::erase_if(gist, [](char c) { return std::string_view(" _-.:#%").find(c) != std::string_view::npos; });
  for (const std::string_view suffix : {"id", "node"}) {
    if (gist.size() > suffix.size() && gist.ends_with(suffix)) gist.resize(gist.size() - suffix.size());
  }
  return gist;
}

std::optional<Index> column_with(const Names& names, std::string_view gist) {
  const auto found = std::find_if(names.begin(), names.end(), [&](const auto& name) { return gist_of(name) == gist; });
  return found == names.end() ? std::nullopt : std::optional(found - names.begin());
}

std::optional<EdgeColumns> named_ends(const Names& names) {
  static constexpr auto usual = std::to_array<std::pair<std::string_view, std::string_view>>({{"source", "target"},
                                                                                              {"source", "destination"},
                                                                                              {"src", "dst"},
                                                                                              {"src", "dest"},
                                                                                              {"src", "tgt"},
                                                                                              {"from", "to"},
                                                                                              {"node1", "node2"},
                                                                                              {"id1", "id2"}});
  for (const auto& [from, to] : usual) {
    const auto source = column_with(names, from), target = column_with(names, to);
    if (source && target) return EdgeColumns{*source, *target};
  }
  return std::nullopt;
}

std::optional<Index> named_weight(const Names& names) {
  const auto weight = column_with(names, "weight");
  return weight ? weight : column_with(names, "weights");
}

bool is_header(const Names& names, const std::vector<Column>& columns) {
  const auto is_named = [&](const Column& column) { return !column.position && io::find_column(names, column.name); };
  return named_ends(names) || std::any_of(columns.begin(), columns.end(), is_named);
}

// pandas calls unnamed columns 0, 1 and so on. But many lists start with the edge 0,1, so doubt needs a reason: the
// ids below are not counted from 0 or 1, or this is the only row of many to be repeated.
bool may_be_column_numbers(const io::Survey& survey) {
  constexpr std::size_t many_rows = 10;
  const auto& rows = survey.rows;
  if (survey.separator == io::spaces || !survey.comments.empty() || rows.size() < 2) return false;
  for (Index column = 0; column < survey.width; ++column) {
    if (rows.front().cells[column] != std::to_string(column)) return false;
  }
  std::set<Names> below;
  bool has_low_id = false;
  for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
    below.insert(row->cells);
    for (std::size_t end = 0; end < std::min<std::size_t>(2, row->cells.size()); ++end) {
      has_low_id |= row->cells[end] == "0" || row->cells[end] == "1" || row->cells[end] == "2";
    }
  }
  return !has_low_id ||
         (below.size() >= many_rows && below.size() + 1 == rows.size() && below.contains(rows.front().cells));
}

Header header_of(const io::Rows& rows, const EdgeListOptions& options) {
  const io::Survey& survey = rows.survey();
  const auto evident = rows.evident_header();
  if (evident == Header::none) return Header::none;
  const io::SampleRow& first = survey.rows.front();
  if (first.kind(0) != io::Kind::number && is_header(first.cells, options.columns)) return Header::first_row;
  if (evident) return *evident;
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
  const auto named = named_ends(rows.names());
  EdgeColumns columns = named.value_or(EdgeColumns());
  columns.weight = named_weight(rows.names());
  if (!named && columns.weight == 0 && rows.width() == 3) return {1, 2, 0};
  if (!named && header == Header::first_row && rows.width() > 2 && (rows.width() > 3 || columns.weight != 2)) {
    rows.place().fail(
        fmt::format("the names {} do not say which columns are the sources and the targets", io::listed(rows.names())),
        "set columns");
  }
  if (columns.weight == columns.source || columns.weight == columns.target) columns.weight.reset();
  if (!columns.weight && rows.width() == 3 && std::max(columns.source, columns.target) == 1 &&
      rows.survey().is_mostly_numbers(2, header == Header::first_row ? 1 : 0)) {
    columns.weight = 2;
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
