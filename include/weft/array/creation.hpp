// Making arrays.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <vector>

#include "weft/array/gpu_array.hpp"
#include "weft/base/scalar.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

GpuArray from_host(const void* elements, Index count, DType dtype, const Shape& shape, Device device);

// From any range of arithmetic values.
template <class Range>
GpuArray from_range(const Range& values, const Shape& shape, Device device) {
  using T = typename Range::value_type;
  const auto count = static_cast<Index>(values.size());
  if constexpr (std::is_same_v<Range, std::vector<Element<T>>>) {
    return from_host(values.data(), count, dtype_of<T>(), shape, device);
  } else {
    std::vector<Element<T>> elements(values.size());
    auto element = elements.begin();
    for (const T value : values) *element++ = widen<Element<T>>(value);
    return from_host(elements.data(), count, dtype_of<T>(), shape, device);
  }
}

}  // namespace detail

/// A copy of `values`, in row-major order. The dtype follows T.
template <class T>
GpuArray array(std::initializer_list<T> values, const Shape& shape, Device device = default_device()) {
  return detail::from_range(values, shape, device);
}
template <class T>
GpuArray array(std::initializer_list<T> values, Device device = default_device()) {
  return detail::from_range(values, {values.size()}, device);
}
template <class T>
GpuArray array(const std::vector<T>& values, const Shape& shape, Device device = default_device()) {
  return detail::from_range(values, shape, device);
}
template <class T>
GpuArray array(const std::vector<T>& values, Device device = default_device()) {
  return detail::from_range(values, {values.size()}, device);
}

/// zeros and ones: every element is 0, or 1. ShapeError for a negative extent.
GpuArray zeros(const Shape& shape, DType dtype = DType::float32, Device device = default_device());
GpuArray ones(const Shape& shape, DType dtype = DType::float32, Device device = default_device());
/// Every element is `value`. ValueError if `value` lies outside an integer dtype's range.
GpuArray full(const Shape& shape, Scalar value, DType dtype = DType::float32, Device device = default_device());
/// zeros_like and ones_like take the shape, dtype and device of `model`, and are constants.
GpuArray zeros_like(const GpuArray& model);
GpuArray ones_like(const GpuArray& model);
/// 0, 1, ..., count - 1.
GpuArray arange(Index count, DType dtype = DType::int64, Device device = default_device());
/// `count` evenly spaced values, from `first` to `last` inclusive. The dtype is float32 or float64.
GpuArray linspace(double first, double last, Index count, DType dtype = DType::float32,
                  Device device = default_device());
/// The identity matrix.
GpuArray eye(Index size, DType dtype = DType::float32, Device device = default_device());

}  // namespace weft
#pragma GCC visibility pop
