// Windows that slide over images, which convolution and pooling share. A 1-d layer's image has a height of 1.
#pragma once

#include "kernels/layers/convolution.hpp"
#include "weft/array/gpu_array.hpp"
#include "weft/nn/layers/size2d.hpp"

namespace weft::nn {

struct WindowSettings {
  const char* layer;
  int dimensions;
  Size2d kernel, stride, padding, dilation;
  bool ceil_mode = false;
};

// ValueError unless each is in its range, within which no position overflows.
void check_settings(const WindowSettings& settings);

// A layer's input, checked, and seen as (batch, channels, height, width).
struct Images {
  Images(const WindowSettings& settings, const GpuArray& x);
  // Gives the layer's result, which has these channels, the axes that its input had.
  GpuArray as_output(const GpuArray& y, Index channels) const;

  GpuArray array;
  kernels::Window window = {};

 private:
  Shape given_;
  int dimensions_;
};

}  // namespace weft::nn
