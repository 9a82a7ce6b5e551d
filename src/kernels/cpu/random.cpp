#include "kernels/random.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/random.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/philox-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// Calls use(words, first, count) with the random words of each batch, at `per_block` elements a block.
template <class Use>
void for_each_batch(RandomKey key, Index first_block, Index count, Index per_block, const Use& use) {
  const Index length = RandomBatch::capacity * per_block;
  parallel_for(ceil_div(count, length), 4 * length, [&](Index begin, Index end) {
    RandomBatch batch;
    for (Index first = begin * length; first < end * length; first += length) {
      const Index elements = std::min(length, count - first);
      std::iota(batch.blocks.begin(), batch.blocks.end(), first_block + first / per_block);
      batch.draw(key, ceil_div(elements, per_block));
      use(batch.words.data(), first, elements);
    }
  });
}

template <class T, class Distribution>
void draw(const Distribution& distribution, RandomKey key, Index count, T* out) {
  for_each_batch(key, 0, count, per_block<T>, [&](const std::uint32_t* words, Index first, Index length) {
    std::array<T, RandomBatch::capacity * per_block<T>> values;
    for (Index i = 0; i < length; i += per_block<T>, words += RandomBatch::block_words) {
      distribution({{words[0], words[1], words[2], words[3]}}, &values[i]);
    }
    std::copy_n(values.begin(), length, out + first);
  });
}

template <class T>
void drop(DropoutMask mask, const std::uint32_t* words, Index count, const T* in, T* out) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] = mask.apply(words[i], in[i]);
}

class Random final : public RandomKernels {
 public:
  void uniform(DType dtype, RandomKey key, Index count, void* out) const override {
    visit_float(dtype, [&]<class T>() { draw(Uniform<T>{}, key, count, static_cast<T*>(out)); });
  }

  void normal(DType dtype, RandomKey key, Index count, void* out) const override {
    visit_float(dtype, [&]<class T>() { draw(Normal<T>{}, key, count, static_cast<T*>(out)); });
  }

  void integers(UniformInteger range, RandomKey key, Index count, Index* out) const override {
    draw(range, key, count, out);
  }

  void dropout(DType dtype, const DropoutMask& mask, Index first_block, Index count, const void* in,
               void* out) const override {
    visit_float(dtype, [&]<class T>() {
      for_each_batch(mask.key, first_block, count, RandomBatch::block_words,
                     [&](const std::uint32_t* words, Index first, Index length) {
                       drop(mask, words, length, static_cast<const T*>(in) + first, static_cast<T*>(out) + first);
                     });
    });
  }
};

const RandomKernels* make() { return new Random; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const RandomKernels* make_random() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
