#include "weft/nn/graph/gated_graph_conv.hpp"

#include "nn/graph/conv_parts.hpp"
#include "weft/autodiff/ops/rearranging.hpp"
#include "weft/nn/layers/recurrent.hpp"

namespace weft::nn {
namespace {

const char* const gated_graph_name = "GatedGraphConv";

}  // namespace

GatedGraphConv::GatedGraphConv(Index out, Index layers, const GatedGraphOptions& options)
    : aggregate_(options.aggregate),
      weight_(add_parameter("weight", fan_in_uniform({at_least(1, gated_graph_name, "layers", layers),
                                                      at_least(1, gated_graph_name, "out", out), out},
                                                     out))),
      cell_(&add("rnn", GRUCell(out, out, {.bias = options.bias}))) {}

GpuArray GatedGraphConv::operator()(const Graph& graph, const GpuArray& x) const { return run(graph, x, nullptr); }

GpuArray GatedGraphConv::operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const {
  return run(graph, x, &edge_weights);
}

GpuArray GatedGraphConv::run(const Graph& graph, const GpuArray& x, const GpuArray* edge_weights) const {
  const GpuArray weight = weight_;
  const Index nodes = nodes_of(gated_graph_name, graph), width = weight.size(1);
  if (x.ndim() != 2 || x.size(0) != nodes || x.size(1) > width) {
    fail<ShapeError>("{}: the node features have shape {}, but need a row of at most {} for each of the {} nodes",
                     gated_graph_name, x.shape(), width, nodes);
  }
  GpuArray state = promoted(gated_graph_name, x, weight);
  if (x.size(1) < width) state = pad(state, {{0, 0}, {0, width - x.size(1)}});
  std::optional<GpuArray> weights;
  if (edge_weights != nullptr) weights = checked_edge_weights(gated_graph_name, graph, *edge_weights, weight);

  for (Index round = 0; round < weight.size(0); ++round) {
    const GpuArray sent = matmul(state, select(weight, 0, round));
    state =
        (*cell_)(weights ? aggregate(graph, sent, *weights, aggregate_) : aggregate(graph, sent, aggregate_), state);
  }
  return state;
}

}  // namespace weft::nn
