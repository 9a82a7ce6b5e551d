// Convolution, and the windows that it shares with pooling. The arguments have been checked.
#pragma once

#include "kernels/layers/convolution.hpp"
#include "weft/array/gpu_array.hpp"

namespace weft {

// From (batch, channels, height, width) to (batch, channels, taps, positions). Beyond the image it reads `fill`.
GpuArray unfold(const GpuArray& images, const kernels::Window& window, double fill);

// To (batch, channels, positions): each window's max, or its mean, in which padding counts as 0.
GpuArray pool_windows(const GpuArray& images, const kernels::Window& window, bool takes_max);

// One of a convolution's tensors from the other two, in the order of kernels::others_than.
GpuArray convolve(const kernels::Convolution& convolution, kernels::Tensor wanted, const GpuArray& first,
                  const GpuArray& second);

}  // namespace weft
