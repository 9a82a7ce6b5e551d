// The choice among Highway's builds of a function. Highway's own dispatch would link its library, which spends 7 ms of
// every program's start in timing the processor's clock.
#pragma once

#include <type_traits>

namespace weft::kernels::cpu {

enum class InstructionSet { baseline, avx2, avx512 };

// The widest that the processor has and WEFT_CPU_ISA allows.
InstructionSet widest_instruction_set();

// Null stands for a set that was not built.
template <class Function>
Function* widest_of(Function* baseline, std::type_identity_t<Function>* avx2, std::type_identity_t<Function>* avx512) {
  const InstructionSet widest = widest_instruction_set();
  if (widest >= InstructionSet::avx512 && avx512 != nullptr) return avx512;
  return widest >= InstructionSet::avx2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace weft::kernels::cpu

#define WEFT_WIDEST(function) \
  widest_of(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))
