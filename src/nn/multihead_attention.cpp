#include "weft/nn/multihead_attention.hpp"

#include <limits>

#include "array/raw.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "nn/init.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/dropout.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/softmax.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {
namespace {

const char* const multihead_name = "MultiheadAttention";

void check_inputs(const Arrays& inputs, Index width, const MultiheadAttentionOptions& options) {
  const Shape query = inputs[0].shape(), key = inputs[1].shape(), value = inputs[2].shape();
  const int rank = query.ndim(), batch_axis = options.batch_first ? 0 : 1;
  if ((rank == 2 || rank == 3) && key.ndim() == rank && query[-1] == width && key[-1] == options.kdim &&
      value == key.with(-1, options.vdim) && (rank == 2 || query[batch_axis] == key[batch_axis])) {
    return;
  }
  const auto form = [&](const char* length, Index last) {
    return options.batch_first ? fmt::format("(batch, {}, {})", length, last)
                               : fmt::format("({}, batch, {})", length, last);
  };
  fail<ShapeError>(
      "{}: query, key and value have shapes {}, {} and {}, but must be {}, {} and {}, or all lack the batch",
      multihead_name, query, key, value, form("queries", width), form("keys", options.kdim),
      form("keys", options.vdim));
}

GpuArray with_mask(GpuArray scores, const char* name, const GpuArray& mask) {
  if (mask.dtype() == DType::boolean)
    return where(mask.to(scores.device()), -std::numeric_limits<double>::infinity(), scores);
  if (!is_floating(mask.dtype()))
    fail<DTypeError>("{}: {} must be bool or float, not {}", multihead_name, name, mask.dtype());
  raw::check_same_device(multihead_name, scores, mask);
  const DType dtype = scores.dtype();
  return std::move(scores) + mask.to(dtype);
}

// Scores are (batch, heads, queries, keys).
GpuArray with_masks(GpuArray scores, const AttentionMasks& masks, bool batched) {
  const Shape shape = scores.shape();
  const Index batch = shape[0], queries = shape[2], keys = shape[3];
  if (const auto& mask = masks.attn_mask) {
    const Shape shared{queries, keys}, separate{batch * shape[1], queries, keys};
    if (mask->shape() != shared && mask->shape() != separate) {
      fail<ShapeError>("{}: attn_mask has shape {}, but must be {} or {}", multihead_name, mask->shape(), shared,
                       separate);
    }
    scores = with_mask(std::move(scores), "attn_mask", mask->ndim() == 2 ? *mask : reshape(*mask, shape));
  }
  if (const auto& mask = masks.key_padding_mask) {
    if (const Shape expected = batched ? Shape{batch, keys} : Shape{keys}; mask->shape() != expected) {
      fail<ShapeError>("{}: key_padding_mask has shape {}, but must be {}", multihead_name, mask->shape(), expected);
    }
    scores = with_mask(std::move(scores), "key_padding_mask", reshape(*mask, {batch, 1, 1, keys}));
  }
  if (!masks.causal) return scores;
  const GpuArray is_later =
      arange(keys, DType::int64, scores.device()) > unsqueeze(arange(queries, DType::int64, scores.device()), 1);
  return with_mask(std::move(scores), "causal", is_later);
}

}  // namespace

MultiheadAttention::MultiheadAttention(Index width, Index heads, const MultiheadAttentionOptions& options)
    : width_(at_least(1, multihead_name, "width", width)),
      heads_(at_least(1, multihead_name, "heads", heads)),
      options_(options) {
  if (width % heads != 0) fail<ValueError>("{}: {} heads do not divide the width {}", multihead_name, heads, width);
  check_dropout_probability(multihead_name, options.dropout);
  if (at_least(0, multihead_name, "kdim", options.kdim) == 0) options_.kdim = width;
  if (at_least(0, multihead_name, "vdim", options.vdim) == 0) options_.vdim = width;

  Linear out_proj(width, width, {.bias = options.bias});
  if (options_.kdim == width && options_.vdim == width) {
    in_weights_.push_back(add_parameter("in_proj_weight", glorot_uniform({3 * width, width})));
  } else {
    in_weights_.push_back(add_parameter("q_proj_weight", glorot_uniform({width, width})));
    in_weights_.push_back(add_parameter("k_proj_weight", glorot_uniform({width, options_.kdim})));
    in_weights_.push_back(add_parameter("v_proj_weight", glorot_uniform({width, options_.vdim})));
  }
  if (options.bias) {
    in_bias_ = add_parameter("in_proj_bias", zeros({3 * width}));
    out_proj.parameter("bias").assign(zeros({width}));
  }
  out_proj_ = &add("out_proj", std::move(out_proj));
}

GpuArray MultiheadAttention::operator()(const GpuArray& x, const AttentionMasks& masks) const {
  return attend(x, x, x, masks).output;
}

GpuArray MultiheadAttention::operator()(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                                        const AttentionMasks& masks) const {
  return attend(query, key, value, masks).output;
}

// From query, key and value as they were given, to each as (batch, heads, length, a head's width).
Arrays MultiheadAttention::project(const Arrays& inputs) const {
  const std::vector<Index> thirds(3, width_);
  const Arrays weights =
      in_weights_.size() == 1 ? split(in_weights_[0], thirds) : Arrays(in_weights_.begin(), in_weights_.end());
  const Arrays biases = in_bias_ ? split(*in_bias_, thirds) : Arrays();
  Arrays projected;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    raw::check_same_device(multihead_name, inputs[i], weights[i]);
    GpuArray y = matmul(inputs[i], transpose(weights[i]));
    if (in_bias_) y = std::move(y) + biases[i];
    if (y.ndim() == 2) y = unsqueeze(y, options_.batch_first ? 0 : 1);
    y = reshape(y, {y.size(0), y.size(1), heads_, width_ / heads_});
    projected.push_back(transpose(y, options_.batch_first ? Axes{0, 2, 1, 3} : Axes{1, 2, 0, 3}));
  }
  return projected;
}

MultiheadAttended MultiheadAttention::attend(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                                             const AttentionMasks& masks) const {
  const Arrays inputs{query, key, value};
  check_inputs(inputs, width_, options_);
  const bool batched = query.ndim() == 3;
  const Arrays heads = project(inputs);
  const double scale = 1 / std::sqrt(static_cast<double>(heads[0].size(-1)));
  GpuArray scores = matmul(heads[0] * scale, transpose(heads[1], {0, 1, 3, 2}));
  const GpuArray weights =
      dropout(softmax(with_masks(std::move(scores), masks, batched)), options_.dropout, training());
  const GpuArray mixed =
      transpose(matmul(weights, heads[2]), options_.batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3});
  return {(*out_proj_)(reshape(mixed, query.shape())), batched ? weights : squeeze(weights, 0)};
}

}  // namespace weft::nn
