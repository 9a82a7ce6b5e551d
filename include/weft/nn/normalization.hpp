#pragma once

#include <optional>

#include "weft/nn/module.hpp"

namespace weft::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  /// Without it there is neither a weight nor a bias.
  bool affine = true;
  bool bias = true;
};

/// Gives the last axes, which have the given shape, a mean of 0 and a variance of 1, then scales and shifts them.
/// Parameters, of that shape: weight, bias.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Shape& shape, const LayerNormOptions& options = {});
  explicit LayerNorm(Index width, const LayerNormOptions& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Shape shape_;
  double eps_;
  std::optional<Parameter> weight_, bias_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// A batch's share in the running statistics. Without one, all batches count alike.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Without them, evaluation too uses each batch's own statistics.
  bool track_running_stats = true;
};

/// Normalises each channel of (batch, channels, ...): in training by the batch's statistics, and in evaluation by the
/// running ones. It is PyTorch's BatchNorm1d and BatchNorm2d. A call in training mode changes the buffers, so only one
/// thread may make it at a time.
/// Parameters: weight, bias. Buffers: running_mean, running_var, num_batches_tracked.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(Index channels, const BatchNormOptions& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  struct Running {
    Buffer mean, variance, batches;
  };
  void update_running(const GpuArray& mean, const GpuArray& variance, Index count) const;

  Index channels_;
  BatchNormOptions options_;
  std::optional<Parameter> weight_, bias_;
  std::optional<Running> running_;
};

}  // namespace weft::nn
