#include "weft/graph/transforms/subgraph.hpp"

#include <algorithm>

#include "array/index_plan.hpp"
#include "base/fail.hpp"
#include "graph/fields.hpp"
#include "graph/host_edges.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {
namespace {

constexpr Index left_out = -1;

// The ids that an index or a mask chooses among `count` nodes or edges.
Ids chosen_ids(const char* op, const char* kind, const GpuArray& choice, Index count) {
  if (choice.dtype() == DType::boolean) {
    if (choice.shape() != Shape{count}) {
      fail<ShapeError>("{}: the mask has shape {}, but needs one value for each of the {} {}s", op, choice.shape(),
                       count, kind);
    }
    const auto mask = choice.to_vector<std::uint8_t>();
    return ids_where(count, [&](Index id) { return mask[id] != 0; });
  }
  if (choice.ndim() != 1) {
    fail<ShapeError>("{}: the {} ids must be a vector, but have shape {}", op, kind, choice.shape());
  }
  if (const auto bad = raw::find_bad_index(op, "ids", choice, count)) {
    fail<IndexError>("{0}: {1} {2} at position {3} is out of range for {4} {1}s", op, kind, bad->value, bad->position,
                     count);
  }
  return choice.to_vector<Index>();
}

// Each node's position in `nodes`, or left_out.
Ids new_numbers(const char* op, const Ids& nodes, Index num_nodes) {
  Ids numbers(num_nodes, left_out);
  for (Index position = 0; position < std::ssize(nodes); ++position) {
    Index& number = numbers[nodes[position]];
    if (number != left_out) {
      fail<ValueError>("{}: node {} is given twice, at positions {} and {}", op, nodes[position], number, position);
    }
    number = position;
  }
  return numbers;
}

Subgraph renumbered(const FeaturedGraph& parent, const Ids& nodes, const Ids& numbers, const Ids& edges) {
  const HostEdges all(parent.graph());
  const Device device = parent.graph().device();
  const Graph graph = graph_from_ids(std::ssize(nodes), values_at(numbers, values_at(all.sources, edges)),
                                     values_at(numbers, values_at(all.targets, edges)), device);
  const GpuArray node_ids = array(nodes, device), edge_ids = array(edges, device);
  return {{graph, gather_fields(parent.node_fields(), node_ids), gather_fields(parent.edge_fields(), edge_ids),
           parent.graph_fields()},
          node_ids,
          edge_ids};
}

Subgraph induced(const char* op, const FeaturedGraph& parent, const Ids& nodes) {
  const Ids numbers = new_numbers(op, nodes, parent.graph().num_nodes());
  const HostEdges edges(parent.graph());
  const auto is_inside = [&](Index edge) {
    return numbers[edges.sources[edge]] != left_out && numbers[edges.targets[edge]] != left_out;
  };
  return renumbered(parent, nodes, numbers, ids_where(edges.size(), is_inside));
}

}  // namespace

Subgraph subgraph(const FeaturedGraph& data, const GpuArray& nodes) {
  constexpr const char* op = "subgraph";
  refuse_bipartite(op, data.graph());
  return induced(op, data, chosen_ids(op, "node", nodes, data.graph().num_nodes()));
}

Subgraph edge_subgraph(const FeaturedGraph& data, const GpuArray& edges, const EdgeSubgraphOptions& options) {
  constexpr const char* op = "edge_subgraph";
  const Ids kept = chosen_ids(op, "edge", edges, data.graph().num_edges());
  if (!options.drop_isolated_nodes) return keep_edges(data, kept);

  refuse_bipartite("edge_subgraph with drop_isolated_nodes", data.graph());
  const Index num_nodes = data.graph().num_nodes();
  const HostEdges all(data.graph());
  std::vector<bool> touched(num_nodes);
  for (const Index edge : kept) touched[all.sources[edge]] = touched[all.targets[edge]] = true;
  const Ids nodes = ids_where(num_nodes, [&](Index node) -> bool { return touched[node]; });
  return renumbered(data, nodes, new_numbers(op, nodes, num_nodes), kept);
}

Subgraph k_hop_subgraph(const FeaturedGraph& data, const GpuArray& seeds, Index hops, const KHopOptions& options) {
  constexpr const char* op = "k_hop_subgraph";
  refuse_bipartite(op, data.graph());
  if (hops < 0) fail<ValueError>("{}: the number of hops must be at least 0, not {}", op, hops);
  const Index num_nodes = data.graph().num_nodes();
  Ids nodes = chosen_ids(op, "node", seeds, num_nodes);
  std::vector<bool> reached(num_nodes);
  for (const Index node : nodes) reached[node] = true;

  const HostEdges edges(data.graph());
  const Grouping edges_at = group_by(options.outgoing ? edges.sources : edges.targets, num_nodes);
  const std::span<const Index> far_ends = options.outgoing ? edges.targets : edges.sources;
  for (Index hop = 0, next = 0; hop < hops && next < std::ssize(nodes); ++hop) {
    for (const Index frontier_end = std::ssize(nodes); next < frontier_end; ++next) {
      for (const Index edge : edges_at[nodes[next]]) {
        if (!reached[far_ends[edge]]) nodes.push_back(far_ends[edge]);
        reached[far_ends[edge]] = true;
      }
    }
    std::sort(nodes.begin() + next, nodes.end());
  }
  return induced(op, data, nodes);
}

}  // namespace weft
