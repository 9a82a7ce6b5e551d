#include "kernels/optimizer.hpp"

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// A function of its own, because a loop with a local array in its body does not vectorise.
template <class T, class Update>
HWY_INLINE void update_element(const Update& update, const StepArrays& arrays, Index i) {
  T kept[most_moments] = {}, value = static_cast<T*>(arrays.value)[i];
#pragma GCC unroll 3
  for (int k = 0; k < Update::moments; ++k) kept[k] = static_cast<T*>(arrays.moments[k])[i];
  update(value, static_cast<const T*>(arrays.gradient)[i], kept);
  static_cast<T*>(arrays.value)[i] = value;
#pragma GCC unroll 3
  for (int k = 0; k < Update::moments; ++k) static_cast<T*>(arrays.moments[k])[i] = kept[k];
}

// The arguments are copies, which no store in the loop can change.
template <class T, class Update>
void update_range(const Update update, const StepArrays arrays, Index begin, Index end) {
#pragma omp simd
  for (Index i = begin; i < end; ++i) update_element<T>(update, arrays, i);
}

template <class T>
struct UpdateSlots {
  std::span<const StepSlot> slots;

  template <class Update, class Rule>
  void operator()(const Rule& rule) const {
    for (const StepSlot& slot : slots) {
      const Update update = Update::of(rule, slot);
      parallel_for(slot.arrays.size, 2 + Update::moments,
                   [&](Index begin, Index end) { update_range<T>(update, slot.arrays, begin, end); });
    }
  }
};

class Optimizer final : public OptimizerKernels {
 public:
  void step(DType dtype, const StepRule& rule, std::span<const StepSlot> slots) const override {
    visit_float(dtype, [&]<class T>() { visit_update<T>(rule, UpdateSlots<T>{slots}); });
  }
};

const OptimizerKernels* make() { return new Optimizer; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const OptimizerKernels* make_optimizer() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
