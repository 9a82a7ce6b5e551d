// Linear algebra with a thread for each matrix, column of a right side, line or result.
#pragma once

#include "kernels/cuda/context.hpp"
#include "kernels/linalg/linalg.hpp"

namespace weft::kernels::cuda {

void factor_by_threads(const Context& context, DType dtype, const Factorization& job);
void substitute_by_threads(const Context& context, DType dtype, const Substitution& job);
void find_lost_pivots_by_threads(const Context& context, DType dtype, Index batch, Index size, const void* factors,
                                 std::uint8_t* lost);
void reflect_by_threads(const Context& context, DType dtype, const Reflection& job);
void follow_by_threads(const Context& context, DType dtype, const Chain& job);
void measure_by_threads(const Context& context, DType dtype, const Distances& job);

}  // namespace weft::kernels::cuda
