// Functional updates: each returns `x` with some elements replaced, and leaves `x` as it is.
// The values broadcast to the place that they fill, and are converted as by to(x.dtype()); floats do not go into
// integers.
// Where an index names an element twice, the last value wins.
#pragma once

#include "weft/autodiff/subscripts.hpp"
#include "weft/base/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// NumPy's x[subscripts] = values.
[[nodiscard]] GpuArray put(const GpuArray& x, const Subscripts& subscripts, const GpuArray& values);
[[nodiscard]] GpuArray put(const GpuArray& x, const Subscripts& subscripts, Scalar value);
/// Replaces a range of one axis.
[[nodiscard]] GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, const GpuArray& values);
[[nodiscard]] GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, Scalar value);
/// Replaces what take_along_axis(x, index, axis) reads.
[[nodiscard]] GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, const GpuArray& values, Axis axis);
[[nodiscard]] GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, Scalar value, Axis axis);
/// Replaces what gather_nd(x, index) reads. To reduce into zeros instead, see the scatter_nd that takes a shape.
[[nodiscard]] GpuArray scatter_nd(const GpuArray& x, const GpuArray& index, const GpuArray& values);

}  // namespace weft
#pragma GCC visibility pop
