// Pooling over windows of the last axis or the last two, of (batch, channels, ...) or (channels, ...).
#pragma once

#include "weft/nn/module.hpp"
#include "weft/nn/size2d.hpp"

namespace weft::nn {

template <class Size>
struct MaxPoolOptions {
  /// 0 stands for the kernel's size.
  Size stride = 0;
  /// At most half the kernel's size.
  Size padding = 0;
  Size dilation = 1;
  /// Whether a last window may reach beyond the padding.
  bool ceil_mode = false;
};

/// As MaxPoolOptions.
template <class Size>
struct AvgPoolOptions {
  Size stride = 0;
  Size padding = 0;
  bool ceil_mode = false;
  /// Whether the padding counts, as zeros.
  bool count_include_pad = true;
};

/// The largest element of each window. NaN wins, and of equal elements the first gets the gradient.
class MaxPool1d : public Module {
 public:
  explicit MaxPool1d(Index kernel, const MaxPoolOptions<Index>& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  MaxPoolOptions<Size2d> options_;
};

/// The same in two dimensions.
class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(Size2d kernel, const MaxPoolOptions<Size2d>& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  MaxPoolOptions<Size2d> options_;
};

/// The mean of each window.
class AvgPool1d : public Module {
 public:
  explicit AvgPool1d(Index kernel, const AvgPoolOptions<Index>& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  AvgPoolOptions<Size2d> options_;
};

/// The same in two dimensions.
class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(Size2d kernel, const AvgPoolOptions<Size2d>& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Size2d kernel_;
  AvgPoolOptions<Size2d> options_;
};

}  // namespace weft::nn
