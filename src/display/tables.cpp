#include "weft/display/tables.hpp"

#include <algorithm>
#include <sstream>
#include <vector>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "display/text.hpp"
#include "nn/summary.hpp"

namespace weft {
namespace {

using drawing::escaped;
using TextRow = std::vector<std::string>;

constexpr Index most_lines = 12, most_matrices = 6;
constexpr Index gap = -1;

// The positions to show, with `gap` for those left out.
std::vector<Index> shown_of(Index count, Index most) {
  const Index at_each_end = (most - 1) / 2;
  std::vector<Index> shown;
  for (Index i = 0; i < count; ++i) {
    const bool skips = count > most && i == at_each_end;
    shown.push_back(skips ? gap : i);
    if (skips) i = count - at_each_end - 1;
  }
  return shown;
}

// The CSS classes keep Jupyter from reading a user's dollar signs as mathematics.
std::string section(const std::string& heading, const std::string& body) {
  return fmt::format(R"(<div class="tex2jax_ignore mathjax_ignore"><div style="opacity:0.7">{}</div>{}</div>)",
                     escaped(heading), body);
}

std::string table(const std::string& head, const std::string& body) {
  return fmt::format(R"(<table style="display:inline-table;vertical-align:top;margin:4px 16px 4px 0">)"
                     "<thead><tr>{}</tr></thead><tbody>{}</tbody></table>",
                     head, body);
}

// The first row is the header. The column at position `numbers`, if any, is aligned to the right.
std::string text_table(const std::vector<TextRow>& rows, std::size_t numbers = std::string::npos) {
  const auto cells = [numbers](const char* tag, const TextRow& row) {
    std::string markup;
    for (std::size_t column = 0; column < row.size(); ++column) {
      markup += fmt::format(R"(<{0} style="text-align:{1}">{2}</{0}>)", tag, column == numbers ? "right" : "left",
                            escaped(row[column]));
    }
    return markup;
  };
  std::string body;
  for (std::size_t i = 1; i < rows.size(); ++i) body += "<tr>" + cells("td", rows[i]) + "</tr>";
  return body.empty() ? "" : table(cells("th", rows.front()), body);
}

std::string element_text(const GpuArray& element) {
  if (element.dtype() == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (!is_floating(element.dtype())) return std::to_string(element.item<Index>());
  return drawing::rounded(element.item<double>(), 5);
}

GpuArray at(const GpuArray& x, int axis, Index position) { return raw::slice(x, {axis, position, 1}); }

// The table of the last two axes of `x`, whose other extents are 1. A vector is one row, without a row number.
std::string matrix_table(const GpuArray& x, const std::string& corner) {
  const bool has_rows = x.ndim() > 1;
  const std::vector<Index> columns = shown_of(x.size(-1), most_lines);
  std::string head = has_rows ? "<th>" + corner + "</th>" : "", body;
  for (const Index column : columns) head += column == gap ? "<th>…</th>" : fmt::format("<th>{}</th>", column);
  for (const Index row : shown_of(has_rows ? x.size(-2) : 1, most_lines)) {
    body += "<tr>";
    if (has_rows) body += row == gap ? "<th>⋮</th>" : fmt::format("<th>{}</th>", row);
    for (const Index column : columns) {
      if (row == gap || column == gap) {
        body += row == gap ? "<td>⋮</td>" : "<td>…</td>";
      } else {
        body += "<td>" + element_text(at(has_rows ? at(x, x.ndim() - 2, row) : x, x.ndim() - 1, column)) + "</td>";
      }
    }
    body += "</tr>";
  }
  return table(head, body);
}

std::string matrix_tables(const GpuArray& x) {
  if (x.ndim() <= 2) return matrix_table(x, "");
  std::string tables;
  for (Index rest : shown_of(x.size() / x.size(-1) / x.size(-2), most_matrices)) {
    if (rest == gap) {
      tables += R"(<span style="margin-right:16px">…</span>)";
      continue;
    }
    GpuArray matrix = x;
    std::string subscripts = ":, :]";
    for (int axis = x.ndim() - 3; axis >= 0; rest /= x.size(axis--)) {
      matrix = at(matrix, axis, rest % x.size(axis));
      subscripts.insert(0, std::to_string(rest % x.size(axis)) + ", ");
    }
    tables += matrix_table(matrix, '[' + subscripts);
  }
  return tables;
}

// Printing shortens each axis separately, so an array with many axes can still print at great length.
bool prints_briefly(const GpuArray& x) {
  Index printed = 1;
  for (const Index extent : x.shape()) printed *= std::min<Index>(extent, 6);
  return printed <= 1000;
}

void add_rows(std::vector<TextRow>& rows, const TextRow& start, const Fields& arrays) {
  for (const auto& [name, x] : arrays) {
    TextRow& row = rows.emplace_back(start);
    row.insert(row.end(), {name, dtype_name(x.dtype()), fmt::format("{}", x.shape()), fmt::format("{}", x.device())});
  }
}

Html listing(const std::string& heading, const std::vector<TextRow>& rows) {
  std::string text = heading;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    text += '\n';
    for (const std::string& cell : rows[i]) text += "  " + cell;
  }
  return {section(heading, text_table(rows)), drawing::printable(text)};
}

}  // namespace

Html to_html(const GpuArray& array) {
  const std::string heading = fmt::format("{} of shape {} on {}", array.dtype(), array.shape(), array.device());
  if (array.size() == 0) return {section(heading, "no elements"), heading};
  std::ostringstream text;
  text << heading;
  if (prints_briefly(array)) text << '\n' << array;
  return {section(heading, array.ndim() == 0 ? element_text(array) : matrix_tables(array)), text.str()};
}

Html to_html(const Fields& arrays) {
  std::vector<TextRow> rows{{"name", "dtype", "shape", "device"}};
  add_rows(rows, {}, arrays);
  return listing(pluralize(std::ssize(arrays), "array"), rows);
}

Html to_html(const FeaturedGraph& data) {
  std::vector<TextRow> rows{{"field of", "name", "dtype", "shape", "device"}};
  add_rows(rows, {"nodes"}, data.node_fields());
  add_rows(rows, {"edges"}, data.edge_fields());
  add_rows(rows, {"graph"}, data.graph_fields());
  const Index sources = data.graph().num_sources(), targets = data.graph().num_targets();
  const std::string nodes = !data.graph().is_bipartite()
                                ? pluralize(sources, "node")
                                : pluralize(sources, "source") + ", " + pluralize(targets, "target");
  return listing(fmt::format("graph of {} and {}", nodes, pluralize(data.graph().num_edges(), "edge")), rows);
}

Html to_html(const nn::Module& module) {
  const nn::Summary summary = nn::Summary::of(module);
  std::vector<TextRow> rows;
  for (const nn::Summary::Row& row : summary.rows) rows.push_back({row.name, row.shape, row.count, row.note});
  return {section(summary.totals, text_table(rows, 2)), drawing::printable(nn::summary(module))};
}

}  // namespace weft
