#pragma once

#include <optional>

#include "weft/nn/layers/linear.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyTorch's.
struct MultiheadAttentionOptions {
  /// The probability of dropping an attention weight while training.
  double dropout = 0.0;
  /// Whether the input and output projections have one.
  bool bias = true;
  /// The widths of keys and values. 0 stands for that of the queries.
  Index kdim = 0, vdim = 0;
  /// Inputs and the output are (batch, length, ...) rather than (length, batch, ...). Masks are not affected.
  bool batch_first = false;
};

/// What a query may not see. A boolean mask hides where it is true, and may be on any device. A float mask is added to
/// the scores. The masks combine, and a query that sees no key has weights of zero. What is hidden has no effect,
/// even if it is NaN.
struct AttentionMasks {
  /// (batch, keys).
  std::optional<GpuArray> key_padding_mask = {};
  /// (queries, keys) or (batch * heads, queries, keys).
  std::optional<GpuArray> attn_mask = {};
  /// Hides from query i the keys after key i.
  bool causal = false;
};

/// What MultiheadAttention::attend returns.
struct MultiheadAttended {
  /// What calling the layer gives.
  GpuArray output;
  /// (batch, heads, queries, keys), after dropout.
  GpuArray attention;
};

/// Scaled dot-product attention in several heads, which share the `width`. Inputs are (length, batch, width), or
/// (batch, length, width) if batch_first. For a single sequence, inputs, masks and results have no batch axis.
/// Parameters: in_proj_weight, in_proj_bias, out_proj.weight, out_proj.bias. With a kdim or vdim that is not `width`,
/// q_proj_weight, k_proj_weight and v_proj_weight replace the first.
class MultiheadAttention : public Module {
 public:
  /// ValueError unless the heads divide the width.
  MultiheadAttention(Index width, Index heads, const MultiheadAttentionOptions& options = {});

  /// Self-attention.
  GpuArray operator()(const GpuArray& x, const AttentionMasks& masks = {}) const;
  /// Keys and values have one length, which may differ from the queries'. The result has the shape of `query`.
  GpuArray operator()(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                      const AttentionMasks& masks = {}) const;
  /// Returns the attention weights too.
  MultiheadAttended attend(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                           const AttentionMasks& masks = {}) const;

 private:
  Arrays project(const Arrays& inputs) const;
  MultiheadAttended run(Arrays inputs, const AttentionMasks& masks, bool needs_weights) const;

  Index width_, heads_;
  MultiheadAttentionOptions options_;
  Parameters in_weights_;  // one for all inputs, or one for each
  std::optional<Parameter> in_bias_;
  const Linear* out_proj_ = nullptr;
};

}  // namespace weft::nn
#pragma GCC visibility pop
