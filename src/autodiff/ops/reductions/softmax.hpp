// softmax for ops that are made of it.
#pragma once

#include "kernels/reductions.hpp"
#include "weft/array/gpu_array.hpp"

namespace weft {

// Along the last axis. It reuses the storage of `x` if nothing else holds that.
GpuArray softmax_in_place(GpuArray x);

// The kernel for a first derivative, from the result `y`, which is not empty, and its gradient. Nothing is recorded.
GpuArray softmax_backward(kernels::Softmax form, const GpuArray& y, GpuArray g, int axis);

}  // namespace weft
