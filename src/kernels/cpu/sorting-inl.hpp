// Stable sorts of rows that make no comparison whose branch could be mispredicted.
#if defined(WEFT_SORTING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_SORTING_INL
#undef WEFT_SORTING_INL
#else
#define WEFT_SORTING_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "kernels/cpu/backend.hpp"
#include "kernels/indexing.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

// It keeps its buffers from one row to the next.
template <class T>
class RowSorter {
 public:
  RowSorter(Index length, Index kept, bool descending)
      : length_(length),
        kept_(kept),
        descending_(descending),
        key_memory_(backend().pool, 2 * length),
        position_memory_(backend().pool, 2 * length),
        keys_(key_memory_.data()),
        other_keys_(keys_ + length),
        positions_(position_memory_.data()),
        other_positions_(positions_ + length) {}

  void sort(const T* row, Index* out) {
    Key* keys = keys_;
#pragma omp simd
    for (Index i = 0; i < length_; ++i) keys[i] = sort_key(row[i], descending_);
    const Index count = keep_candidates();
    count <= most_ranked ? place_by_rank(count, out) : place_by_digits(count, out);
  }

 private:
  using Key = SortKey<T>;
  static constexpr Index most_ranked = 128;

  // The row is dealt into groups. The kept-th smallest of their minima bounds the keys that can be among the first.
  Index keep_candidates() {
    const Index groups = std::max<Index>(2 * kept_, 16), length = length_;
    Key* keys = keys_;
    Index* positions = positions_;
    if (2 * groups > length) {
      std::iota(positions, positions + length, 0);
      return length;
    }
    std::copy_n(keys, groups, other_keys_);
    Key* minima = other_keys_;
    for (Index first = groups; first + groups <= length; first += groups) {
#pragma omp simd
      for (Index i = 0; i < groups; ++i) minima[i] = std::min(minima[i], keys[first + i]);
    }
    std::nth_element(minima, minima + kept_ - 1, minima + groups);
    const Key bound = minima[kept_ - 1];
    Index count = 0;
    for (Index i = 0; i < length; ++i) {
      if (HWY_LIKELY(keys[i] > bound)) continue;
      keys[count] = keys[i];
      positions[count++] = i;
    }
    return count;
  }

  // A key's rank is the number of those that are smaller, or equal and earlier. All ranks are counted side by side.
  void place_by_rank(Index count, Index* out) const {
    constexpr Index width = 16;
    std::array<Key, most_ranked> keys = {};
    std::copy_n(keys_, count, keys.begin());
    for (Index first = 0; first < count; first += width) {
      std::array<Key, width> ranks = {};
      for (Index j = 0; j < count; ++j) {
        const Key other = keys[j];
        const auto earlier_than = static_cast<int>(j - first);
#pragma omp simd
        for (int i = 0; i < width; ++i)
          ranks[i] += (other < keys[first + i]) + ((other == keys[first + i]) & (earlier_than < i));
      }
      for (Index i = 0; i < std::min(width, count - first); ++i) {
        if (std::cmp_less(ranks[i], kept_)) out[ranks[i]] = positions_[first + i];
      }
    }
  }

  // A radix sort, which passes over the bytes that all keys share.
  void place_by_digits(Index count, Index* out) {
    Key differences = 0;
    for (Index i = 0; i < count; ++i) differences |= keys_[i] ^ keys_[0];
    for (std::size_t byte = 0; byte < sizeof(T); ++byte) {
      if ((differences >> 8 * byte & 255) == 0) continue;
      std::array<Index, 256> next = {};
      for (const Key key : std::span(keys_, count)) ++next[key >> 8 * byte & 255];
      Index start = 0;
      for (Index& each : next) start += std::exchange(each, start);
      const Key* keys = keys_;
      const Index* positions = positions_;
      Key* new_keys = other_keys_;
      Index* new_positions = other_positions_;
      for (Index i = 0; i < count; ++i) {
        const Index place = next[keys[i] >> 8 * byte & 255]++;
        new_keys[place] = keys[i];
        new_positions[place] = positions[i];
      }
      std::swap(keys_, other_keys_);
      std::swap(positions_, other_positions_);
    }
    std::copy_n(positions_, kept_, out);
  }

  Index length_, kept_;
  bool descending_;
  Scratch<Key> key_memory_;
  Scratch<Index> position_memory_;
  Key *keys_, *other_keys_;
  Index *positions_, *other_positions_;
};

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
