#include "weft/nn/layers/multihead_attention.hpp"

#include <limits>

#include "array/raw.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "nn/init.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/dropout.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/reductions.hpp"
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
GpuArray with_masks(GpuArray scores, const AttentionMasks& masks) {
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
    scores = with_mask(std::move(scores), "key_padding_mask", reshape(*mask, {batch, 1, 1, keys}));
  }
  if (!masks.causal) return scores;
  const GpuArray is_later =
      arange(keys, DType::int64, scores.device()) > unsqueeze(arange(queries, DType::int64, scores.device()), 1);
  return with_mask(std::move(scores), "causal", is_later);
}

// A weight of 0 does not stop a NaN, forward or backward. So under masks, the rows of the inputs that are padding or
// not finite become zeros, and in the end the queries that could see a row that was not finite get NaN.
class NonFiniteRows {
 public:
  NonFiniteRows(Arrays& inputs, const AttentionMasks& masks, bool batch_first) {
    const bool batched = inputs[0].ndim() == 3, is_self = raw::identity(inputs[0]) == raw::identity(inputs[1]);
    // Swaps between (batch, length, 1) and the inputs' order.
    const auto swapped = [&](const GpuArray& x) { return batched && !batch_first ? transpose(x, {1, 0, 2}) : x; };
    const auto not_finite = [](const GpuArray& x) { return logical_not(isfinite(sum(stop_gradient(x), -1, true))); };
    const GpuArray of_query = not_finite(inputs[0]), of_key = not_finite(inputs[1]) + not_finite(inputs[2]);
    GpuArray cleared = of_key;
    queries_ = of_query;
    if (const auto& mask = masks.key_padding_mask) {
      if (const Shape rows = swapped(of_key).shape(), expected = rows.part(0, rows.ndim() - 1);
          mask->shape() != expected) {
        fail<ShapeError>("{}: key_padding_mask has shape {}, but must be {}", multihead_name, mask->shape(), expected);
      }
      const GpuArray hides =
          mask->dtype() == DType::boolean ? *mask : *mask == -std::numeric_limits<double>::infinity();
      const GpuArray is_padding = swapped(unsqueeze(hides.to(of_key.device()), -1));
      cleared = of_key + is_padding;
      if (is_self) queries_ = of_query * logical_not(is_padding);
    }
    inputs = {where(of_query, 0, inputs[0]), where(cleared, 0, inputs[1]), where(cleared, 0, inputs[2])};
    const auto as_column = [&](const GpuArray& x) { return reshape(x, {batched ? x.size(0) : 1, 1, x.size(-2), 1}); };
    queries_ = as_column(swapped(queries_));
    keys_ = as_column(swapped(of_key));
  }

  // NaN or 0 for each row of the weights, (batch, heads, queries, 1).
  GpuArray rows_of(const GpuArray& weights) const {
    const GpuArray sees = matmul(stop_gradient(weights), keys_) > 0;
    return where(sees + queries_, std::nan(""), zeros({}, weights.dtype(), weights.device()));
  }

 private:
  GpuArray queries_, keys_;
};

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
  return (*this)(x, x, x, masks);
}

GpuArray MultiheadAttention::operator()(const GpuArray& query, const GpuArray& key, const GpuArray& value,
                                        const AttentionMasks& masks) const {
  return run({query, key, value}, masks, false).output;
}

// From query, key and value as they were given, to each as (batch, heads, length, a head's width).
Arrays MultiheadAttention::project(const Arrays& inputs) const {
  const std::vector<Index> thirds(3, width_);
  const Arrays weights =
      in_weights_.size() == 1 ? split(in_weights_[0], thirds) : Arrays(in_weights_.begin(), in_weights_.end());
  const Arrays biases = in_bias_ ? split(*in_bias_, thirds) : Arrays();
  Arrays projected;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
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
  return run({query, key, value}, masks, true);
}

MultiheadAttended MultiheadAttention::run(Arrays inputs, const AttentionMasks& masks, bool needs_weights) const {
  check_inputs(inputs, width_, options_);
  for (const GpuArray& input : inputs) raw::check_same_device(multihead_name, input, in_weights_[0]);
  const Shape shape = inputs[0].shape();
  std::optional<NonFiniteRows> non_finite;
  if (masks.key_padding_mask || masks.attn_mask || masks.causal)
    non_finite.emplace(inputs, masks, options_.batch_first);
  const Arrays heads = project(inputs);
  const double scale = 1 / std::sqrt(static_cast<double>(heads[0].size(-1)));
  GpuArray scores = matmul(heads[0] * scale, transpose(heads[1], {0, 1, 3, 2}));
  const GpuArray probabilities = softmax(with_masks(std::move(scores), masks));
  GpuArray weights = dropout(probabilities, options_.dropout, training()), mixed = matmul(weights, heads[2]);
  const auto in_order = [&](const GpuArray& x) {
    return transpose(x, options_.batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3});
  };
  GpuArray output = (*out_proj_)(reshape(in_order(mixed), shape));
  if (non_finite) {
    const GpuArray rows = non_finite->rows_of(probabilities);
    output = std::move(output) + reshape(sum(in_order(rows), 2), shape.with(-1, 1));
    if (needs_weights) weights = weights + rows;
  }
  return {output, shape.ndim() == 3 ? weights : squeeze(weights, 0)};
}

}  // namespace weft::nn
