#include "kernels/dynamic_attention.hpp"

#include "kernels/cpu/backend.hpp"

namespace weft::kernels::cpu {

const DynamicAttentionKernels* make_dynamic_attention() { return new DynamicAttentionKernels; }

}  // namespace weft::kernels::cpu
