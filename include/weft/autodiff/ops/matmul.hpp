#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// The matrix product, by NumPy's rules: leading axes are a batch and broadcast, and a vector is a row on the left and
/// a column on the right.
GpuArray matmul(const GpuArray& a, const GpuArray& b);

}  // namespace weft
#pragma GCC visibility pop
