#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <set>
#include <system_error>

#include "array/raw.hpp"
#include "base/counting_sort.hpp"
#include "io/text/rows.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/views.hpp"
#include "weft/graph/readers.hpp"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr const char* tu_op = "read_tu_collection";

// The files NAME_PART.txt of a folder.
class Files {
 public:
  explicit Files(const std::string& folder) {
    constexpr std::string_view ending = "_graph_indicator.txt";
    std::set<std::string> stems;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      std::string path = entry->path().string();
      if (path.ends_with(".gz")) path.resize(path.size() - 3);
      // macOS leaves a hidden twin of each file in an archive.
      if (path.ends_with(ending) && !entry->path().filename().string().starts_with('.')) {
        stems.insert(path.substr(0, path.size() - ending.size()));
      }
    }
    if (error) fail<IoError>("{}: '{}': {}", tu_op, folder, error.message());
    if (stems.size() != 1) {
      fail<IoError>("{}: '{}': the folder must hold one file NAME{}, but holds {}", tu_op, folder, ending,
                    stems.size());
    }
    stem_ = *stems.begin();
  }

  std::string path(const std::string& part) const {
    const std::string plain = stem_ + "_" + part + ".txt";
    return !exists(plain) && exists(plain + ".gz") ? plain + ".gz" : plain;
  }
  bool has(const std::string& part) const { return exists(path(part)); }

 private:
  // A link that leads nowhere counts, so that opening it fails.
  static bool exists(const std::string& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
  }

  std::string stem_;
};

void check_width(const io::Rows& rows, Index width) {
  if (rows.width() != width)
    rows.place().fail(fmt::format("the row has {}, not {}", io::fields_of(rows.width()), width));
}

// For each graph its first node, and then the number of nodes.
std::vector<Index> read_first_nodes(const Files& files) {
  io::Rows rows(tu_op, files.path("graph_indicator"));
  std::vector<Index> firsts;
  Index nodes = 0;
  for (; rows.next(); ++nodes) {
    check_width(rows, 1);
    const Index graph = rows.numbers().integer(rows[0], rows.place()), last = std::ssize(firsts);
    if (graph == last + 1) {
      firsts.push_back(nodes);
    } else if (graph != last || last == 0) {
      rows.place().fail(
          fmt::format("graphs must be numbered in order from 1, so the next is {}, not {}", last + 1, graph));
    }
  }
  firsts.push_back(nodes);
  return firsts;
}

// Grouped by graph, with ids that count from the graph's first node.
struct Edges {
  GpuArray sources, targets;
  GpuArray rows;  // of the file
  std::vector<Index> firsts;
};

Edges read_edges(const Files& files, const std::vector<Index>& first_nodes) {
  io::Rows rows(tu_op, files.path("A"));
  std::vector<Index> sources, targets, graphs;
  const auto node_in = [&](Index column) {
    return rows.numbers().integer_in(1, first_nodes.back(), "a node", rows[column], rows.place()) - 1;
  };
  const auto graph_of = [&](Index node) {
    return std::upper_bound(first_nodes.begin(), first_nodes.end(), node) - first_nodes.begin() - 1;
  };
  while (rows.next()) {
    check_width(rows, 2);
    const Index source = node_in(0), target = node_in(1), graph = graph_of(source);
    if (graph_of(target) != graph) {
      rows.place().fail(fmt::format("the edge leads from graph {} to graph {}", graph + 1, graph_of(target) + 1));
    }
    sources.push_back(source - first_nodes[graph]);
    targets.push_back(target - first_nodes[graph]);
    graphs.push_back(graph);
  }
  std::vector<Index> firsts(first_nodes.size()), order(graphs.size());
  counting_sort(graphs.data(), std::ssize(graphs), std::ssize(firsts) - 1, firsts.data(), order.data());
  const GpuArray file_rows = array(order, Device::cpu());
  return {gather(array(sources, Device::cpu()), file_rows), gather(array(targets, Device::cpu()), file_rows), file_rows,
          firsts};
}

// A file with a row for each of the `count` things of a kind.
GpuArray read_matrix(const std::string& path, DType dtype, const std::string& kind, Index count) {
  io::Rows rows(tu_op, path);
  io::ArrayBuilder values(dtype, io::Integers::rounded);
  Index done = 0;
  for (; rows.next(); ++done) {
    if (done == count) rows.place().fail(fmt::format("there are more rows than the {} {}s", count, kind));
    rows.add_to(values, 0, rows.width());
  }
  if (done < count)
    rows.place().fail(fmt::format("the file ends after {} rows, but there are {} {}s", done, count, kind));
  return values.finish({count, rows.width()}, Device::cpu());
}

