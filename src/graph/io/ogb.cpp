// The raw folders of the Open Graph Benchmark: files of comma-separated numbers without a header.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>

#include "array/index_plan.hpp"
#include "array/raw.hpp"
#include "base/pluralize.hpp"
#include "graph/fields.hpp"
#include "io/text/rows.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/rearranging.hpp"
#include "weft/autodiff/ops/views.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft {
namespace {

constexpr const char* ogb_op = "read_ogb";

// The subfolders and data files of a folder, by their names without suffixes.
class OgbFolder : public std::map<std::string, std::string> {
 public:
  explicit OgbFolder(const std::string& path) : path_(path) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      std::string name = entry->path().filename();
      for (const std::string_view suffix : {".gz", ".csv", ".npz"})
        name.resize(name.size() - (name.ends_with(suffix) ? suffix.size() : 0));
      if (name.find('.') == std::string::npos) emplace(name, entry->path());
    }
    if (error) fail<IoError>("{}: '{}': {}", ogb_op, path, error.message());
  }

  // If there is none, opening the usual name says so.
  std::string file(const std::string& name) const { return contains(name) ? at(name) : path_ + '/' + name + ".csv.gz"; }

 private:
  std::string path_;
};

struct OgbLayout {
  char separator = ',';
  Index width = 0;  // without the columns at the end that no row fills; 0 if there are no rows
};

OgbLayout layout_of(const std::string& path) {
  io::Lines lines(ogb_op, path);
  auto line = lines.next();
  while (line && io::trimmed(*line).empty()) line = lines.next();
  if (!line) return {};
  OgbLayout layout;
  for (const char separator : {io::spaces, '\t', ',', ';'}) {
    if (io::trimmed(*line).find(separator) != std::string_view::npos) layout.separator = separator;
  }
  io::Cells cells(layout.separator, true);
  Index size = 0;
  for (; line && (size == 0 || layout.width < size); line = lines.next()) {
    if (const auto fault = cells.split(*line)) lines.place().fail(fault->cause);
    if (size == 0) size = cells.size();
    layout.width = std::min(size, std::max(layout.width, cells.filled()));
  }
  if (layout.width == 0) layout.width = size;
  return layout;
}

// As (rows, columns), on the CPU: int64 if all the cells are integers in digits, and otherwise float32.
GpuArray read_numbers(const std::string& path) {
  const auto [separator, width] = layout_of(path);
  io::Lines lines(ogb_op, path);
  io::Cells cells(separator, true);
  io::NumberReader numbers;
  io::ArrayBuilder reals(default_dtype(), io::Integers::rounded);
  std::optional<io::ArrayBuilder> integers(DType::int64);
  Index rows = 0;
  while (const auto line = lines.next()) {
    const io::Place place = lines.place();
    if (io::trimmed(*line).empty()) continue;
    if (const auto fault = cells.split(*line)) place.fail(fault->cause);
    ++rows;
    if (!cells.fits(width))
      place.fail(fmt::format("the row has {}, but the first has {}", pluralize(cells.size(), "field"), width));
    for (Index column = 0; column < width; ++column) {
      const bool is_gap =
          cells[column].empty() || cells[column] == "nan" || cells[column] == "NaN" || cells[column] == "NA";
      const io::Number number = is_gap ? io::Number{cells[column], std::nan("")} : numbers.read(cells[column], place);
      if (!number.is_in_digits) integers.reset();
      if (integers) integers->add(number, place);
      reals.add(number, place);
    }
  }
  return (integers ? *integers : reals).finish({rows, width}, Device::cpu());
}

// `width` columns of ids below `limit`. A split or a list of edges may have none.
GpuArray read_ids(const std::string& path, Index width, Index limit) {
  if (layout_of(path).width == 0) return zeros({0, width}, DType::int64, Device::cpu());
  io::ArrayBuilder ids(DType::int64);
  for (io::Rows rows(ogb_op, path, width); rows.next();) {
    const io::Place place = rows.place();
    for (Index column = 0; column < width; ++column) {
      const Index id = rows.numbers().integer_in(0, limit - 1, "the value", rows[column], place);
      ids.add(io::Number::of(rows[column], id), place);
    }
  }
  return ids.finish({ids.size() / width, width}, Device::cpu());
}

void check_count(const std::string& path, const GpuArray& rows, Index count, const char* things) {
  if (rows.size(0) != count)
    fail<FormatError>("{}: '{}': it has {} rows, but there are {} {}", ogb_op, path, rows.size(0), count, things);
}

GpuArray read_rows(const std::string& path, Index count, const char* things) {
  GpuArray rows = read_numbers(path);
  check_count(path, rows, count, things);
  return rows;
}

// For each graph its first node or edge, and then the number of all.
std::vector<Index> firsts_from(const GpuArray& counts) {
  std::vector<Index> firsts = counts.to_vector<Index>();
  firsts.insert(firsts.begin(), 0);
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  return firsts;
}

