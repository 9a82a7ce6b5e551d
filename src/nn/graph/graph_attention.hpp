// What GATConv and GATv2Conv are handed by their base, once it has checked their inputs.
#pragma once

#include "autodiff/ops/dropout_mask.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::nn {

struct GraphAttention::Call {
  struct Edges {
    GpuArray features, weight;  // the caller's, and lin_edge.weight
  };

  const Graph& given;
  Graph attended;  // with any self loops
  NodePair x;
  bool targets_are_sources;  // whether x.target is the first rows of x.source
  std::optional<Edges> edges;
  DropoutMask dropout;
  bool wants_attention;
  const SparseMatrix* sparse;  // unless it is null, the features, of which `x` then has only the shape

  // x.source or x.target times weight^T.
  GpuArray times(const GpuArray& side, const GpuArray& weight) const;

  // Maps rows for the edges of `given` to rows for those of `attended`, which has self loops. A loop gets `fill`, or
  // else the mean of its node's other incoming rows.
  GpuArray with_loop_rows(const GpuArray& rows, const std::optional<GpuArray>& fill) const;
};

}  // namespace weft::nn
