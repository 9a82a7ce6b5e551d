#include "kernels/convolution.hpp"

#include "kernels/cpu/backend.hpp"

namespace weft::kernels::cpu {

const ConvolutionKernels* make_convolution() { return new ConvolutionKernels; }

}  // namespace weft::kernels::cpu
