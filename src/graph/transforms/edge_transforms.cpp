#include "weft/graph/transforms/edge_transforms.hpp"

#include "array/raw.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "base/fail.hpp"
#include "graph/fields.hpp"
#include "graph/host_edges.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/random.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft {
namespace {

constexpr Index no_parent = -1;

Ids concatenated(std::span<const Index> first, std::span<const Index> second) {
  Ids both(first.begin(), first.end());
  both.insert(both.end(), second.begin(), second.end());
  return both;
}

GpuArray reduce_rows(const GpuArray& field, const GpuArray& slots, Index size, Reduce reduce) {
  const GpuArray reduced = scatter(field, slots, size, reduce);
  return field.dtype() == DType::boolean && reduce == Reduce::sum ? reduced.to(DType::boolean) : reduced;
}

Reduce reduction_of(Merge merge) {
  if (merge == Merge::sum) return Reduce::sum;
  if (merge == Merge::mean) return Reduce::mean;
  return merge == Merge::max ? Reduce::max : Reduce::min;
}

// Merges a field of labels, or throws if two merged edges differ. `rows` are the field's rows at the parent's edges
// `origins`, and `slots` gives each row's merged edge.
GpuArray agreed_labels(const std::string& name, const GpuArray& rows, const GpuArray& slots, Index size,
                       const Ids& origins) {
  GpuArray labels = scatter(rows, slots, size, Reduce::max);
  if (const GpuArray differs = gather(labels, slots) != rows; any(differs).item<bool>()) {
    fail<ValueError>(
        "to_undirected: edge {} differs in the {} field '{}' from another edge between its nodes; pass a Merge that "
        "says which value to keep",
        origins[argmax(differs).item<Index>() / (rows.size() / rows.size(0))], rows.dtype(), name);
  }
  return labels;
}

// Coalesces a list of edges, of which edge i is a copy of the parent's edge origins[i].
Subgraph merged(const FeaturedGraph& parent, std::span<const Index> sources, std::span<const Index> targets,
                const Ids& origins, std::optional<Merge> merge) {
  const Grouping pairs = group_by_pair(sources, targets, parent.graph());
  const Ids firsts = values_at(pairs.order, std::span(pairs.offsets).first(pairs.size()));
  const Graph graph = graph_like(parent.graph(), values_at(sources, firsts), values_at(targets, firsts));
  const GpuArray edge_ids = array(values_at(origins, firsts), graph.device());
  const bool picks_rows = merge == Merge::first || parent.edge_fields().empty();
  if (picks_rows) return with_new_edges(parent, graph, gather_fields(parent.edge_fields(), edge_ids), edge_ids);

  const GpuArray slots = array(group_of_each(pairs), Device::cpu());
  Fields fields = gather_fields(parent.edge_fields(), array(origins, Device::cpu()));
  for (auto& [name, rows] : fields) {
    rows = merge || is_floating(rows.dtype())
               ? reduce_rows(rows, slots, pairs.size(), reduction_of(merge.value_or(Merge::sum)))
               : agreed_labels(name, rows, slots, pairs.size(), origins);
  }
  return with_new_edges(parent, graph, fields, edge_ids);
}

GpuArray loop_rows(const Graph& graph, const std::string& name, const GpuArray& field, const GpuArray& nodes,
                   const SelfLoopOptions& options) {
  if (options.reduce) {
    return gather(reduce_rows(field, graph.to(field.device()).targets(), graph.num_nodes(), *options.reduce), nodes);
  }
  if (!raw::can_hold(field.dtype(), options.fill_value)) {
    fail<ValueError>("add_self_loops: the fill_value {} does not fit edge field '{}', which is {}",
                     options.fill_value.as<double>(), name, field.dtype());
  }
  return full(field.shape().with(0, nodes.size()), options.fill_value, field.dtype(), field.device());
}

}  // namespace

Subgraph coalesce(const FeaturedGraph& data, Merge merge) {
  const HostEdges edges(data.graph());
  return merged(data, edges.sources, edges.targets, id_range(edges.size()), merge);
}

Subgraph to_undirected(const FeaturedGraph& data, std::optional<Merge> merge) {
  refuse_bipartite("to_undirected", data.graph());
  const HostEdges edges(data.graph());
  const Ids ids = id_range(edges.size());
  return merged(data, concatenated(edges.sources, edges.targets), concatenated(edges.targets, edges.sources),
                concatenated(ids, ids), merge);
}

Subgraph reverse_edges(const FeaturedGraph& data) {
  const Graph& graph = data.graph();
  if (!data.node_fields().empty()) refuse_bipartite("reverse_edges with node fields", graph);
  return with_new_edges(data, reversed_graph(graph), data.edge_fields(),
                        arange(graph.num_edges(), DType::int64, graph.device()));
}

Subgraph add_self_loops(const FeaturedGraph& data, const SelfLoopOptions& options) {
  const Graph& graph = data.graph();
  refuse_bipartite("add_self_loops", graph);
  const HostEdges edges(graph);
  std::vector<bool> skipped(graph.num_nodes());
  for (Index edge = 0; options.only_missing && edge < edges.size(); ++edge) {
    if (edges.sources[edge] == edges.targets[edge]) skipped[edges.sources[edge]] = true;
  }
  const Ids nodes = ids_where(graph.num_nodes(), [&](Index node) { return !skipped[node]; });

  const GpuArray node_ids = array(nodes, Device::cpu());
  Fields fields = data.edge_fields();
  for (auto& [name, field] : fields) field = vcat({field, loop_rows(graph, name, field, node_ids, options)});
  Ids edge_ids = id_range(edges.size());
  edge_ids.insert(edge_ids.end(), nodes.size(), no_parent);
  return with_new_edges(data, graph_like(graph, concatenated(edges.sources, nodes), concatenated(edges.targets, nodes)),
                        fields, array(edge_ids, graph.device()));
}

Subgraph remove_self_loops(const FeaturedGraph& data) {
  refuse_bipartite("remove_self_loops", data.graph());
  const HostEdges edges(data.graph());
  const auto is_no_loop = [&](Index edge) { return edges.sources[edge] != edges.targets[edge]; };
  return keep_edges(data, ids_where(edges.size(), is_no_loop));
}

Subgraph dropout_edges(const FeaturedGraph& data, double p, const EdgeDropoutOptions& options) {
  check_dropout_probability("dropout_edges", p);
  const Graph& graph = data.graph();
  const Index count = graph.num_edges();
  if (!options.training || p == 0)
    return with_new_edges(data, graph, data.edge_fields(), arange(count, DType::int64, graph.device()));
  const Ids draw_of = options.undirected ? group_of_each(group_by_pair(graph, true)) : id_range(count);
  const auto draws = rand({count}, DType::float64, Device::cpu()).to_vector<double>();
  return keep_edges(data, ids_where(count, [&](Index edge) { return draws[draw_of[edge]] >= p; }));
}

}  // namespace weft
