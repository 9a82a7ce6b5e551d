#pragma once

#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

struct GRUCell;

/// The defaults are PyG's.
struct GatedGraphOptions {
  /// How the messages into a node become one.
  Reduce aggregate = Reduce::sum;
  /// Whether the GRU cell has biases.
  bool bias = true;
};

/// Gated graph convolution (Li et al., 2016): `layers` rounds in which a GRU cell updates each node from its
/// neighbours. It has the numbers and the weight names of PyG's GatedGraphConv: weight, and the cell's under rnn.
///
/// `x` has a row of at most `out` features for each node, and is padded with zeros.
class GatedGraphConv : public Module {
 public:
  /// Each round has a matrix of its own, and all share the cell.
  GatedGraphConv(Index out, Index layers, const GatedGraphOptions& options = {});

  /// Gives (nodes, out). A vector of edge weights scales the messages.
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const;

  /// Tells a Chain to hand this layer a vector of edge weights.
  bool takes_edge_weights() const { return true; }

 private:
  GpuArray run(const Graph& graph, const GpuArray& x, const GpuArray* edge_weights) const;

  Reduce aggregate_;
  Parameter weight_;
  const GRUCell* cell_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
