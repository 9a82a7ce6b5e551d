// ConvolutionKernels::unfold, fold, pool and pool_backward.
#pragma once

#include "kernels/cuda/context.hpp"
#include "kernels/layers/convolution.hpp"

namespace weft::kernels::cuda {

void unfold_windows(const Context& context, DType dtype, const Window& window, Index planes, double fill,
                    const void* images, void* patches);
void fold_windows(const Context& context, DType dtype, const Window& window, Index planes, const void* patches,
                  void* images);
void pool_windows(const Context& context, DType dtype, const Window& window, bool takes_max, Index planes,
                  const void* images, void* out, Index* winners);
void unpool_windows(const Context& context, DType dtype, const Window& window, Index planes, const void* d_out,
                    const Index* winners, void* d_images);

}  // namespace weft::kernels::cuda
