// Walking strided memory, so that the arithmetic itself only ever sees dense lines.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "kernels/operand.hpp"

namespace weft::kernels::cpu {

template <class T>
void copy_run(T* to, Index to_stride, const T* from, Index from_stride, Index count) {
  if (to_stride == 1 && from_stride == 1 && count > 4) {
    std::memcpy(to, from, count * sizeof(T));
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, count, *from);
  } else {
    for (Index i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

// Calls run(offsets, count) for each stretch of the last axis within the elements from `begin` to `end`.
template <std::size_t N, class Run>
void for_each_run(const Loops<N>& loops, Index begin, Index end, const Run& run) {
  const int last = loops.rank - 1;
  std::array<Index, max_rank> position = {};
  std::array<Index, N> offsets = {};
  const auto advance = [&](int axis, Index steps) {
    position[axis] += steps;
    for (std::size_t i = 0; i < N; ++i) offsets[i] += steps * loops.strides[i][axis];
  };
  Index rest = begin;
  for (int axis = last; rest > 0; --axis) {
    advance(axis, rest % loops.extents[axis]);
    rest /= loops.extents[axis];
  }
  while (begin < end) {
    const Index count = std::min(loops.extents[last] - position[last], end - begin);
    run(offsets, count);
    begin += count;
    advance(last, count);
    for (int axis = last; axis > 0 && position[axis] == loops.extents[axis]; --axis) {
      advance(axis, -loops.extents[axis]);
      advance(axis - 1, 1);
    }
  }
}

// Asks for the start of a row that will soon be read. The hardware follows on from there. Unless it must inline
// a function that only prefetches, g++ takes it for one without effect and drops the call.
[[gnu::always_inline]] inline void prefetch_row(const void* row, Index bytes) {
  constexpr Index cache_line = 64, most_bytes = 1024;
  for (Index at = 0; at < std::min(bytes, most_bytes); at += cache_line) {
    __builtin_prefetch(static_cast<const char*>(row) + at);
  }
}

// Computes `count` elements from dense inputs.
using Line = void (*)(const void* const* inputs, void* out, Index count);

struct LineInput {
  const Operand* operand;
  int element_size;
};

// Runs `line` over a shape, in parallel. Inputs that are not dense are packed, a block at a time.
void run_lines(Line line, const Shape& shape, std::span<const LineInput> inputs, void* out, int out_size);

}  // namespace weft::kernels::cpu
