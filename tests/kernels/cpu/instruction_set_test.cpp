#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>

#include "support/test.hpp"

namespace weft::test {
namespace {

// Without this, the runs under WEFT_CPU_ISA could pass on the widest kernels.
CPU_TEST(InstructionSet, IsNoWiderThanAskedFor) {
  const char* variable = std::getenv("WEFT_CPU_ISA");
  const std::string limit = variable == nullptr ? "avx512" : variable, name = device_name(Device::cpu());
  const std::vector<std::string> limits{"baseline", "avx2", "avx512"},
      names{"CPU (baseline)", "CPU (AVX2)", "CPU (AVX-512)"};
  EXPECT_LE(std::find(names.begin(), names.end(), name) - names.begin(),
            std::find(limits.begin(), limits.end(), limit) - limits.begin())
      << name;
}

CPU_TEST(InstructionSet, IsTheWidestThatHighwayFinds) {
  if (std::getenv("WEFT_CPU_ISA") != nullptr) return;
  const auto has = [](std::int64_t target) { return (hwy::SupportedTargets() & target) != 0; };
  EXPECT_EQ(device_name(Device::cpu()), has(HWY_AVX3)   ? "CPU (AVX-512)"
                                        : has(HWY_AVX2) ? "CPU (AVX2)"
                                                        : "CPU (baseline)");
}

}  // namespace
}  // namespace weft::test
