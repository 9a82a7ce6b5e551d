// Random arrays. Each thread draws from a stream of its own, and the numbers do not depend on the device or on the
// thread count (those of randn only in their rounding).
#pragma once

#include <cstdint>

#include "weft/array/gpu_array.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Restarts this thread's random stream. Threads that have not drawn yet get streams of their own that follow from it.
void seed(std::uint64_t value);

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
