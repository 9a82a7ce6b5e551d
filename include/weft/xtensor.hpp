// Copies and views between arrays and xtensor's, 0.24 and newer. Opt-in: the program that includes this finds xtensor
// itself.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xstrided_view.hpp>
#endif

#include <algorithm>
#include <type_traits>
#include <vector>

#include "weft/array/buffers.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {

/// The values of any xtensor expression: a container of either layout, a view, or a lazy result.
/// The dtype follows the element type, as for `array`.
template <class E>
GpuArray from_xtensor(const xt::xexpression<E>& expression, Device device = default_device()) {
  using T = std::remove_cv_t<typename E::value_type>;
  const E& values = expression.derived_cast();
  Shape shape;
  std::size_t count = 1;
  for (const auto extent : values.shape()) {
    shape.push_back(Extent(extent).value);
    count *= extent;
  }
  std::vector<detail::Element<T>> elements(count);
  if (count > 0) {
    auto value = values.template cbegin<xt::layout_type::row_major>();
    for (auto& element : elements) {
      element = detail::widen<detail::Element<T>, T>(*value);
      ++value;
    }
  }
  return detail::from_host(elements.data(), static_cast<Index>(count), dtype_of<T>(), shape, device);
}

/// The values of `array`, converted to T, on the host.
template <class T>
xt::xarray<T> to_xtensor(const GpuArray& array) {
  const Shape shape = array.shape();
  auto values = xt::xarray<T>::from_shape(std::vector<std::size_t>(shape.begin(), shape.end()));
  const std::vector<T> elements = array.to_vector<T>();
  std::copy(elements.begin(), elements.end(), values.template begin<xt::layout_type::row_major>());
  return values;
}

/// A read-only xtensor expression over the elements of an array of T on the CPU, without a copy. It keeps them alive.
template <class T>
auto xtensor_view(const GpuArray& array) {
  if (array.device().is_gpu()) throw DeviceError("xtensor_view: the array is on a GPU; pass array.to(Device::cpu())");
  if (array.dtype() != detail::exact_dtype<T>()) {
    throw DTypeError(std::string("xtensor_view: the array is ") + dtype_name(array.dtype()) + ", not " +
                     dtype_name(dtype_of<T>()));
  }
  const RawBuffer buffer = buffer_of(array);
  xt::svector<std::size_t> shape(buffer.shape.begin(), buffer.shape.end());
  xt::svector<std::ptrdiff_t> strides(shape.size(), 0);  // xtensor broadcasts an axis of extent 1 by a stride of 0
  std::ptrdiff_t lowest = 0, highest = 0;
  for (std::size_t axis = 0; axis < shape.size() && array.size() > 0; ++axis) {
    if (shape[axis] > 1) strides[axis] = buffer.strides[axis];
    (strides[axis] < 0 ? lowest : highest) += strides[axis] * static_cast<std::ptrdiff_t>(shape[axis] - 1);
  }
  const std::vector<std::size_t> span{array.size() == 0 ? 0 : static_cast<std::size_t>(highest - lowest + 1)};
  auto memory =
      xt::adapt_smart_ptr(static_cast<const T*>(buffer.data) + lowest, span, std::shared_ptr<const void>(buffer.owner));
  return xt::strided_view(std::move(memory), std::move(shape), std::move(strides), static_cast<std::size_t>(-lowest),
                          xt::layout_type::dynamic);
}

}  // namespace weft
