#pragma once

#include "array/raw.hpp"
#include "weft/autodiff/subscripts.hpp"

namespace weft {

// x[subscripts]. `op` names the caller in errors.
GpuArray subscripted(const char* op, const GpuArray& x, const Subscripts& subscripts);

}  // namespace weft
