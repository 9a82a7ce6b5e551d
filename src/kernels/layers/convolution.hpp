// Windows that slide over dense images, and convolution. Every dtype is float32 or float64, but a
// convolution may also accept a half.
#pragma once

#include <array>
#include <compare>
#include <limits>

#include "kernels/reductions.hpp"
#include "weft/base/shape.hpp"

namespace weft::kernels {

// Along one axis, a window of `kernel` taps takes `output` positions over `input` elements.
struct Slide {
  Index input, output, kernel, stride, padding, dilation;

  // It may lie beyond either end.
  WEFT_HOST_DEVICE Index input_at(Index position, Index tap) const {
    return position * stride + tap * dilation - padding;
  }
  // The taps of a position read every `dilation`th element from first_within up to end_within.
  WEFT_HOST_DEVICE Index first_within(Index position) const {
    const Index start = input_at(position, 0);
    return start >= 0 ? start : dilation == 1 ? 0 : dilation - 1 + (start + 1) % dilation;
  }
  WEFT_HOST_DEVICE Index end_within(Index position) const {
    const Index end = input_at(position, kernel - 1) + 1;
    return end < input ? end : input;
  }
  auto operator<=>(const Slide&) const = default;
};

struct Window {
  Slide rows, columns;

  WEFT_HOST_DEVICE Index pixels() const { return rows.input * columns.input; }
  WEFT_HOST_DEVICE Index positions() const { return rows.output * columns.output; }
  WEFT_HOST_DEVICE Index taps() const { return rows.kernel * columns.kernel; }
  // Calls visit(pixel) for each tap of a position that is within the image.
  template <class Visit>
  WEFT_HOST_DEVICE void for_each_pixel(Index row, Index column, const Visit& visit) const {
    const Index first = columns.first_within(column), end = columns.end_within(column), last_row = rows.end_within(row);
    for (Index y = rows.first_within(row); y < last_row; y += rows.dilation) {
      for (Index x = first; x < end; x += columns.dilation) visit(y * columns.input + x);
    }
  }
  auto operator<=>(const Window&) const = default;
};

// Padding counts as 0.
template <class T>
WEFT_HOST_DEVICE T window_mean(const Window& window, const T* image, Index row, Index column) {
  SumOf<T> total = 0;
  window.for_each_pixel(row, column, [&](Index pixel) { total = total + image[pixel]; });
  return static_cast<T>(total / static_cast<double>(window.taps()));
}

// `winner` gets the pixel of the first NaN, or else of the first max, or -1 if all the taps read padding.
template <class T>
WEFT_HOST_DEVICE T window_max(const Window& window, const T* image, Index row, Index column, Index& winner) {
  T best = -std::numeric_limits<T>::infinity();
  Index at = -1;
  window.for_each_pixel(row, column, [&](Index pixel) {
    const T value = image[pixel];
    if (at < 0 || (std::isnan(value) && !std::isnan(best))) {
      best = value;
      at = pixel;
    }
    at += (pixel - at) * (value > best);  // a branch would be mispredicted
    best = value > best ? value : best;
  });
  winner = at;
  return best;
}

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

  // From (planes, pixels) to (planes, positions): each window_mean, or each window_max and, unless `winners` is null,
  // its winner.
  virtual void pool(DType dtype, const Window& window, bool takes_max, Index planes, const void* images, void* out,
                    Index* winners) const = 0;
  // Null `winners` stand for a mean.
  virtual void pool_backward(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners,
                             void* d_images) const = 0;

  // Whether `convolve` can compute each of its tensors.
  virtual bool accepts(DType dtype, const Convolution& convolution) const = 0;
  // `first` and `second` are others_than(wanted).
  virtual void convolve(DType dtype, const Convolution& convolution, Tensor wanted, const void* first,
                        const void* second, void* result) const = 0;
};

}  // namespace weft::kernels
