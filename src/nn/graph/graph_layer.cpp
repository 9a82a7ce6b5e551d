#include "nn/graph/graph_layer.hpp"

#include "array/raw.hpp"
#include "autodiff/fusion/lazy.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {

void check_features(const char* layer, const char* what, const GpuArray& x, Index rows, std::optional<Index> width) {
  if (width && x.shape() != Shape{rows, *width}) {
    fail<ShapeError>("{0}: the {1} features have shape {2}, but must be {3}: a row of {4} for each of the {5} {1}s",
                     layer, what, x.shape(), Shape{rows, *width}, *width, rows);
  }
  if (x.ndim() == 0 || x.size(0) != rows) {
    fail<ShapeError>("{0}: the {1} features have shape {2}, but need a row for each of the {3} {1}s", layer, what,
                     x.shape(), rows);
  }
}

NodePair both_sides(const char* layer, const Graph& graph, const GpuArray& x, std::optional<Index> width) {
  const Index sources = graph.num_sources(), targets = graph.num_targets();
  check_features(layer, sources == targets ? "node" : "source", x, sources, width);
  if (targets > sources || (targets == sources && graph.is_bipartite())) {
    fail<ShapeError>("{}: the graph is bipartite, with {} and {}, so x cannot serve both; pass a NodePair", layer,
                     pluralize(sources, "source"), pluralize(targets, "target"));
  }
  return {x, targets == sources ? x : slice(x, 0, 0, targets)};
}

void check_sides(const char* layer, const Graph& graph, const NodePair& x, std::optional<Index> source_width,
                 std::optional<Index> target_width) {
  raw::check_same_device(layer, x.source, x.target);
  check_features(layer, "source", x.source, graph.num_sources(), source_width);
  check_features(layer, "target", x.target, graph.num_targets(), target_width);
}

void check_edge_features(const char* layer, const Graph& graph, const GpuArray* edge_features, Index edge_dim) {
  if ((edge_dim > 0) != (edge_features != nullptr)) {
    fail<ValueError>("{}: the layer has edge_dim {}, but was called {} edge features", layer, edge_dim,
                     edge_dim > 0 ? "without" : "with");
  }
  if (edge_features != nullptr) check_features(layer, "edge", *edge_features, graph.num_edges(), edge_dim);
}

Arrays fused_if_large(const Graph& graph, const Arrays& features, const MultiFunction& function) {
  Index width = 1;
  for (const GpuArray& x : features) width = std::max(width, size_of(x.shape().with(0, 1)));
  return fused_if_large(graph, width, function);
}

Arrays fused_if_large(const Graph& graph, Index width, const MultiFunction& function) {
  constexpr Index times_a_region = 64;
  const bool pays = graph.num_edges() >= times_a_region * fusion_limits().least_elements / width;
  return pays ? fuse(function, {}) : function({});
}

}  // namespace weft::nn
