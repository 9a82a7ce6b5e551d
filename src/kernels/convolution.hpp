// Windows that slide over dense images, and convolution. Every dtype is float32 or float64.
#pragma once

#include <array>
#include <compare>

#include "kernels/dispatch.hpp"
#include "weft/base/shape.hpp"

namespace weft::kernels {

// Along one axis, a window of `kernel` taps takes `output` positions over `input` elements.
struct Slide {
  Index input, output, kernel, stride, padding, dilation;

  // It may lie beyond either end.
  WEFT_HOST_DEVICE Index input_at(Index position, Index tap) const {
    return position * stride + tap * dilation - padding;
  }
  auto operator<=>(const Slide&) const = default;
};

struct Window {
  Slide rows, columns;

  WEFT_HOST_DEVICE Index pixels() const { return rows.input * columns.input; }
  WEFT_HOST_DEVICE Index positions() const { return rows.output * columns.output; }
  WEFT_HOST_DEVICE Index taps() const { return rows.kernel * columns.kernel; }
  auto operator<=>(const Window&) const = default;
};

// The arrays of a convolution. The input and the weight give the output. With the output's gradient in its place, any
// two give the gradient of the third.
enum class Tensor { input, weight, output };

constexpr std::array<Tensor, 2> others_than(Tensor tensor) {
  return {tensor == Tensor::input ? Tensor::weight : Tensor::input,
          tensor == Tensor::output ? Tensor::weight : Tensor::output};
}

// A cross-correlation, from `in` channels to `out`.
struct Convolution {
  // Of every array, in bytes.
  static constexpr int alignment = 16;

  Index batch, in, out, groups;
  Window window;

  Shape shape_of(Tensor tensor) const {
    if (tensor == Tensor::input) return {batch, in, window.rows.input, window.columns.input};
    if (tensor == Tensor::weight) return {out, in / groups, window.rows.kernel, window.columns.kernel};
    return {batch, out, window.rows.output, window.columns.output};
  }
  auto operator<=>(const Convolution&) const = default;
};

class ConvolutionKernels {
 public:
  virtual ~ConvolutionKernels() = default;

  // From (planes, pixels) to (planes, taps, positions). Beyond the image it reads `fill`.
  virtual void unfold(DType dtype, const Window& window, Index planes, double fill, const void* images,
                      void* patches) const = 0;
  // The reverse: each pixel is the sum of the taps that read it.
  virtual void fold(DType dtype, const Window& window, Index planes, const void* patches, void* images) const = 0;

  // Whether `convolve` can compute each of its tensors.
  virtual bool accepts(DType dtype, const Convolution& convolution) const = 0;
  // `first` and `second` are others_than(wanted).
  virtual void convolve(DType dtype, const Convolution& convolution, Tensor wanted, const void* first,
                        const void* second, void* result) const = 0;
};

}  // namespace weft::kernels
