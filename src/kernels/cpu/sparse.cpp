#include "kernels/sparse.hpp"

#include "kernels/cpu/backend.hpp"

namespace weft::kernels::cpu {

const SparseKernels* make_sparse() { return new SparseKernels; }

}  // namespace weft::kernels::cpu
