#pragma once

#include <optional>

#include "weft/nn/graph/gcn_conv.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// What a GraphGRU may be given besides `x`.
struct GraphGRUInput {
  /// The state before the first step, (nodes, hidden). Zeros unless given.
  std::optional<GpuArray> state = {};
  /// One for each edge, the same at every step. Ones unless given.
  std::optional<GpuArray> edge_weights = {};
};

/// A GRU for sequences on a fixed graph, after Seo et al. (2018): PyTorch's GRU, with a GCNConv in place of each of
/// its two linear maps. They are the children conv_ih and conv_hh, whose outputs are the reset, update and new gates.
///
/// `x` is (steps, nodes, in). The result is the state after each step, (steps, nodes, hidden).
class GraphGRU : public Module {
 public:
  /// The options go to both convolutions.
  GraphGRU(Index in, Index hidden, const GCNOptions& options = {});

  /// It keeps no state. To go on with a sequence, pass the result's last step as the next call's state.
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GraphGRUInput& input = {}) const;
  /// With a weight for each edge, from a state of zeros.
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const;

  /// Tells a Chain to hand this layer a vector of edge weights.
  bool takes_edge_weights() const { return true; }

 private:
  const GCNConv *from_input_, *from_state_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
