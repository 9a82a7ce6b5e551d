#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/fail.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/instruction_set.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

namespace weft::kernels::cpu::HWY_NAMESPACE {

// It is dispatched as the kernels are, so it cannot name a set that they do not use.
const char* set_name() { return HWY_TARGET == HWY_AVX3 ? "AVX-512" : HWY_TARGET == HWY_AVX2 ? "AVX2" : "baseline"; }

}  // namespace weft::kernels::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace weft::kernels::cpu {

namespace {

InstructionSet supported_set() {
#if HWY_ARCH_X86
  __builtin_cpu_init();  // this may run before main
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes") &&
                        __builtin_cpu_supports("pclmul");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512cd");
  if (has_avx2) return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

InstructionSet allowed_set() {
  const char* variable = std::getenv("WEFT_CPU_ISA");
  const std::string_view limit = variable == nullptr ? "" : variable;
  if (limit == "baseline") return InstructionSet::baseline;
  if (limit == "avx2") return InstructionSet::avx2;
  if (limit.empty() || limit == "avx512") return InstructionSet::avx512;
  fail<DeviceError>("WEFT_CPU_ISA is '{}', but must be baseline, avx2 or avx512", limit);
}

}  // namespace

InstructionSet widest_instruction_set() { return std::min(supported_set(), allowed_set()); }

const char* choose_instruction_set() { return WEFT_WIDEST(set_name)(); }

}  // namespace weft::kernels::cpu
#endif
