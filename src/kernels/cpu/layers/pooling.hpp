// ConvolutionKernels::pool and pool_backward.
#pragma once

#include "kernels/layers/convolution.hpp"

namespace weft::kernels::cpu {

void pool_planes(DType dtype, const Window& window, bool takes_max, Index planes, const void* images, void* out,
                 Index* winners);
void unpool_planes(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners,
                   void* d_images);

}  // namespace weft::kernels::cpu
