#include "graph/ops/edge_pass.hpp"

#include "array/raw.hpp"
#include "autodiff/op_call.hpp"

namespace weft {
namespace {

GroupedEdges edges_of(const Graph& graph, const EdgePass& pass, bool writes_edges) {
  return topology_of(graph).grouped(pass.end, pass.neighbour.device(),
                                    writes_edges || pass.weights || pass.neighbour_is_edge);
}

// The pointers are into `edges` and into `pass`, whose arrays are made dense.
kernels::EdgeOperands operands_of(const GroupedEdges& edges, EdgePass& pass) {
  const auto data = [](std::optional<GpuArray>& array) {
    return array ? raw::data(*array = raw::dense(*array)) : nullptr;
  };
  pass.neighbour = raw::dense(pass.neighbour);
  const kernels::Heads heads{pass.neighbour.size(1), pass.neighbour.size(2)};
  const bool by_column = pass.weights && pass.weights->ndim() == 3;
  kernels::Adjacency adjacency = edges.view;
  if (pass.neighbour_is_edge) adjacency.neighbours = adjacency.slots;
  return {.adjacency = adjacency,
          .heads = heads,
          .neighbour = raw::data(pass.neighbour),
          .own = data(pass.own),
          .extra = data(pass.extra),
          .weights = {data(pass.weights), pass.weights && !by_column ? heads.count : 0, by_column, pass.uniform_weight},
          .negative_slope = pass.negative_slope,
          .overwrites_extra = pass.overwrites_extra};
}

GpuArray empty_beside(const GpuArray& model, const Shape& shape) {
  return raw::empty(OpCall::current()->op(), shape, model.dtype(), model.device());
}

}  // namespace

bool has_edge_kernels(const Graph& graph, const GpuArray& values) {
  return is_floating(values.dtype()) && values.size() > 0 && graph.num_edges() > 0 && topology_of(graph).is_compact();
}

GpuArray fold_rows(kernels::RowFold fold, const Graph& graph, EdgePass pass) {
  const GroupedEdges edges = edges_of(graph, pass, false);
  kernels::EdgeOperands operands = operands_of(edges, pass);
  // Where the heads need not be told apart, one wide head suits vectors better.
  if (const auto [count, width] = operands.heads; count > 1 && (!pass.weights || width == 1)) {
    operands.heads = {1, count * width};
    operands.weights.by_column = pass.weights.has_value();
  }
  GpuArray out = empty_beside(pass.neighbour, pass.neighbour.shape().with(0, operands.adjacency.rows));
  raw::backend(out).sparse.fold_rows(fold, out.dtype(), operands, raw::data(out));
  check_result(out);
  return out;
}

GpuArray sum_heads(kernels::HeadSum sum, const Graph& graph, EdgePass pass) {
  const GroupedEdges edges = edges_of(graph, pass, true);
  const kernels::EdgeOperands operands = operands_of(edges, pass);
  GpuArray out = empty_beside(pass.neighbour, {graph.num_edges(), operands.heads.count});
  raw::backend(out).sparse.sum_heads(sum, out.dtype(), operands, raw::data(out));
  check_result(out);
  return out;
}

}  // namespace weft
