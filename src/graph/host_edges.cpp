#include "graph/host_edges.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "array/index_plan.hpp"
#include "array/raw.hpp"
#include "base/counting_sort.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "graph/fields.hpp"
#include "graph/topology.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/random.hpp"

namespace weft {
namespace {

// Cuts positions that are sorted by `key` wherever it changes.
template <class Key>
Grouping runs(Ids order, const Key& key) {
  Ids offsets = ids_where(std::ssize(order), [&](Index i) { return i == 0 || key(order[i]) != key(order[i - 1]); });
  offsets.push_back(std::ssize(order));
  return {std::move(offsets), std::move(order)};
}

}  // namespace

HostEdges::HostEdges(const Graph& graph) : ends_(topology_of(graph).endpoints(Device::cpu())) {
  const auto count = static_cast<std::size_t>(graph.num_edges());
  sources = {raw::data<Index>(ends_.sources), count};
  targets = {raw::data<Index>(ends_.targets), count};
}

Grouping group_by(std::span<const Index> keys, Index groups) {
  Grouping grouping{Ids(groups + 1), Ids(keys.size())};
  counting_sort(keys.data(), std::ssize(keys), groups, grouping.offsets.data(), grouping.order.data());
  return grouping;
}

Grouping group_by_pair(std::span<const Index> sources, std::span<const Index> targets, const Graph& sizes) {
  const Ids by_target = group_by(targets, sizes.num_targets()).order;
  return runs(values_at(by_target, group_by(values_at(sources, by_target), sizes.num_sources()).order),
              [&](Index edge) { return std::pair(sources[edge], targets[edge]); });
}

Grouping group_by_pair(const Graph& graph, bool undirected) {
  const HostEdges edges(graph);
  if (!undirected || graph.is_bipartite()) return group_by_pair(edges.sources, edges.targets, graph);
  Ids lower(edges.size()), higher(edges.size());
  for (Index edge = 0; edge < edges.size(); ++edge)
    std::tie(lower[edge], higher[edge]) = std::minmax(edges.sources[edge], edges.targets[edge]);
  return group_by_pair(lower, higher, graph);
}

Ids group_of_each(const Grouping& groups) {
  Ids group_of(groups.order.size());
  for (Index group = 0; group < groups.size(); ++group) {
    for (const Index position : groups[group]) group_of[position] = group;
  }
  return group_of;
}

Ids id_range(Index count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

Ids random_order(Index count) { return randperm(count, Device::cpu()).to_vector<Index>(); }

Ids values_at(std::span<const Index> values, std::span<const Index> positions) {
  Ids picked(positions.size());
  std::transform(positions.begin(), positions.end(), picked.begin(), [&](Index position) { return values[position]; });
  return picked;
}

void refuse_bipartite(const char* op, const Graph& graph) {
  if (graph.is_bipartite()) {
    fail<ValueError>("{}: the graph must not be bipartite, but is, with {} and {}", op,
                     pluralize(graph.num_sources(), "source"), pluralize(graph.num_targets(), "target"));
  }
}

Ids checked_node_labels(const char* op, const char* what, const GpuArray& ids, Index count, Index limit) {
  if (ids.shape() != Shape{count}) {
    fail<ShapeError>("{}: {} has shape {}, but needs one value for each of the {} nodes", op, what, ids.shape(), count);
  }
  if (const auto bad = raw::find_bad_index(op, what, ids, limit)) {
    fail<IndexError>("{}: {} has {} at position {}, which is {}", op, what, bad->value, bad->position,
                     bad->value < 0 ? "negative" : fmt::format("not below {}", limit));
  }
  return ids.to_vector<Index>();
}

Grouping group_by_label(const char* op, const char* what, const std::optional<GpuArray>& labels, Index count) {
  const Ids keys =
      labels ? checked_node_labels(op, what, *labels, count, std::numeric_limits<Index>::max()) : Ids(count);
  Ids order = id_range(count);
  if (labels) std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys[a] < keys[b]; });
  return runs(std::move(order), [&](Index node) { return keys[node]; });
}

Graph graph_from_ids(Index num_nodes, const Ids& sources, const Ids& targets, Device device) {
  return Graph(num_nodes, array(sources, Device::cpu()), array(targets, Device::cpu())).to(device);
}

Graph graph_like(const Graph& model, const Ids& sources, const Ids& targets) {
  const Device host = Device::cpu();
  const Graph graph =
      Graph::bipartite(model.num_sources(), model.num_targets(), array(sources, host), array(targets, host));
  return with_two_kinds(graph, has_two_kinds(model)).to(model.device());
}

Graph reversed_graph(const Graph& graph) {
  const Graph host = graph.to(Device::cpu());
  const Graph reversed = Graph::bipartite(graph.num_targets(), graph.num_sources(), host.targets(), host.sources());
  return with_two_kinds(reversed, has_two_kinds(graph)).to(graph.device());
}

Subgraph with_new_edges(const FeaturedGraph& parent, const Graph& graph, Fields edge_fields, const GpuArray& edge_ids) {
  return {{graph, parent.node_fields(), std::move(edge_fields), parent.graph_fields()},
          arange(graph.num_sources(), DType::int64, graph.device()),
          edge_ids};
}

Subgraph keep_edges(const FeaturedGraph& parent, const Ids& edges) {
  const HostEdges all(parent.graph());
  const Graph graph = graph_like(parent.graph(), values_at(all.sources, edges), values_at(all.targets, edges));
  const GpuArray edge_ids = array(edges, graph.device());
  return with_new_edges(parent, graph, gather_fields(parent.edge_fields(), edge_ids), edge_ids);
}

}  // namespace weft
