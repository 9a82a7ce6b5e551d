// What the graph convolutions share. `layer` names the caller in errors.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "graph/topology.hpp"
#include "nn/graph/graph_layer.hpp"
#include "nn/init.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {

// Whether the graph has all the edges into each of its sources.
inline bool is_whole(const Graph& graph) {
  return !graph.is_bipartite() && topology_of(graph).origin() != EdgeOrigin::sampled;
}

// The number of nodes, for a layer that has no bipartite form.
inline Index nodes_of(const char* layer, const Graph& graph) {
  if (!is_whole(graph)) {
    fail<ValueError>(
        "{}: the graph has {} and {}, but this layer takes no bipartite graph or sampled "
        "block; SAGEConv does",
        layer, pluralize(graph.num_sources(), "source"), pluralize(graph.num_targets(), "target"));
  }
  return graph.num_nodes();
}

// The width of the targets' features, from the option target_in.
inline Index target_width(const char* layer, Index in, Index target_in) {
  return at_least(0, layer, "target_in", target_in) == 0 ? in : target_in;
}

// For a layer that adds or subtracts the two sides, and leaves their width to its network.
inline void check_alike_sides(const char* layer, const Graph& graph, const NodePair& x) {
  if (x.source.ndim() != 2) {
    fail<ShapeError>("{}: the features have shape {}, but must be a matrix", layer, x.source.shape());
  }
  check_sides(layer, graph, x, x.source.size(1), x.source.size(1));
}

// `x`, promoted to its common dtype with `weight`, so that integer features are aggregated as floats.
inline GpuArray promoted(const char* layer, const GpuArray& x, const GpuArray& weight) {
  raw::check_same_device(layer, x, weight);
  return x.to(promote_types(x.dtype(), weight.dtype()));
}

inline GpuArray checked_edge_weights(const char* layer, const Graph& graph, const GpuArray& edge_weights,
                                     const GpuArray& weight) {
  if (edge_weights.shape() != Shape{graph.num_edges()}) {
    fail<ShapeError>("{}: the edge weights have shape {}, but must be a vector with one for each of the {} edges",
                     layer, edge_weights.shape(), graph.num_edges());
  }
  return promoted(layer, edge_weights, weight);
}

// aggregation(x) * weight^T. Where the aggregation reduces by a sum or a mean, the two steps commute. The product comes
// first if that is less work: narrower rows save on each edge, but a sampled block has many more sources than targets.
template <class Aggregation>
GpuArray aggregated_product(const Graph& graph, const GpuArray& x, const GpuArray& weight,
                            const Aggregation& aggregation, Reduce reduce = Reduce::sum) {
  constexpr double multiplies_per_fetch = 16;
  const auto work = [&](Index rows, Index width) {
    return static_cast<double>(rows) * static_cast<double>(weight.size()) +
           multiplies_per_fetch * static_cast<double>(graph.num_edges()) * static_cast<double>(width);
  };
  const bool is_linear = reduce == Reduce::sum || reduce == Reduce::mean;
  if (is_linear && work(graph.num_sources(), weight.size(0)) < work(graph.num_targets(), weight.size(1))) {
    return aggregation(matmul(x, transpose(weight)));
  }
  return matmul(aggregation(x), transpose(weight));
}

// Memoises make(), which depends on the graph and the key alone. The graph keeps each call site's last result.
template <class Key, class Make>
auto remembered(const Graph& graph, const Key& key, const Make& make) {
  using Entry = std::pair<Key, std::invoke_result_t<Make>>;
  constexpr int arrays = sizeof(typename Entry::second_type) / sizeof(GpuArray);  // roughly, for a struct
  const auto make_entry = [&] { return Entry(key, make()); };
  const auto has_key = [&](const Entry& entry) { return entry.first == key; };
  return topology_of(graph).cache().get({.arrays = arrays}, make_entry, has_key)->second;
}

}  // namespace weft::nn
