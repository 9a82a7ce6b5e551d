// LayerNorm's kernels, for float32 or float64. The variance is taken about the mean, so a large offset does no harm.
#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/reductions.hpp"

namespace weft::kernels {

// Dense rows, each of which becomes (row - mean) / sqrt(variance + eps) * weight + bias.
struct NormalizedRows {
  Index count, length;
  double eps;
  const void* values;
  const void *weight, *bias;  // of `length`, or null
};

template <class T>
struct RowMoments {
  // mean_of(term) is the mean of term(element) over the row, in double.
  template <class MeanOf>
  WEFT_HOST_DEVICE RowMoments(const MeanOf& mean_of, double eps) {
    // Floats have room in a double. Doubles are scaled if they are large, and the rounding of their mean is undone.
    constexpr bool is_double = std::is_same_v<T, double>;
    double factor = 1;
    if constexpr (is_double) factor = mean_of([](T x) { return std::abs(x); }) > large_double ? double_shrink : 1;
    auto centre = static_cast<T>(mean_of([=](T x) { return x * factor; }));
    if constexpr (is_double) centre += mean_of([=](T x) { return x * factor - centre; });
    const double variance = mean_of([=](T x) { return (x * factor - centre) * (x * factor - centre); });
    mean = static_cast<T>(centre / factor);
    scale = static_cast<T>(factor == 1 || variance == 0 ? 1 / std::sqrt(variance + eps) : factor / std::sqrt(variance));
  }
  WEFT_HOST_DEVICE T normalized(T value) const { return (value - mean) * scale; }

  T mean, scale;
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
