// Losses, with PyTorch's numbers.
#pragma once

#include <optional>

#include "weft/array/gpu_array.hpp"

namespace weft::nn {

/// What becomes of the samples' losses. `none` returns them all. The mean of no samples is NaN.
enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  /// One for each class. The mean then divides by the sum of the samples' weights.
  std::optional<GpuArray> weight = {};
  /// A label, such as -100 for padding, whose samples have no loss and do not count in the mean.
  std::optional<Index> ignore_index = {};
  /// The share of each target that is spread evenly over all the classes.
  double label_smoothing = 0.0;
  Reduction reduction = Reduction::mean;
};

/// -log_softmax(logits) at the labels. `logits` is (..., classes), with the classes last; `labels` is (...), int32 or
/// int64, on any device. A label that is neither a class nor ignored is an IndexError.
GpuArray cross_entropy(const GpuArray& logits, const GpuArray& labels, const CrossEntropyOptions& options = {});
/// The same for values that are log-probabilities already.
GpuArray nll_loss(const GpuArray& log_probabilities, const GpuArray& labels, const CrossEntropyOptions& options = {});

/// Each weight broadcasts to the logits' shape.
struct BinaryCrossEntropyOptions {
  std::optional<GpuArray> weight = {};
  /// Scales the part of the loss that comes from positive targets.
  std::optional<GpuArray> pos_weight = {};
  Reduction reduction = Reduction::mean;
};

/// The cross-entropy of sigmoid(logits) against targets from 0 to 1 of the same shape, without overflow.
GpuArray binary_cross_entropy_with_logits(const GpuArray& logits, const GpuArray& target,
                                          const BinaryCrossEntropyOptions& options = {});

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// The squared difference. Here and below the shapes must be equal: broadcasting is nearly always a mistake.
GpuArray mse_loss(const GpuArray& prediction, const GpuArray& target, const LossOptions& options = {});
/// The absolute difference.
GpuArray l1_loss(const GpuArray& prediction, const GpuArray& target, const LossOptions& options = {});

struct HuberOptions {
  double delta = 1.0;
  Reduction reduction = Reduction::mean;
};

/// Half the squared difference up to `delta`, and linear beyond it.
GpuArray huber_loss(const GpuArray& prediction, const GpuArray& target, const HuberOptions& options = {});

}  // namespace weft::nn
