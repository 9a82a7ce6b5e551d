#include "weft/nn/losses.hpp"

#include <algorithm>
#include <cmath>

#include "array/index_plan.hpp"
#include "array/raw.hpp"
#include "autodiff/op_call.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/softmax.hpp"
#include "weft/autodiff/ops/unary.hpp"
#include "weft/autodiff/ops/views.hpp"
#include "weft/autodiff/subscripts.hpp"

namespace weft::nn {
namespace {

void check_classification(const char* op, const GpuArray& scores, const GpuArray& labels,
                          const CrossEntropyOptions& options) {
  if (scores.ndim() == 0 || labels.shape() != scores.shape().part(0, scores.ndim() - 1)) {
    fail<ShapeError>("{}: the scores must be (..., classes) and the labels (...), not {} and {}", op, scores.shape(),
                     labels.shape());
  }
  const Index classes = scores.size(-1);
  if (const double smoothing = options.label_smoothing; !(smoothing >= 0 && smoothing <= 1)) {
    fail<ValueError>("{}: label_smoothing must be from 0 to 1, not {}", op, smoothing);
  }
  if (options.weight) {
    raw::check_same_device(op, scores, *options.weight);
    if (options.weight->shape() != Shape{classes}) {
      fail<ShapeError>("{}: the weight must have one element for each of {} classes, but has shape {}", op, classes,
                       options.weight->shape());
    }
  }
  if (const auto bad = raw::find_bad_index(op, "the labels", labels, classes, options.ignore_index)) {
    fail<IndexError>("{}: label {} at position {} is out of range for {} classes{}", op, bad->value, bad->position,
                     classes, bad->value < 0 ? "; set ignore_index if it marks padding" : "");
  }
}

// A mask costs no more than the softmax does, and unlike a gather it needs no sort in the backward pass. It also keeps
// the infinities and NaNs of other classes and of ignored samples out of the value and the gradient.
GpuArray surprise(const GpuArray& log_probabilities, const GpuArray& labels, const CrossEntropyOptions& options) {
  const Device device = log_probabilities.device();
  const Index classes = log_probabilities.size(-1);
  const GpuArray column = raw::reshape(raw::flat_index(labels, device), log_probabilities.shape().with(-1, 1));
  GpuArray is_label = column == arange(classes, DType::int64, device);
  std::optional<GpuArray> is_kept, weight;
  if (options.ignore_index) {
    is_kept = column != *options.ignore_index;
    if (*options.ignore_index >= 0 && *options.ignore_index < classes) is_label *= *is_kept;
  }
  if (options.weight) weight = options.weight->to(log_probabilities.dtype());

  const GpuArray weighted = weight ? log_probabilities * *weight : log_probabilities;
  GpuArray terms = where(is_label, weighted, 0);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    terms *= 1 - smoothing;
    terms += (is_kept ? where(*is_kept, weighted, 0) : weighted) * (smoothing / static_cast<double>(classes));
  }
  // Subtracting gives an ignored sample 0 where negating would give -0.
  if (options.reduction == Reduction::none) return 0 - sum(terms, -1);
  if (options.reduction == Reduction::sum) return 0 - sum(terms);
  if (weight) return sum(terms) / -sum(where(is_label, *weight, 0));
  return is_kept ? sum(terms) / -sum(*is_kept) : sum(terms) / -labels.size();
}

// The float dtype in which the two are compared.
DType check_pair(const char* op, const GpuArray& prediction, const GpuArray& target) {
  raw::check_same_device(op, prediction, target);
  if (prediction.shape() != target.shape()) {
    fail<ShapeError>("{}: the prediction has shape {}, but the target has shape {}", op, prediction.shape(),
                     target.shape());
  }
  return std::max({prediction.dtype(), target.dtype(), DType::float32});
}

GpuArray difference(const char* op, const GpuArray& prediction, const GpuArray& target) {
  const DType dtype = check_pair(op, prediction, target);
  return prediction.to(dtype) - target.to(dtype);
}

GpuArray scaled_by(const char* op, const char* name, const std::optional<GpuArray>& weight, GpuArray losses) {
  if (!weight) return losses;
  raw::check_same_device(op, losses, *weight);
  if (broadcast_shapes(op, losses.shape(), weight->shape()) != losses.shape()) {
    fail<ShapeError>("{}: {} has shape {}, which does not broadcast to the logits' shape {}", op, name, weight->shape(),
                     losses.shape());
  }
  losses *= weight->to(losses.dtype());
  return losses;
}

// Looking at the values would make a GPU wait, so there a target out of range becomes NaN.
GpuArray checked_probabilities(const char* op, const GpuArray& target) {
  const GpuArray is_outside = (target < 0) + (target > 1);
  if (target.device().is_gpu()) return where(is_outside, std::nan(""), target);
  if (sum(is_outside).item<Index>() > 0) {
    const auto position = argmax(is_outside).item<Index>();
    fail<ValueError>("{}: target {} at position {} must be from 0 to 1", op,
                     flatten(raw::detached(target))[position].item<double>(), position);
  }
  return target;
}

GpuArray reduced(const GpuArray& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : mean(losses);
}

}  // namespace

