#include "weft/nn/training/losses.hpp"

#include <algorithm>
#include <cmath>

#include "array/index_plan.hpp"
#include "array/raw.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/indexing/positions.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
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

// What has a weight of 0 must not count, but 0 times an infinity or a NaN is NaN. So those become 0.
GpuArray without_weightless(const GpuArray& x, const GpuArray& weight) {
  return where((weight == 0) * logical_not(isfinite(x)), 0, x);
}

GpuArray label_column(const GpuArray& scores, const GpuArray& labels) {
  return reshape(as_int64(labels, scores.device()), scores.shape().with(-1, 1));
}

// The softmax would carry the NaNs of a sample that does not count into its gradient.
GpuArray without_ignored(GpuArray logits, const GpuArray& labels, const CrossEntropyOptions& options) {
  if (options.ignore_index) logits = where(label_column(logits, labels) == *options.ignore_index, 0, logits);
  if (!options.weight || options.label_smoothing > 0) return logits;
  const GpuArray is_label = label_column(logits, labels) == arange(logits.size(-1), DType::int64, logits.device());
  return without_weightless(logits, sum(is_label * (*options.weight != 0), -1, true));
}

// A mask costs no more than the softmax does, and unlike a gather it needs no sort in the backward pass. It also keeps
// the infinities and NaNs of other classes and of ignored samples out of the value and the gradient.
GpuArray negative_log_likelihood(const GpuArray& log_probabilities, const GpuArray& labels,
                                 const CrossEntropyOptions& options) {
  const Device device = log_probabilities.device();
  const Index classes = log_probabilities.size(-1);
  const GpuArray column = label_column(log_probabilities, labels);
  GpuArray is_label = column == arange(classes, DType::int64, device);
  std::optional<GpuArray> is_kept, weight;
  if (options.ignore_index) {
    is_kept = column != *options.ignore_index;
    if (*options.ignore_index >= 0 && *options.ignore_index < classes) is_label *= *is_kept;
  }
  if (options.weight) weight = options.weight->to(log_probabilities.dtype());

  const GpuArray weighted = weight ? without_weightless(log_probabilities, *weight) * *weight : log_probabilities;
  GpuArray terms = where(is_label, weighted, 0);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    terms *= 1 - smoothing;
    terms += (is_kept ? where(*is_kept, weighted, 0) : weighted) * (smoothing / static_cast<double>(classes));
  }
  // Subtracting gives an ignored sample 0 where negating would give -0.
  if (options.reduction == Reduction::none) return 0 - sum(terms, -1);
  if (options.reduction == Reduction::sum) return 0 - sum(terms);
  // A sum of float32 losses can overflow where their mean fits.
  const ReducedAxes all("mean", terms.shape(), all_axes(terms.ndim()));
  if (!weight && !is_kept)
    return add_up(terms, all, false, {.divisor = -static_cast<double>(labels.size())}, terms.dtype());
  const GpuArray count = weight ? sum(where(is_label, *weight, 0)) : sum(*is_kept);
  return converted(add_up(terms, all, false, {.divisor = -1}, DType::float64) / count, terms.dtype());
}

// The float dtype in which the two are compared.
DType check_pair(const char* op, const GpuArray& prediction, const GpuArray& target) {
  raw::check_same_device(op, prediction, target);
  if (prediction.shape() != target.shape()) {
    fail<ShapeError>("{}: the prediction has shape {}, but the target has shape {}", op, prediction.shape(),
                     target.shape());
  }
  return floating(promote_types(prediction.dtype(), target.dtype()));
}

GpuArray difference(const char* op, const GpuArray& prediction, const GpuArray& target) {
  const DType dtype = check_pair(op, prediction, target);
  const DType working = working_dtype(working_dtype(dtype, prediction.dtype()), target.dtype());
  return converted(prediction.to(working) - target.to(working), dtype);
}

void check_weight(const char* op, const char* name, const std::optional<GpuArray>& weight, const GpuArray& logits) {
  if (!weight) return;
  raw::check_same_device(op, logits, *weight);
  if (broadcast_shapes(op, logits.shape(), weight->shape()) != logits.shape()) {
    fail<ShapeError>("{}: {} has shape {}, which does not broadcast to the logits' shape {}", op, name, weight->shape(),
                     logits.shape());
  }
}

// Looking at the values would make a GPU wait, so there a target out of range becomes NaN.
GpuArray checked_probabilities(const char* op, const GpuArray& target) {
  const GpuArray is_outside = (target < 0) + (target > 1);
  if (target.device().is_gpu()) return where(is_outside, std::nan(""), target);
  if (sum(raw::all_slices(is_outside)).item<Index>() > 0) {
    const auto position = argmax(raw::all_slices(is_outside)).item<Index>();
    fail<ValueError>("{}: target {} at position {} must be from 0 to 1", op,
                     flatten(raw::detached(raw::all_slices(target)))[position].item<double>(),
                     position % target.size());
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
  return negative_log_likelihood(log_softmax(without_ignored(logits, labels, options)), labels, options);
}

GpuArray nll_loss(const GpuArray& log_probabilities, const GpuArray& labels, const CrossEntropyOptions& options) {
  const OpCall call("nll_loss", Route::composed);
  check_classification(call.op(), log_probabilities, labels, options);
  return negative_log_likelihood(log_probabilities.to(floating(log_probabilities.dtype())), labels, options);
}

GpuArray binary_cross_entropy_with_logits(const GpuArray& logits, const GpuArray& target,
                                          const BinaryCrossEntropyOptions& options) {
  const OpCall call("binary_cross_entropy_with_logits", Route::composed);
  const DType dtype = check_pair(call.op(), logits, target);
  check_weight(call.op(), "weight", options.weight, logits);
  check_weight(call.op(), "pos_weight", options.pos_weight, logits);
  GpuArray x = logits.to(dtype), y = target.to(dtype);
  if (const auto& weight = options.weight) {
    x = without_weightless(x, *weight);
    y = where((*weight == 0) * logical_not((y >= 0) * (y <= 1)), 0, y);  // such as -1 or NaN for a missing label
  }
  y = checked_probabilities(call.op(), y);
  // An infinite logit on its target's side has no loss, like a large one, but would meet a factor of 0.
  x = where(isinf(x) * ((x > 0) == y), sign(stop_gradient(x)) * 1000, x);
  // Neither part is negative, so nothing cancels, and the small loss of a confident answer keeps its digits.
  GpuArray losses = y * softplus(-x);
  if (const auto& weight = options.pos_weight) losses = without_weightless(losses, *weight) * weight->to(dtype);
  losses += (1 - y) * softplus(x);
  if (options.weight) losses *= options.weight->to(dtype);
  return reduced(losses, options.reduction);
}

GpuArray mse_loss(const GpuArray& prediction, const GpuArray& target, const LossOptions& options) {
  const OpCall call("mse_loss", Route::composed);
  const GpuArray error = difference(call.op(), prediction, target);
  if (options.reduction == Reduction::none) return square(error);
  const double divisor = options.reduction == Reduction::mean ? static_cast<double>(error.size()) : 1;
  return add_up(error, {call.op(), error.shape(), all_axes(error.ndim())}, false, {Summation::Of::squares, divisor},
                error.dtype());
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
