#include "kernels/recurrent.hpp"

#include "kernels/cpu/backend.hpp"

namespace weft::kernels::cpu {

const RecurrentKernels* make_recurrent() { return new RecurrentKernels; }

}  // namespace weft::kernels::cpu
