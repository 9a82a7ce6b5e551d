// ConvolutionKernels::unfold and fold.
#pragma once

#include "kernels/convolution.hpp"
#include "kernels/cuda/context.hpp"

namespace weft::kernels::cuda {

void unfold_windows(const Context& context, DType dtype, const Window& window, Index planes, double fill,
                    const void* images, void* patches);
void fold_windows(const Context& context, DType dtype, const Window& window, Index planes, const void* patches,
                  void* images);

}  // namespace weft::kernels::cuda