GpuArray cross_entropy(const GpuArray& logits, const GpuArray& labels, const CrossEntropyOptions& options) {
  const OpCall call("cross_entropy", Route::composed);
  check_classification(call.op(), logits, labels, options);
  return surprise(log_softmax(logits), labels, options);
}

GpuArray nll_loss(const GpuArray& log_probabilities, const GpuArray& labels, const CrossEntropyOptions& options) {
  const OpCall call("nll_loss", Route::composed);
  check_classification(call.op(), log_probabilities, labels, options);
  return surprise(log_probabilities.to(std::max(log_probabilities.dtype(), DType::float32)), labels, options);
}

GpuArray binary_cross_entropy_with_logits(const GpuArray& logits, const GpuArray& target,
                                          const BinaryCrossEntropyOptions& options) {
  const OpCall call("binary_cross_entropy_with_logits", Route::composed);
  const DType dtype = check_pair(call.op(), logits, target);
  const GpuArray y = checked_probabilities(call.op(), target.to(dtype));
  // An infinite logit on its target's side has no loss, like a large one, but would meet a factor of 0.
  const GpuArray x = where(isinf(logits) * ((logits > 0) == y), sign(logits).to(dtype) * 1000, logits.to(dtype));
  // Neither part is negative, so nothing cancels, and the small loss of a confident answer keeps its digits.
  GpuArray losses = scaled_by(call.op(), "pos_weight", options.pos_weight, y * softplus(-x));
  losses += (1 - y) * softplus(x);
  return reduced(scaled_by(call.op(), "weight", options.weight, std::move(losses)), options.reduction);
}

GpuArray mse_loss(const GpuArray& prediction, const GpuArray& target, const LossOptions& options) {
  const OpCall call("mse_loss", Route::composed);
  return reduced(square(difference(call.op(), prediction, target)), options.reduction);
}

GpuArray l1_loss(const GpuArray& prediction, const GpuArray& target, const LossOptions& options) {
  const OpCall call("l1_loss", Route::composed);
  return reduced(abs(difference(call.op(), prediction, target)), options.reduction);
}

GpuArray huber_loss(const GpuArray& prediction, const GpuArray& target, const HuberOptions& options) {
  const OpCall call("huber_loss", Route::composed);
  if (!(options.delta > 0)) fail<ValueError>("huber_loss: delta must be above 0, not {}", options.delta);
  const GpuArray error = difference(call.op(), prediction, target), slope = clamp(error, -options.delta, options.delta);
  return reduced(slope * (error - slope / 2), options.reduction);
}

}  // namespace weft::nn
