// gather, its reverse over a sorted plan, and sorting.
#pragma once

#include <cmath>
#include <cstring>

#include "kernels/dispatch.hpp"
#include "kernels/operand.hpp"
#include "kernels/reductions.hpp"

namespace weft::kernels {

// Slot s is named by the index at positions order[offsets[s]], ..., order[offsets[s + 1] - 1], which ascend.
struct Segments {
  Index slots;
  const Index* offsets;
  const Index* order;
};

// An unsigned key, in the lowest 8 * sizeof(T) bits, that orders as the value does. NaN is largest, and -0 is 0.
template <class T>
WEFT_HOST_DEVICE std::uint64_t sort_key(T value, bool descending) {
  constexpr std::uint64_t sign = std::uint64_t{1} << (8 * sizeof(T) - 1), all = sign | (sign - 1);
  std::uint64_t key = 0;
  if (value != 0) std::memcpy(&key, &value, sizeof value);
  if constexpr (std::is_floating_point_v<T>) {
    key = std::isnan(value) ? all : key ^ (value < 0 ? all : sign);
  } else if constexpr (std::is_signed_v<T>) {
    key ^= sign;
  }
  return descending ? key ^ all : key;
}

class IndexingKernels {
 public:
  virtual ~IndexingKernels() = default;
  // out[o, k, i] = source[o, index[k], i]
  virtual void gather(int element_size, const Slab& source, const Index* index, Extents out_extents,
                      void* out) const = 0;
  // out[o, index[k], i] = values[o, k, i], where the axis of `out` has `slots`. The last k for a slot wins.
  virtual void put(int element_size, const Slab& values, Extents extents, const Index* index, Index slots,
                   void* out) const = 0;
  // Writes the Segments of `count` indices, each below `slots`: slots + 1 offsets and `count` positions.
  virtual void sort_index(const Index* index, Index count, Index slots, Index* offsets, Index* order) const = 0;
  // Any dtype. For each dense row, the positions in it that put its sort_keys in order; ties keep their order.
  virtual void argsort(DType dtype, Index rows, Index length, bool descending, const void* in, Index* out) const = 0;
  // int64, float32 or float64. out[o, s, i] reduces source[o, k, i] over the positions k of slot s, and is 0 if
  // there are none.
  virtual void scatter(Reduction reduction, DType dtype, const Slab& source, Extents source_extents,
                       const Segments& segments, void* out) const = 0;
};

}  // namespace weft::kernels
