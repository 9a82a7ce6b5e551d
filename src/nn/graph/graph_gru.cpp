#include "weft/nn/graph/graph_gru.hpp"

#include "base/shapes.hpp"
#include "nn/graph/conv_parts.hpp"
#include "nn/graph/propagation.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/unary.hpp"

namespace weft::nn {
namespace {

const char* const graph_gru_name = "GraphGRU";

}  // namespace

GraphGRU::GraphGRU(Index in, Index hidden, const GCNOptions& options) {
  at_least(1, graph_gru_name, "in", in);
  at_least(1, graph_gru_name, "hidden", hidden);
  const Index gates = checked_size(graph_gru_name, {3, hidden});
  from_input_ = &add("conv_ih", GCNConv(in, gates, options));
  from_state_ = &add("conv_hh", GCNConv(hidden, gates, options));
}

GpuArray GraphGRU::operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const {
  return (*this)(graph, x, GraphGRUInput{.edge_weights = edge_weights});
}

GpuArray GraphGRU::operator()(const Graph& graph, const GpuArray& x, const GraphGRUInput& input) const {
  const Index nodes = nodes_of(graph_gru_name, graph), in = from_input_->in_, hidden = from_state_->in_;
  if (x.ndim() != 3 || x.size(1) != nodes || x.size(2) != in) {
    fail<ShapeError>("{}: x has shape {}, but must be (steps, {}, {}): steps, nodes and features", graph_gru_name,
                     x.shape(), nodes, in);
  }
  const GpuArray sequence = promoted(graph_gru_name, x, *from_input_->weight_);
  const weft::detail::Propagation propagation(
      graph_gru_name, graph, input.edge_weights ? &*input.edge_weights : nullptr, from_input_->options_, sequence);
  GpuArray state = input.state ? promoted(graph_gru_name, *input.state, sequence)
                               : zeros({nodes, hidden}, sequence.dtype(), sequence.device());
  if (const Shape expected{nodes, hidden}; state.shape() != expected) {
    fail<ShapeError>("{}: the state has shape {}, but must be {}", graph_gru_name, state.shape(), expected);
  }
  if (x.size(0) == 0) return zeros({0, nodes, hidden}, state.dtype(), state.device());

  const auto gates = [&](const GCNConv& conv, const GpuArray& values) {
    return split(conv.convolve(propagation, values), {2 * hidden, hidden}, 1);
  };
  Arrays states;
  for (Index step = 0; step < x.size(0); ++step) {
    const Arrays of_input = gates(*from_input_, select(sequence, 0, step)), of_state = gates(*from_state_, state);
    const Arrays reset_and_update = split(sigmoid(of_input[0] + of_state[0]), {hidden, hidden}, 1);
    const GpuArray candidate = tanh(of_input[1] + reset_and_update[0] * of_state[1]);
    state = candidate + reset_and_update[1] * (state - candidate);
    states.push_back(state);
  }
  return stack(states);
}

}  // namespace weft::nn
