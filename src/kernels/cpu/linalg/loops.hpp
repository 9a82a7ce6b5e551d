// Those of LinalgKernels that run in SIMD loops of Weft's own.
#pragma once

#include "kernels/linalg/linalg.hpp"

namespace weft::kernels::cpu {

void follow_in_packs(DType dtype, const Chain& job);
void substitute_in_packs(DType dtype, const Substitution& job);  // of a triangle
void measure_in_packs(DType dtype, const Distances& job);

}  // namespace weft::kernels::cpu
