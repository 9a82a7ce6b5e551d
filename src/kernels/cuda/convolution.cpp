#include "kernels/convolution.hpp"

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {

const ConvolutionKernels& make_convolution(Context& /*context*/) { return *new ConvolutionKernels; }

}  // namespace weft::kernels::cuda
