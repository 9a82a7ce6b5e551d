#include "kernels/sparse.hpp"

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {

const SparseKernels& make_sparse(Context& /*context*/, const ReductionKernels& /*reductions*/) {
  return *new SparseKernels;
}

}  // namespace weft::kernels::cuda
