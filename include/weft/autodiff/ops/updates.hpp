// Functional updates: each returns `x` with some elements replaced, and leaves `x` as it is.
// `x = put(std::move(x), ...)` reuses storage that nothing else holds, and then costs only what it replaces.
// The values broadcast to the place that they fill, and are converted as by to(x.dtype()); floats do not go into
// integers. Where an index names an element twice, the last value wins.
#pragma once

#include "weft/autodiff/subscripts.hpp"
#include "weft/base/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// NumPy's x[subscripts] = values.
[[nodiscard]] GpuArray put(GpuArray&& x, const Subscripts& subscripts, const GpuArray& values);
[[nodiscard]] GpuArray put(GpuArray&& x, const Subscripts& subscripts, Scalar value);
[[nodiscard]] inline GpuArray put(const GpuArray& x, const Subscripts& subscripts, const GpuArray& values) {
  return put(GpuArray(x), subscripts, values);
}
[[nodiscard]] inline GpuArray put(const GpuArray& x, const Subscripts& subscripts, Scalar value) {
  return put(GpuArray(x), subscripts, value);
}

/// Replaces a range of one axis.
[[nodiscard]] GpuArray put_slice(GpuArray&& x, Axis axis, const Range& range, const GpuArray& values);
[[nodiscard]] GpuArray put_slice(GpuArray&& x, Axis axis, const Range& range, Scalar value);
[[nodiscard]] inline GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, const GpuArray& values) {
  return put_slice(GpuArray(x), axis, range, values);
}
[[nodiscard]] inline GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, Scalar value) {
  return put_slice(GpuArray(x), axis, range, value);
}

/// Replaces what take_along_axis(x, index, axis) reads.
[[nodiscard]] GpuArray put_along_axis(GpuArray&& x, const GpuArray& index, const GpuArray& values, Axis axis);
[[nodiscard]] GpuArray put_along_axis(GpuArray&& x, const GpuArray& index, Scalar value, Axis axis);
[[nodiscard]] inline GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, const GpuArray& values,
                                             Axis axis) {
  return put_along_axis(GpuArray(x), index, values, axis);
}
[[nodiscard]] inline GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, Scalar value, Axis axis) {
  return put_along_axis(GpuArray(x), index, value, axis);
}

/// Replaces what gather_nd(x, index) reads. To reduce into zeros instead, see the scatter_nd that takes a shape.
[[nodiscard]] GpuArray scatter_nd(GpuArray&& x, const GpuArray& index, const GpuArray& values);
[[nodiscard]] inline GpuArray scatter_nd(const GpuArray& x, const GpuArray& index, const GpuArray& values) {
  return scatter_nd(GpuArray(x), index, values);
}

}  // namespace weft
#pragma GCC visibility pop
