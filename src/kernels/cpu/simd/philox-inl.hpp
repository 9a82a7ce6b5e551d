// Philox with one block in each SIMD lane. The guard lets this header in once for each instruction set.
#if defined(WEFT_PHILOX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PHILOX_INL
#undef WEFT_PHILOX_INL
#else
#define WEFT_PHILOX_INL
#endif

#include <hwy/highway.h>

#include <array>

#include "kernels/philox.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using LongLanes = hn::ScalableTag<std::uint64_t>;

// One word of several blocks, each in the low half of a 64-bit lane. The high halves are ignored.
struct Words {
  hn::Vec<LongLanes> v;
};

// Not HWY_INLINE: philox_rounds is compiled for no particular instruction set until it is itself inlined here.
inline void mix(const Words& word, std::uint32_t multiplier, const Words& other, std::uint32_t key, Words& high,
                Words& low) {
#if HWY_TARGET == HWY_SCALAR
  low.v = hn::Set(LongLanes(), std::uint64_t{multiplier} * static_cast<std::uint32_t>(hn::GetLane(word.v)));
#else
  const hn::Repartition<std::uint32_t, LongLanes> halves;
  low.v = hn::MulEven(hn::BitCast(halves, word.v), hn::Set(halves, multiplier));
#endif
  high.v = hn::Xor(hn::ShiftRight<32>(low.v), hn::Xor(other.v, hn::Set(LongLanes(), key)));
}

HWY_INLINE hn::Vec<LongLanes> joined(Words low, Words high) {
  return hn::Or(hn::And(low.v, hn::Set(LongLanes(), UINT32_MAX)), hn::ShiftLeft<32>(high.v));
}

// Blocks that are drawn together: set their numbers, call draw, and read their words.
struct RandomBatch {
  static constexpr Index capacity = 64, block_words = per_block<std::uint32_t>;

  alignas(64) std::array<std::uint64_t, capacity> blocks = {};
  alignas(64) std::array<std::uint32_t, capacity* block_words> words = {};

  HWY_FLATTEN void draw(RandomKey key, Index count) {
    const LongLanes lanes;
    for (Index i = 0; i < count; i += static_cast<Index>(hn::Lanes(lanes))) {
      const auto block = hn::Load(lanes, &blocks[i]);
      Words state[4] = {
          {block}, {hn::ShiftRight<32>(block)}, {hn::Set(lanes, key.draw)}, {hn::Set(lanes, key.draw >> 32)}};
      philox_rounds(state, key.seed);
      hn::StoreInterleaved2(joined(state[0], state[1]), joined(state[2], state[3]), lanes,
                            reinterpret_cast<std::uint64_t*>(&words[i * block_words]));
    }
  }
};

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
