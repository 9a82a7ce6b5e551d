#pragma once

#include "weft/graph/sparse_ops.hpp"
#include "weft/nn/module.hpp"

namespace weft::nn {

class GRUCell;

struct GatedGraphOptions {
  Reduce aggregate = Reduce::sum;
  bool bias = true;
};

/// Gated graph convolution (Li et al., 2016): `layers` rounds in which a GRU cell updates each node from its
/// neighbours. It has the numbers and the weight names of PyG's GatedGraphConv: weight, and the cell's under rnn.
///
/// `x` has a row of at most `out` features for each node, and is padded with zeros.
class GatedGraphConv : public Module {
 public:
  GatedGraphConv(Index out, Index layers, const GatedGraphOptions& options = {});

  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_weights) const;

  bool takes_edge_weights() const { return true; }

 private:
  GpuArray run(const Graph& graph, const GpuArray& x, const GpuArray* edge_weights) const;

  Reduce aggregate_;
  Parameter weight_;
  const GRUCell* cell_;
};

}  // namespace weft::nn
