#include "kernels/normalization.hpp"

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {

const NormalizationKernels& make_normalization(Context& /*context*/, const ReductionKernels& /*reductions*/) {
  return *new NormalizationKernels;
}

}  // namespace weft::kernels::cuda
