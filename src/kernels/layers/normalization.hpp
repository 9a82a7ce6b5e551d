// The kernels of LayerNorm and BatchNorm. Deviations are squared, never values, so a large offset does no harm.
#pragma once

#include <cmath>
#include <type_traits>
#include <variant>

#include "kernels/reductions.hpp"

namespace weft::kernels {

// Dense rows, each of which becomes (row - mean) / sqrt(variance + eps) * weight + bias.
struct NormalizedRows {
  Index count, length;
  double eps;
  const void* values;
  const void *weight, *bias;  // of `length`, or null
};

// (value - mean) * scale. The difference of halves cannot overflow.
template <class T>
WEFT_HOST_DEVICE T standardized(T value, T mean, T scale) {
  return (value / 2 - mean / 2) * (2 * scale);
}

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
  WEFT_HOST_DEVICE T normalized(T value) const { return standardized(value, mean, scale); }

  T mean, scale;
};

// Dense values of (batch, channels, positions), with a centre for each channel. They are float32, or on the CPU
// float64.
struct Channels {
  DType dtype;
  Extents extents;
  const void *values, *centre;
};

// A number for each channel. Unless it is null, `d_out` is like the values, and needs a `gain`.
template <class T>
struct ChannelFactors {
  const T *scale, *slope, *offset;
  const T *d_out = nullptr, *gain = nullptr;

  template <class U>
  ChannelFactors<U> as() const {
    const auto typed = [](const T* data) { return static_cast<const U*>(data); };
    return {typed(scale), typed(slope), typed(offset), typed(d_out), typed(gain)};
  }
};

// What happens to each channel between two passes over the values. A void array has their dtype, T.

// From sum_channels of the deviations from `centre`. With no sums, `centre` is the mean, and its variance is given.
struct FinishStatistics {
  const void *centre, *given_variance;
  const double* sums;
  double count, eps;
  double *mean, *variance;
  void* factors;  // (2, channels): the mean, and 1 / sqrt(variance + eps)

  template <class T>
  WEFT_HOST_DEVICE void at(Index c, Index channels) const {
    const double shift = sums != nullptr ? sums[c] / count : 0, middle = static_cast<const T*>(centre)[c] + shift;
    double spread =
        sums != nullptr ? sums[channels + c] / count - shift * shift : static_cast<const T*>(given_variance)[c];
    if (sums != nullptr && spread < 0) spread = 0;
    mean[c] = middle;
    variance[c] = spread;
    static_cast<T*>(factors)[c] = static_cast<T>(middle);
    static_cast<T*>(factors)[channels + c] = static_cast<T>(1 / std::sqrt(spread + eps));
  }
};

// From sum_channels of the output's gradient.
struct FinishGradients {
  const double *sums, *variance;
  const void* weight;
  double count, eps;
  void *d_weight, *d_bias;
  void* factors;  // (3, channels): the slope, offset and gain of ChannelFactors

  template <class T>
  WEFT_HOST_DEVICE void at(Index c, Index channels) const {
    const double scale = 1 / std::sqrt(variance[c] + eps), products = sums[channels + c] * scale;
    static_cast<T*>(d_weight)[c] = static_cast<T>(products);
    static_cast<T*>(d_bias)[c] = static_cast<T>(sums[c]);
    static_cast<T*>(factors)[c] = static_cast<T>(products / count);
    static_cast<T*>(factors)[channels + c] = static_cast<T>(sums[c] / count);
    static_cast<T*>(factors)[2 * channels + c] = static_cast<T>(scale * static_cast<const T*>(weight)[c]);
  }
};

using ChannelStep = std::variant<FinishStatistics, FinishGradients>;

// Blends a batch's statistics into the running ones, of T, unless some channel's unbiased variance is not finite in T.
struct RunningUpdate {
  Index channels;
  double unbiasing, momentum;  // a negative momentum weighs all batches alike
  const double *mean, *variance;
  const void *old_mean, *old_variance;
  const Index* old_batches;
  void *new_mean, *new_variance;
  Index* new_batches;

  template <class T>
  WEFT_HOST_DEVICE T unbiased(Index c) const {
    return static_cast<T>(variance[c] * unbiasing);
  }

  template <class T>
  WEFT_HOST_DEVICE void at(Index c, bool counts) const {
    const double share = momentum < 0 ? 1 / static_cast<double>(*old_batches < 0 ? 1 : *old_batches + 1) : momentum;
    const auto blend = [&](const void* from, double now, void* to) {
      const T before = static_cast<const T*>(from)[c];
      static_cast<T*>(to)[c] = counts ? static_cast<T>(before + (now - before) * share) : before;
    };
    blend(old_mean, mean[c], new_mean);
    blend(old_variance, unbiased<T>(c), new_variance);
    if (c == 0) *new_batches = *old_batches + (counts ? 1 : 0);
  }
};

class NormalizationKernels {
 public:
  virtual ~NormalizationKernels() = default;
  // float32 or float64. The gradients of the weight and the bias are left out if `d_weight_and_bias` is null, and else
  // written there, in that order.
  virtual void normalize(DType dtype, const NormalizedRows& rows, void* out) const = 0;
  virtual void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                                  void* d_weight_and_bias) const = 0;

  // With the deviations from the centre: each channel's sum of terms, then each one's sum of terms times deviations.
  // Null `terms` stand for the deviations themselves.
  virtual void sum_channels(const Channels& channels, const void* terms, double* sums) const = 0;
  // Writes y = deviation * scale * slope + offset, or with a d_out, (d_out - y) * gain.
  virtual void map_channels(const Channels& channels, const ChannelFactors<void>& factors, void* out) const = 0;
  virtual void for_each_channel(DType dtype, Index channels, const ChannelStep& step) const = 0;
  virtual void update_running(DType dtype, const RunningUpdate& update) const = 0;
};

}  // namespace weft::kernels
