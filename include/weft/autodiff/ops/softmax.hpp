#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// exp(x) / sum(exp(x)) along `axis`, without overflow. A row that is all -infinity gives zeros, and one with
/// +infinity NaN.
GpuArray softmax(const GpuArray& x, Axis axis = -1);
/// The logarithm of softmax, without its underflow.
GpuArray log_softmax(const GpuArray& x, Axis axis = -1);

}  // namespace weft
#pragma GCC visibility pop
