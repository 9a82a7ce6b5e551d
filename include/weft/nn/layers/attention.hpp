#pragma once

#include <optional>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// By default every query sees every key.
struct AttentionOptions {
  /// Broadcasts to (..., queries, keys). As in MultiheadAttention, a boolean mask hides where it is true, and a float
  /// mask is added to the scores.
  std::optional<GpuArray> mask = {};
  /// Hides from query i the keys after key i.
  bool causal = false;
  /// The probability of dropping a weight. It holds at every call, so give 0 when evaluating.
  double dropout = 0.0;
  /// The factor of the scores. By default it is 1 / sqrt(width).
  std::optional<double> scale = {};
};

/// softmax(query * key^T * scale) * value. (..., queries, width), (..., keys, width) and (..., keys, value_width) give
/// (..., queries, value_width), and the leading axes broadcast. A query that sees no key gets zeros, and a NaN in a
/// hidden key or value reaches neither results nor gradients. Only derivatives beyond the first, forward mode, and
/// dropout under vmap hold all the weights at once.
GpuArray scaled_dot_product_attention(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                                      const AttentionOptions& options = {});

}  // namespace weft::nn
#pragma GCC visibility pop
