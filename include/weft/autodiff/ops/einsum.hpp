#pragma once

#include <string>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// NumPy's einsum, as in einsum("bij,bjk->bik", {a, b}), with "...", repeated letters and an implicit result.
/// Operands are contracted in pairs by matmul, the pair with the smallest result first, among 64 operands at a time.
GpuArray einsum(const std::string& equation, const Arrays& operands);

}  // namespace weft
#pragma GCC visibility pop
