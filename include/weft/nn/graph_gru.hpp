#pragma once

#include <optional>

#include "weft/nn/gcn_conv.hpp"

namespace weft::nn {

struct GraphGRUInput {
  /// The state before the first step, (nodes, hidden). Zeros unless given.
  std::optional<GpuArray> state = {};
  std::optional<GpuArray> edge_weights = {};
};

/// A GRU for sequences on a fixed graph, after Seo et al. (2018): PyTorch's GRU, with a GCNConv in place of each of
/// its two linear maps. They are the children conv_ih and conv_hh, whose outputs are the reset, update and new gates.
///
/// `x` is (steps, nodes, in). The result is the state after each step, (steps, nodes, hidden).
class GraphGRU : public Module {
 public:
  GraphGRU(Index in, Index hidden, const GCNOptions& options = {});

  GpuArray operator()(const Graph& graph, const GpuArray& x, const GraphGRUInput& input = {}) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const;

  bool takes_edge_weights() const { return true; }

 private:
  const GCNConv *from_input_, *from_state_;
};

}  // namespace weft::nn
