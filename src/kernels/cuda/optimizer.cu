#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/block_table.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/optimizer.hpp"

namespace weft::kernels::cuda {
namespace {

template <class T, class Update>
struct Step {
  static constexpr int capacity = 128, packed = pack_size<T>, chunk = max_block_size * packed;

  struct Entry {
    StepArrays arrays;
    Update update;
  };
  BlockTable<Entry, capacity, chunk> entries;

  __device__ void operator()() const {
    const auto share = entries.share_of_block();
    const Entry entry = share.entry;
    const StepArrays& arrays = entry.arrays;
    const Index end = std::min(share.first + chunk, arrays.size);
    const bool aligned =
        are_aligned<T>(arrays.value, arrays.gradient, arrays.moments[0], arrays.moments[1], arrays.moments[2]);
    const Index packs_end = aligned ? end - end % packed : share.first;
    update<packed>(entry, share.first / packed, packs_end / packed);
    update<1>(entry, packs_end, end);
  }

  template <int N>
  __device__ void update(const Entry& entry, Index begin, Index end) const {
    using Elements = Pack<T, N>;
    const StepArrays& arrays = entry.arrays;
    for (const Index pack : Steps{begin + threadIdx.x, end, blockDim.x}) {
      const Elements gradient = static_cast<const Elements*>(arrays.gradient)[pack];
      Elements value = static_cast<Elements*>(arrays.value)[pack], moments[most_moments] = {};
#pragma unroll
      for (int k = 0; k < Update::moments; ++k) moments[k] = static_cast<Elements*>(arrays.moments[k])[pack];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        T kept[most_moments] = {moments[0][i], moments[1][i], moments[2][i]};
        entry.update(value[i], gradient[i], kept);
#pragma unroll
        for (int k = 0; k < Update::moments; ++k) moments[k][i] = kept[k];
      }
      static_cast<Elements*>(arrays.value)[pack] = value;
#pragma unroll
      for (int k = 0; k < Update::moments; ++k) static_cast<Elements*>(arrays.moments[k])[pack] = moments[k];
    }
  }
};

}  // namespace

template <class Update>
inline constexpr int resident_blocks<Step<double, Update>> = 2;

namespace {

template <class T>
struct LaunchSteps {
  const Context& context;
  std::span<const StepSlot> slots;

  template <class Update, class Rule>
  void operator()(const Rule& rule) const {
    Step<T, Update> kernel;
    Index largest = 0;
    for (const StepSlot& slot : slots) {
      kernel.entries.add({slot.arrays, Update::of(rule, slot)}, slot.arrays.size);
      largest = std::max(largest, slot.arrays.size);
      if (kernel.entries.is_full() || &slot == &slots.back()) {
        launch(context, {kernel.entries.blocks(), block_size_for(ceil_div(largest, pack_size<T>))}, kernel);
        kernel.entries.clear();
      }
    }
  }
};

class Optimizer final : public OptimizerKernels {
 public:
  explicit Optimizer(Context& context) : context_(context) {}

  void step(DType dtype, const StepRule& rule, std::span<const StepSlot> slots) const override {
    visit_float(dtype, [&]<class T>() { visit_update<T>(rule, LaunchSteps<T>{context_, slots}); });
  }

 private:
  Context& context_;
};

}  // namespace

const OptimizerKernels& make_optimizer(Context& context) { return *new Optimizer(context); }

}  // namespace weft::kernels::cuda
