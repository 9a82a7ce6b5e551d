// Sums of floats whose results overflow or vanish only if the exact ones do. All are differentiable.
#pragma once

#include "autodiff/ops/axes.hpp"
#include "kernels/reductions.hpp"

namespace weft {

using kernels::Summation;

// The summation of a float array over some axes, as a float `dtype`.
GpuArray add_up(const GpuArray& x, const ReducedAxes& over, bool keepdims, Summation summation, DType dtype);

// A norm `y` as it is. Where it is 0 it has no second derivative, so that is made NaN rather than left a silent 0.
GpuArray with_kink_at_zero(const GpuArray& y);

// A float array's statistics over some axes, which they keep.
struct Moments {
  GpuArray mean, variance;  // the variance is float64
  GpuArray normalized;      // (x - mean) / sqrt(variance + eps)
};
Moments moments_of(const GpuArray& x, const Axes& axes, double eps);

}  // namespace weft
