#include "weft/graph/sparse_ops.hpp"

#include <limits>

#include "array/index_plan.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"
#include "graph/topology.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

void check_rows(const char* op, const char* what, const GpuArray& x, Index rows, const char* unit) {
  if (x.ndim() == 0 || x.size(0) != rows) {
    fail<ShapeError>("{}: {} must have a row for each of the {} {}, not shape {}", op, what, rows, unit, x.shape());
  }
}

GpuArray at_sources(const Graph& graph, const GpuArray& x) { return gather(x, graph.to(x.device()).sources()); }
GpuArray at_targets(const Graph& graph, const GpuArray& x) { return gather(x, graph.to(x.device()).targets()); }

GpuArray into_targets(const Graph& graph, const GpuArray& edge_values, Reduce reduce) {
  return scatter(edge_values, graph.to(edge_values.device()).targets(), graph.num_targets(), reduce);
}

}  // namespace

GpuArray aggregate(const Graph& graph, const GpuArray& x, Reduce reduce) {
  const OpCall call("aggregate", Route::composed);
  check_rows("aggregate", "x", x, graph.num_sources(), "sources");
  return into_targets(graph, at_sources(graph, x), reduce);
}

GpuArray aggregate(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights, Reduce reduce) {
  const OpCall call("aggregate", Route::composed);
  raw::check_same_device("aggregate", x, edge_weights);
  check_rows("aggregate", "x", x, graph.num_sources(), "sources");
  const Shape messages = x.shape().with(0, graph.num_edges());
  Shape padded = edge_weights.shape();
  if (padded.ndim() == 0 || padded.ndim() > x.ndim() || padded != messages.part(0, padded.ndim())) {
    fail<ShapeError>("aggregate: the edge weights have shape {}, but must have the first axes of the messages, {}",
                     padded, messages);
  }
  while (padded.ndim() < x.ndim()) padded.push_back(1);
  return into_targets(
      graph,
      at_sources(graph, x.to(floating(std::max(x.dtype(), edge_weights.dtype())))) * reshape(edge_weights, padded),
      reduce);
}

GpuArray aggregate_edges(const Graph& graph, const GpuArray& edge_values, Reduce reduce) {
  const OpCall call("aggregate_edges", Route::composed);
  check_rows("aggregate_edges", "the values", edge_values, graph.num_edges(), "edges");
  return into_targets(graph, edge_values, reduce);
}

GpuArray edge_dot(const Graph& graph, const GpuArray& source_values, const GpuArray& target_values) {
  const OpCall call("edge_dot", Route::composed);
  raw::check_same_device("edge_dot", source_values, target_values);
  check_rows("edge_dot", "the source values", source_values, graph.num_sources(), "sources");
  check_rows("edge_dot", "the target values", target_values, graph.num_targets(), "targets");
  if (source_values.ndim() < 2 || source_values.shape().with(0, 0) != target_values.shape().with(0, 0)) {
    fail<ShapeError>(
        "edge_dot: both sides need rows of one shape, with at least one axis, but the shapes are {} and {}",
        source_values.shape(), target_values.shape());
  }
  return sum(at_sources(graph, source_values.to(floating(source_values.dtype()))) * at_targets(graph, target_values),
             -1);
}

GpuArray edge_softmax(const Graph& graph, const GpuArray& scores) {
  const OpCall call("edge_softmax", Route::composed);
  check_rows("edge_softmax", "the scores", scores, graph.num_edges(), "edges");
  const GpuArray x = scores.to(floating(scores.dtype()));
  const GpuArray peaks = into_targets(graph, stop_gradient(x), Reduce::max);
  const GpuArray powers =
      exp(x - at_targets(graph, where(peaks == -std::numeric_limits<double>::infinity(), 0, peaks)));
  const GpuArray totals = into_targets(graph, powers, Reduce::sum);
  return powers / at_targets(graph, where(totals == 0, 1, totals));
}

GpuArray pool(const GpuArray& x, const GpuArray& graph_ids, Index num_graphs, Reduce reduce) {
  const OpCall call("pool", Route::composed);
  if (num_graphs < 0) fail<ValueError>("pool: the number of graphs must be at least 0, not {}", num_graphs);
  if (graph_ids.ndim() != 1) fail<ShapeError>("pool: the graph ids must be a vector, not {}", graph_ids.shape());
  check_rows("pool", "x", x, graph_ids.size(), "graph ids");
  if (const auto bad = raw::find_bad_index("pool", "the graph ids", graph_ids, num_graphs)) {
    fail<IndexError>("pool: graph id {} at position {} is out of range for {} graphs", bad->value, bad->position,
                     num_graphs);
  }
  return scatter(x, graph_ids, num_graphs, reduce);
}

GpuArray in_degrees(const Graph& graph) { return topology_of(graph).degrees(End::target, graph.device()); }
GpuArray out_degrees(const Graph& graph) { return topology_of(graph).degrees(End::source, graph.device()); }

}  // namespace weft
