// Making arrays from values on the host.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <vector>

#include "weft/array/gpu_array.hpp"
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

}  // namespace weft
#pragma GCC visibility pop
