#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// While training, multiplies each element of a float array by 0 with probability `p`, and else by 1 / (1 - p).
GpuArray dropout(const GpuArray& x, double p, bool training = true);
template <class T, detail::IfBool<T> = 0>
GpuArray dropout(const GpuArray&, T p, bool = true) = delete;

}  // namespace weft
#pragma GCC visibility pop
