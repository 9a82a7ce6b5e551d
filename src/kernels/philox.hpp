// Counter-based random numbers: element i of a draw depends on the key and on i alone, whoever computes it.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/dispatch.hpp"

namespace weft::kernels {

// One draw of any size: the stream's seed, and the number of draws that came before it.
struct RandomKey {
  std::uint64_t seed = 0;
  std::uint64_t draw = 0;
};

struct RandomBlock {
  std::uint32_t words[4];
};

// Half of a Philox round. The CPU back end overloads it for vectors of words.
WEFT_HOST_DEVICE void mix(std::uint32_t word, std::uint32_t multiplier, std::uint32_t other, std::uint32_t key,
                          std::uint32_t& high, std::uint32_t& low) {
  const std::uint64_t product = std::uint64_t{multiplier} * word;
  high = static_cast<std::uint32_t>(product >> 32) ^ other ^ key;
  low = static_cast<std::uint32_t>(product);
}

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): turns a counter into random words.
template <class Word>
WEFT_HOST_DEVICE void philox_rounds(Word (&words)[4], std::uint64_t seed) {
  auto key_low = static_cast<std::uint32_t>(seed), key_high = static_cast<std::uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    const Word before[4] = {words[0], words[1], words[2], words[3]};
    mix(before[2], 0xCD9E8D57, before[1], key_low, words[0], words[1]);
    mix(before[0], 0xD2511F53, before[3], key_high, words[2], words[3]);
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
}

// The counter is (block, draw), low words first.
WEFT_HOST_DEVICE RandomBlock philox(RandomKey key, std::uint64_t block) {
  using Word = std::uint32_t;
  RandomBlock result{{static_cast<Word>(block), static_cast<Word>(block >> 32), static_cast<Word>(key.draw),
                      static_cast<Word>(key.draw >> 32)}};
  philox_rounds(result.words, key.seed);
  return result;
}

// A block yields this many values of T: element i of a draw is value i % per_block of block i / per_block.
template <class T>
inline constexpr int per_block = sizeof(RandomBlock) / sizeof(T);

WEFT_HOST_DEVICE std::uint64_t long_word(const RandomBlock& block, int i) {
  return std::uint64_t{block.words[2 * i + 1]} << 32 | block.words[2 * i];
}

// Each distribution turns a block into per_block<T> values.
template <class T>
struct Uniform {  // in [0, 1)
  WEFT_HOST_DEVICE void operator()(const RandomBlock& block, T* values) const {
    for (int i = 0; i < per_block<T>; ++i) {
      if constexpr (sizeof(T) == 4) {
        values[i] = static_cast<T>(block.words[i] >> 8) * 0x1p-24F;
      } else {
        values[i] = static_cast<T>(long_word(block, i) >> 11) * 0x1p-53;
      }
    }
  }
};

template <class T>
struct Normal {  // by the Box-Muller transform
  WEFT_HOST_DEVICE void operator()(const RandomBlock& block, T* values) const {
    Uniform<T>{}(block, values);
    for (int i = 0; i < per_block<T>; i += 2) {
      const T radius = std::sqrt(-2 * std::log(1 - values[i]));
      const T angle = static_cast<T>(6.283185307179586) * values[i + 1];
      values[i] = radius * std::cos(angle);
      values[i + 1] = radius * std::sin(angle);
    }
  }
};

struct UniformInteger {  // `count` values from `low`, with a bias below count / 2^64
  Index low;
  std::uint64_t count;
  WEFT_HOST_DEVICE void operator()(const RandomBlock& block, Index* values) const {
    for (int i = 0; i < per_block<Index>; ++i) {
      const auto step = static_cast<std::uint64_t>(static_cast<__uint128_t>(long_word(block, i)) * count >> 64);
      values[i] = static_cast<Index>(static_cast<std::uint64_t>(low) + step);
    }
  }
};

// Element i is kept, and multiplied by `scale`, if word i of the draw is at least `threshold`.
struct DropoutMask {
  RandomKey key = {};
  std::uint32_t threshold = 0;
  double scale = 1;

  WEFT_HOST_DEVICE bool drops_any() const { return threshold > 0; }
  template <class T>
  WEFT_HOST_DEVICE T apply(std::uint32_t word, T value) const {
    // Masking bits leaves no branch, which would be mispredicted half of the time. It drops an infinity, but no NaN.
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    T result = value * static_cast<T>(scale);
    Bits bits = 0;
    std::memcpy(&bits, &result, sizeof bits);
    bits &= -(static_cast<Bits>(word >= threshold) | static_cast<Bits>(std::isnan(value)));
    std::memcpy(&result, &bits, sizeof bits);
    return result;
  }
};

}  // namespace weft::kernels
