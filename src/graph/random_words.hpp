#pragma once

#include <cstdint>

#include "kernels/philox.hpp"

namespace weft {

// The random numbers of one of under 2^32 items of a draw, which do not depend on those that other items take.
class RandomWords {
 public:
  RandomWords(kernels::RandomKey key, Index item) : key_(key), next_block_(static_cast<std::uint64_t>(item) << 32) {}

  // From 0 up to, but without, a limit of under 2^31. Rejecting a few words removes the bias (Lemire, 2019).
  std::int32_t below(Index limit) {
    const auto count = static_cast<std::uint32_t>(limit);
    for (;;) {
      const std::uint64_t product = std::uint64_t{next()} * count;
      const auto low = static_cast<std::uint32_t>(product);
      if (low >= count || low >= -count % count) return static_cast<std::int32_t>(product >> 32);
    }
  }

  // In [0, 1).
  double fraction() {
    const std::uint64_t high = next();
    return static_cast<double>((high << 32 | next()) >> 11) * 0x1p-53;
  }

 private:
  static constexpr int words_per_block = kernels::per_block<std::uint32_t>;

  std::uint32_t next() {
    if (used_ == words_per_block) {
      block_ = kernels::philox(key_, next_block_++);
      used_ = 0;
    }
    return block_.words[used_++];
  }

  kernels::RandomKey key_;
  std::uint64_t next_block_;
  kernels::RandomBlock block_ = {};
  int used_ = words_per_block;
};

}  // namespace weft
