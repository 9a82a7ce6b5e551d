#pragma once

#include <optional>

#include "weft/nn/module.hpp"
#include "weft/nn/size2d.hpp"

namespace weft::nn {

template <class Size>
struct ConvOptions {
  Size stride = 1;
  /// Zeros before and after each spatial axis.
  Size padding = 0;
  Size dilation = 1;
  /// Cuts the input and output channels into this many groups, each with a convolution of its own.
  Index groups = 1;
  bool bias = true;
};
using Conv1dOptions = ConvOptions<Index>;
using Conv2dOptions = ConvOptions<Size2d>;

/// Cross-correlates (batch, in, length) or (in, length). Parameters: weight (out, in / groups, kernel), bias (out).
class Conv1d : public Module {
 public:
  Conv1d(Index in, Index out, Index kernel, const Conv1dOptions& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Conv2dOptions options_;
  Parameter weight_;
  std::optional<Parameter> bias_;
};

/// The same for (batch, in, height, width) or (in, height, width). The weight is (out, in / groups, height, width).
class Conv2d : public Module {
 public:
  Conv2d(Index in, Index out, Size2d kernel, const Conv2dOptions& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Conv2dOptions options_;
  Parameter weight_;
  std::optional<Parameter> bias_;
};

}  // namespace weft::nn
