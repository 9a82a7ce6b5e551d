// Boolean arrays, and choosing by them.
#pragma once

#include "weft/array/gpu_array.hpp"
#include "weft/base/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// isnan, isinf and isfinite give a boolean for each element. Booleans and integers are always finite.
GpuArray isnan(const GpuArray& x);
GpuArray isinf(const GpuArray& x);
GpuArray isfinite(const GpuArray& x);

/// logical_not, logical_and, logical_or and logical_xor give booleans. Operands of any dtype broadcast, and whatever is
/// not zero is true.
GpuArray logical_not(const GpuArray& x);
GpuArray logical_and(const GpuArray& a, const GpuArray& b);
GpuArray logical_or(const GpuArray& a, const GpuArray& b);
GpuArray logical_xor(const GpuArray& a, const GpuArray& b);

/// `x` held between two bounds. At a bound the gradient goes to `x`, and NaN stays NaN.
/// Scalar bounds in the wrong order are a ValueError; where array bounds are, `high` wins.
GpuArray clamp(const GpuArray& x, Scalar low, Scalar high);
GpuArray clamp(const GpuArray& x, const GpuArray& low, const GpuArray& high);

}  // namespace weft
#pragma GCC visibility pop
