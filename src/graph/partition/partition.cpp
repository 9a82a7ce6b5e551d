#include "weft/graph/partition/partition.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.hpp"
#include "graph/host_edges.hpp"
#include "graph/partition/balanced_partition.hpp"
#include "graph/partition/cache.hpp"
#include "graph/partition/child_process.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {
namespace {

Ids node_weights_of(const GpuArray& weights, Index nodes) {
  if (is_floating(weights.dtype())) {
    fail<DTypeError>("partition: node_weights must be integers or booleans, not {}; scale and round them",
                     weights.dtype());
  }
  if (weights.shape() != Shape{nodes}) {
    fail<ShapeError>("partition: node_weights has shape {}, but needs one value for each of the {} nodes",
                     weights.shape(), nodes);
  }
  Ids values = weights.to_vector<Index>();
  for (Index node = 0; node < nodes; ++node) {
    if (values[node] < 0) fail<ValueError>("partition: node {} has the negative weight {}", node, values[node]);
  }
  return values;
}

// If `weights` is empty, every node weighs 1.
metis::UndirectedGraph copy_for_metis(const Graph& graph, const Ids& weights) {
  metis::check_fits("the number of nodes", graph.num_nodes());
  metis::check_fits("the number of edges", graph.num_edges());
  Index total = 0;
  for (const Index weight : weights) {
    metis::check_fits("a node's weight", weight);
    total = std::min(total, std::numeric_limits<Index>::max() - weight) + weight;
  }
  metis::check_fits("the sum of the node weights", total);

  std::vector<idx_t> node_weights(graph.num_nodes(), 1);
  std::copy(weights.begin(), weights.end(), node_weights.begin());
  const HostEdges edges(graph);
  return metis::symmetrised(edges.sources, edges.targets, std::move(node_weights));
}

std::vector<idx_t> cached_or_cut(metis::UndirectedGraph graph, idx_t parts, const PartitionOptions& options) {
  const metis::Method method{.seed = options.seed, .recursive = options.recursive};
  const auto cut = [&] {
    return metis::in_child_process(graph.num_nodes(),
                                   [&] { return metis::balanced_partition(std::move(graph), parts, method); });
  };
  if (options.cache_dir.empty()) return cut();
  const metis::CacheEntry entry(options.cache_dir, graph, parts, method);
  if (auto cached = entry.load()) return std::move(*cached);
  std::vector<idx_t> part = cut();
  entry.store(part);
  return part;
}

}  // namespace

Partition partition(const Graph& graph, Index num_parts, const PartitionOptions& options) {
  refuse_bipartite("partition", graph);
  const Index nodes = graph.num_nodes();
  if (num_parts < std::min<Index>(nodes, 1) || num_parts > std::max<Index>(nodes, 1)) {
    fail<ValueError>("partition: cannot cut {} nodes into {} parts; there must be a part, and a node for each", nodes,
                     num_parts);
  }
  const Ids weights = options.node_weights ? node_weights_of(*options.node_weights, nodes) : Ids();
  if (num_parts <= 1) return {zeros({nodes}, DType::int64, graph.device()), std::min(num_parts, nodes), 0};

  const std::vector<idx_t> part = cached_or_cut(copy_for_metis(graph, weights), static_cast<idx_t>(num_parts), options);
  const HostEdges edges(graph);
  Index edge_cut = 0;
  for (Index edge = 0; edge < edges.size(); ++edge) edge_cut += part[edges.sources[edge]] != part[edges.targets[edge]];
  return {array(Ids(part.begin(), part.end()), graph.device()), num_parts, edge_cut};
}

}  // namespace weft
