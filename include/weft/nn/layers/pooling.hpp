// Pooling over windows of the last axis or the last two, of (batch, channels, ...) or (channels, ...).
#pragma once

#include "weft/nn/layers/size2d.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// How the window of a max pool moves, as in PyTorch.
template <class Size>
struct MaxPoolOptions {
  /// 0 stands for the kernel's size.
  Size stride = 0;
  /// At most half the kernel's size.
  Size padding = 0;
  /// The step between the elements of one window.
  Size dilation = 1;
  /// Whether a last window may reach beyond the padding.
  bool ceil_mode = false;
};
/// MaxPool1dOptions has one number for each size, and MaxPool2dOptions one or {height, width}.
using MaxPool1dOptions = MaxPoolOptions<Index>;
using MaxPool2dOptions = MaxPoolOptions<Size2d>;

/// How the window of an average pool moves, as in PyTorch.
template <class Size>
struct AvgPoolOptions {
  /// stride, padding and ceil_mode are as in MaxPoolOptions.
  Size stride = 0;
  Size padding = 0;
  bool ceil_mode = false;
  /// Whether the padding counts, as zeros.
  bool count_include_pad = true;
};
/// AvgPool1dOptions has one number for each size, and AvgPool2dOptions one or {height, width}.
using AvgPool1dOptions = AvgPoolOptions<Index>;
using AvgPool2dOptions = AvgPoolOptions<Size2d>;

/// The largest element of each window. NaN wins, and of equal elements the first gets the gradient.
class MaxPool1d : public Module {
 public:
  /// `kernel` is the window's length. By default the windows do not overlap.
  explicit MaxPool1d(Index kernel, const MaxPool1dOptions& options = {});
  /// From (batch, channels, length) or (channels, length), to as many elements as there are windows.
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  MaxPool2dOptions options_;
};

/// The same in two dimensions.
class MaxPool2d : public Module {
 public:
  /// `kernel` is the window's size. By default the windows do not overlap.
  explicit MaxPool2d(Size2d kernel, const MaxPool2dOptions& options = {});
  /// {1, 1} would be a stride and a padding here, but is a stride in PyTorch. Write {.stride = {1, 1}}.
  MaxPool2d(Size2d, weft::detail::TwoNumbers) = delete;
  /// From (batch, channels, height, width) or (channels, height, width), to an element for each window.
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  MaxPool2dOptions options_;
};

/// The mean of each window.
class AvgPool1d : public Module {
 public:
  /// `kernel` is the window's length. By default the windows do not overlap.
  explicit AvgPool1d(Index kernel, const AvgPool1dOptions& options = {});
  /// With the shapes of MaxPool1d.
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  AvgPool2dOptions options_;
};

/// The same in two dimensions.
class AvgPool2d : public Module {
 public:
  /// `kernel` is the window's size. By default the windows do not overlap.
  explicit AvgPool2d(Size2d kernel, const AvgPool2dOptions& options = {});
  /// {1, 1} would be a stride and a padding here, but is a stride in PyTorch. Write {.stride = {1, 1}}.
  AvgPool2d(Size2d, weft::detail::TwoNumbers) = delete;
  /// With the shapes of MaxPool2d.
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  AvgPool2dOptions options_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
