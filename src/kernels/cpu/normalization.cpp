#include "kernels/normalization.hpp"

#include "kernels/cpu/backend.hpp"

namespace weft::kernels::cpu {

const NormalizationKernels* make_normalization() { return new NormalizationKernels; }

}  // namespace weft::kernels::cpu
