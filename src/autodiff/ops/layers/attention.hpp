// Scaled dot-product attention, behind its checks.
#pragma once

#include <optional>

#include "autodiff/ops/dropout_mask.hpp"

namespace weft {

// The arrays have one device and one rank. Query, key and value have one float dtype, and the masks have that or are
// boolean. All broadcast to the query's leading axes, and the masks to (..., queries, keys).
struct DotProductInputs {
  GpuArray query, key, value;
  Arrays masks = {};
  // (..., keys, 1), in that dtype: 1 for the keys that the caller wants to trace, else 0.
  std::optional<GpuArray> flags = {};
};

struct DotProductSettings {
  double scale;
  bool causal;
  DropoutMask dropout;
};

struct DotProductResults {
  GpuArray output;
  GpuArray sees_flag;  // with `flags`: (..., queries, 1), whether a flagged key has any weight
  GpuArray weights;    // if they are wanted; after dropout
};

// Unless the weights are wanted, only a block of them exists at a time, forward and in a first backward pass.
DotProductResults dot_product_attention(const DotProductInputs& inputs, const DotProductSettings& settings,
                                        bool wants_weights);

}  // namespace weft
