// GATv2's attention in one walk over the edges, and its gradients in two, for float32 and float64.
//
// All arrays are dense, and aligned to `alignment`. There is at least one edge, but a row may have none.
#pragma once

#include "kernels/graph/attention.hpp"

namespace weft::kernels {

// The score of an edge e from s to t is vector . leaky_relu(sources[s] + targets[t] + edge_terms[edge_ids[e]]), in each
// head. Its weight is as in AttentionScores, and out[t] is the sum of t's sources times their weights.
struct DynamicOperands {
  Adjacency by_target;
  const Id* edge_ids;
  Heads heads;
  const void *sources, *targets;  // (nodes, heads, width)
  const void* vector;             // (heads, width)
  void* edge_terms;               // (edges, heads, width), or null. The backward pass turns them into their gradient
  double negative_slope;
  DropoutMask dropout;
  void* out;    // like `targets`
  void* norms;  // (targets, heads, 2), for the back end's own statistics of each softmax
};

struct DynamicGradients {
  Adjacency by_source;  // whose slots point into by_target
  const void* d_out;
  void *d_sources, *d_targets, *d_vector;
};

class DynamicAttentionKernels {
 public:
  static constexpr std::size_t alignment = 16;

  virtual ~DynamicAttentionKernels() = default;
  virtual bool takes(DType dtype, Index width) const = 0;
  // Writes `out` and `norms`, which the backward pass reads.
  virtual void forward(DType dtype, const DynamicOperands& operands) const = 0;
  virtual void backward(DType dtype, const DynamicOperands& operands, const DynamicGradients& gradients) const = 0;
};

}  // namespace weft::kernels
