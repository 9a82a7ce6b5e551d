// Random arrays. Their numbers do not depend on the device or on the thread count (those of randn only in their
// rounding).
#pragma once

#include "weft/array/gpu_array.hpp"
#include "weft/array/seed.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Uniform in [0, 1).
GpuArray rand(const Shape& shape, DType dtype = DType::float32, Device device = default_device());
/// Standard normal.
GpuArray randn(const Shape& shape, DType dtype = DType::float32, Device device = default_device());
/// int64, uniform from `low` up to, but without, `high`.
GpuArray randint(Index low, Index high, const Shape& shape, Device device = default_device());
/// 0, 1, ..., count - 1 in random order, as int64.
GpuArray randperm(Index count, Device device = default_device());

}  // namespace weft
#pragma GCC visibility pop
