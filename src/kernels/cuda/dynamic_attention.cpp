#include "kernels/dynamic_attention.hpp"

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {

const DynamicAttentionKernels& make_dynamic_attention(Context& /*context*/, const ReductionKernels& /*reductions*/) {
  return *new DynamicAttentionKernels;
}

}  // namespace weft::kernels::cuda