Fields read_fields(const Files& files, const std::string& kind, Index count) {
  Fields fields;
  if (files.has(kind + "_attributes")) {
    fields["attributes"] = read_matrix(files.path(kind + "_attributes"), DType::float32, kind, count);
  }
  if (files.has(kind + "_labels")) {
    const GpuArray labels = read_matrix(files.path(kind + "_labels"), DType::int64, kind, count);
    fields["label"] = labels.size(1) == 1 ? raw::reshape(labels, {count}) : labels;
  }
  return fields;
}

// Adds the attributes and the one-hot labels as one field, unless the labels span too much for that.
void add_features(Fields& fields, const std::string& name) {
  constexpr std::uint64_t most_classes = 1024;
  Arrays parts;
  if (fields.contains("attributes")) parts.push_back(fields["attributes"]);
  if (fields.contains("label") && fields["label"].size() > 0) {
    const Index count = fields["label"].size(0), columns = fields["label"].size() / count;
    for (Index column = 0; column < columns; ++column) {
      auto labels = raw::slice(raw::reshape(fields["label"], {count, columns}), {1, column, 1}).to_vector<Index>();
      const Index least = *std::min_element(labels.begin(), labels.end());
      const std::uint64_t span = static_cast<std::uint64_t>(*std::max_element(labels.begin(), labels.end())) - least;
      if (span >= most_classes) return;
      for (Index& label : labels) label -= least;
      parts.push_back(one_hot(array(labels, Device::cpu()), static_cast<Index>(span) + 1, DType::float32));
    }
  }
  if (!parts.empty()) fields[name] = cat(parts, 1);
}

GpuArray ranks_of(const GpuArray& labels) {
  std::vector<Index> ranks = labels.to_vector<Index>();
  const std::set<Index> distinct(ranks.begin(), ranks.end());
  const std::vector<Index> sorted(distinct.begin(), distinct.end());
  for (Index& rank : ranks) rank = std::lower_bound(sorted.begin(), sorted.end(), rank) - sorted.begin();
  return array(ranks, labels.shape(), Device::cpu());
}

GpuArray part_of(const GpuArray& all, const std::vector<Index>& firsts, Index graph) {
  return raw::slice(all, {0, firsts[graph], firsts[graph + 1] - firsts[graph]});
}

Fields part_of(Fields all, const std::vector<Index>& firsts, Index graph) {
  for (auto& [name, field] : all) field = part_of(field, firsts, graph);
  return all;
}

}  // namespace

std::vector<FeaturedGraph> read_tu_collection(const std::string& folder, Device device) {
  const Files files(folder);
  const std::vector<Index> first_nodes = read_first_nodes(files);
  const Index num_graphs = std::ssize(first_nodes) - 1;
  const Edges edges = read_edges(files, first_nodes);
  Fields node_fields = read_fields(files, "node", first_nodes.back());
  Fields edge_fields = read_fields(files, "edge", edges.rows.size());
  Fields graph_fields = read_fields(files, "graph", num_graphs);
  for (auto& [name, field] : edge_fields) field = gather(field, edges.rows);
  add_features(node_fields, "x");
  add_features(edge_fields, "edge_attr");
  if (graph_fields.contains("attributes")) {
    const GpuArray targets = graph_fields["attributes"];
    graph_fields["y"] = targets.size(1) == 1 ? raw::reshape(targets, {num_graphs}) : targets;
  } else if (graph_fields.contains("label")) {
    graph_fields["y"] = ranks_of(graph_fields["label"]);
  }
  for (Fields* fields : {&node_fields, &edge_fields, &graph_fields}) {
    for (auto& [name, field] : *fields) field = raw::transfer(field, device);
  }

  std::vector<FeaturedGraph> graphs;
  for (Index i = 0; i < num_graphs; ++i) {
    const Graph graph(first_nodes[i + 1] - first_nodes[i], part_of(edges.sources, edges.firsts, i),
                      part_of(edges.targets, edges.firsts, i));
    Fields own = graph_fields;
    for (auto& [name, field] : own) field = select(field, 0, i);
    graphs.emplace_back(graph.to(device), part_of(node_fields, first_nodes, i), part_of(edge_fields, edges.firsts, i),
                        own);
  }
  return graphs;
}

}  // namespace weft
