#include "kernels/recurrent.hpp"

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {

const RecurrentKernels& make_recurrent(Context& /*context*/, const CopyKernels& /*copies*/) {
  return *new RecurrentKernels;
}

}  // namespace weft::kernels::cuda