// ogbg-code2 labels its graphs with words, for which a field has no place.
bool is_mostly_words(const std::string& path) {
  io::Lines lines(ogb_op, path);
  std::map<io::Kind, Index> counts;
  for (auto line = lines.next(); line && lines.number() <= 100; line = lines.next()) {
    if (line->find(',') != std::string_view::npos) return false;
    std::string cell(*line);
    std::erase(cell, '"');
    ++counts[io::kind_of(cell)];
  }
  return counts[io::Kind::word] > counts[io::Kind::number];
}

// The name of the split. The folder does not say whether its edges have a direction, but OGB's own sets differ in that
// name.
std::pair<std::string, bool> split_and_direction(const std::string& folder, const OgbOptions& options) {
  const OgbFolder splits(folder + "/split");
  if (options.split.empty() && splits.size() != 1)
    fail<FormatError>("{}: '{}': it has {} splits; set split", ogb_op, folder, splits.size());
  const std::string split = options.split.empty() ? splits.begin()->first : options.split;
  const std::map<std::string, bool> known{
      {"time", false}, {"project", false}, {"scaffold", true}, {"species", true}, {"sales_ranking", true}};
  if (!options.undirected && !known.contains(split))
    fail<FormatError>("{}: '{}': the split '{}' is none of OGB's, so its edges may lack their reverses; set undirected",
                      ogb_op, folder, split);
  return {split, options.undirected ? *options.undirected : known.at(split)};
}

}  // namespace

OgbDataset read_ogb(const std::string& folder, const OgbOptions& options) {
  const OgbFolder files(folder + "/raw");
  if (files.contains("relations") || files.contains("data")) {
    fail<FormatError>(
        "{}: '{}': it has typed relations or is binary; read its files with read_edge_list, read_csv or load_npz",
        ogb_op, folder);
  }
  const auto [split, undirected] = split_and_direction(folder, options);
  const GpuArray node_counts = read_ids(files.file("num-node-list"), 1, INT32_MAX);
  const GpuArray edge_counts = read_ids(files.file("num-edge-list"), 1, INT32_MAX);
  const Index graphs = node_counts.size();
  check_count(files.file("num-edge-list"), edge_counts, graphs, "graphs");
  const std::vector<Index> first_nodes = firsts_from(node_counts), first_edges = firsts_from(edge_counts);
  GpuArray ends = read_ids(files.file("edge"), 2, first_nodes.back());
  check_count(files.file("edge"), ends, first_edges.back(), "edges");

  Fields node_fields, edge_fields, graph_fields;
  const std::map<std::string, std::string> renamed{
      {"node-feat", "x"}, {"node-label", "y"}, {"species", "node_species"}, {"edge-feat", "edge_attr"}};
  for (const auto& [name, path] : files) {
    const std::string field = renamed.contains(name) ? renamed.at(name) : name;
    if (field.starts_with("edge_")) edge_fields[field] = read_rows(path, first_edges.back(), "edges");
    if (field.starts_with("node_") || field == "x" || field == "y")
      node_fields[field] = read_rows(path, first_nodes.back(), "nodes");
    if (name == "graph-label" && !is_mostly_words(path)) graph_fields["y"] = read_rows(path, graphs, "graphs");
  }
  const Index copies = undirected ? 2 : 1;
  if (undirected) ends = reshape(hcat({ends, flip(ends, 1)}), {2 * ends.size(0), 2});
  edge_fields = map_fields(edge_fields, [&](const GpuArray& rows) { return repeat(rows, copies, 0); });
  for (Fields* fields : {&node_fields, &edge_fields, &graph_fields}) *fields = fields_on(*fields, options.device);

  OgbDataset set;
  for (Index i = 0; i < graphs; ++i) {
    const auto own_nodes = [&](const GpuArray& all) { return slice(all, 0, first_nodes[i], first_nodes[i + 1]); };
    const auto own_edges = [&](const GpuArray& all) {
      return slice(all, 0, copies * first_edges[i], copies * first_edges[i + 1]);
    };
    const Index nodes = first_nodes[i + 1] - first_nodes[i];
    if (const auto bad = raw::find_bad_index(ogb_op, "ids", own_edges(ends), nodes)) {
      fail<FormatError>("{}: '{}': graph {} has {} nodes, but an edge at node {}", ogb_op, files.file("edge"), i, nodes,
                        bad->value);
    }
    set.graphs.emplace_back(Graph::from_edge_index(nodes, transpose(own_edges(ends))).to(options.device),
                            map_fields(node_fields, own_nodes), map_fields(edge_fields, own_edges),
                            map_fields(graph_fields, [&](const GpuArray& all) { return select(all, 0, i); }));
  }
  const OgbFolder parts(folder + "/split/" + split);
  const Index items = node_fields.contains("y") || graphs == 1 ? first_nodes.back() : graphs;
  for (const auto& [name, ids] : {std::pair("train", &set.train), {"valid", &set.validation}, {"test", &set.test}}) {
    *ids = flatten(read_ids(parts.file(name), 1, items)).to(options.device);
  }
  return set;
}

}  // namespace weft
