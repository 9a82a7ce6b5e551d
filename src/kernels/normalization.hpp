// LayerNorm's kernels, for float32 or float64. The variance is taken about the mean, so a large offset does no harm.
#pragma once

#include "weft/base/dtype.hpp"

namespace weft::kernels {

// Dense rows, each of which becomes (row - mean) / sqrt(variance + eps) * weight + bias.
struct NormalizedRows {
  Index count, length;
  double eps;
  const void* values;
  const void *weight, *bias;  // of `length`, or null
};

class NormalizationKernels {
 public:
  virtual ~NormalizationKernels() = default;
  virtual void normalize(DType dtype, const NormalizedRows& rows, void* out) const = 0;
  // Unless it is null, `weight_terms` gets each row's share of the weight's gradient.
  virtual void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                                  void* weight_terms) const = 0;
};

}  // namespace weft::kernels
