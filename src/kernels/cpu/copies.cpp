#include "kernels/copies.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/cpu/strided.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copies.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dense_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
void cast_line(const LineBlock* inputs, void* out, Index count) {
  const auto* from = static_cast<const From*>(inputs[0].data);
  // g++ vectorises a loop over integers, but not one over structs that hold them.
  using Stored = std::conditional_t<HalfFloat<To>, std::uint16_t, To>;
#pragma omp simd
  for (Index i = 0; i < count; ++i) static_cast<Stored*>(out)[i] = std::bit_cast<Stored>(convert<To>(from[i]));
}

Line find_cast(DType from_type, DType to_type) {
  return visit_stored(from_type, [&]<class From>() {
    return visit_stored(to_type, []<class To>() -> Line { return cast_line<From, To>; });
  });
}

// For a transpose, the axes along which each side is dense become the last two. The shorter is last, so that a range
// of the elements holds many rows.
void pair_dense_axes(Loops<2>& loops) {
  const auto swap = [&](int a, int b) {
    for (Index* values : {loops.extents, loops.strides[0], loops.strides[1]}) std::swap(values[a], values[b]);
  };
  const int last = loops.rank - 1;
  const auto other = static_cast<int>(std::find(loops.strides[1], loops.strides[1] + last, 1) - loops.strides[1]);
  if (other == last || loops.strides[1][last] == 0 || loops.strides[1][last] == 1) return;
  swap(other, last - 1);
  if (loops.extents[last - 1] < loops.extents[last]) swap(last - 1, last);
}

// A batch of tiny matrices, in tiles of one row from each of many.
void copy_tiny_matrices(int element_size, const Loops<2>& loops, void* to, const void* from) {
  constexpr Index most = 256;
  const Index batch = loops.extents[0], rows = loops.extents[1], columns = loops.extents[2];
  parallel_for(ceil_div(batch, most), most * rows * columns, [&](Index begin, Index end) {
    for (Index first = begin * most; first < end * most; first += most) {
      for (Index row = 0; row < rows; ++row) {
        const auto tile = [&]<class T>(T* data, std::size_t side) {
          const Index* strides = loops.strides[side];
          return Tile<T>{tile_at(data, element_size, first * strides[0] + row * strides[1], loops, side).data,
                         strides[0], strides[2]};
        };
        copy_tile(element_size, tile(to, 0), tile(from, 1), std::min(most, batch - first), columns);
      }
    }
  });
}

// Copies `count` elements of one outer position of a slab, from its element `first`.
template <class T>
void copy_part(T* to, const Slab& slab, Index outer, Index inner, Index first, Index count) {
  const T* from = static_cast<const T*>(slab.data) + outer * slab.outer_stride;
  if (inner == 1) return copy_to_row(to, from + first * slab.axis_stride, slab.axis_stride, count);
  if (slab.axis_stride == inner * slab.inner_stride) {
    return copy_to_row(to, from + first * slab.inner_stride, slab.inner_stride, count);
  }
  for (Index row = first / inner, column = first % inner; count > 0; ++row, column = 0) {
    const Index length = std::min(inner - column, count);
    copy_to_row(to, from + row * slab.axis_stride + column * slab.inner_stride, slab.inner_stride, length);
    to += length;
    count -= length;
  }
}

// Threads share the output by elements, so that a few large parts are as parallel as many small ones.
template <class T>
void cat_parts(std::span<const CatPart> parts, Extents extents, T* out) {
  std::vector<Index> starts{0};  // of each part, within one outer position
  for (const CatPart& part : parts) starts.push_back(starts.back() + part.length * extents.inner);
  const Index width = starts.back();
  constexpr std::size_t parts_ahead = 4;  // the hardware cannot follow more than a few parts at once
  parallel_for(extents.outer * width, 1, [&](Index begin, Index end) {
    Index outer = begin / width, first = begin % width;
    std::size_t part = std::upper_bound(starts.begin(), starts.end(), first) - starts.begin() - 1;
    for (first -= starts[part]; begin < end; first = 0) {
      const Index count = std::min(starts[part + 1] - starts[part] - first, end - begin);
      if (const std::size_t soon = part + parts_ahead; soon < parts.size()) {
        const Slab& slab = parts[soon].slab;
        prefetch_row(static_cast<const T*>(slab.data) + outer * slab.outer_stride,
                     (starts[soon + 1] - starts[soon]) * sizeof(T));
      }
      copy_part(out + begin, parts[part].slab, outer, extents.inner, first, count);
      begin += count;
      if (++part == parts.size()) {
        part = 0;
        ++outer;
      }
    }
  });
}

// Where the parts are narrow, each writes its columns of a block of rows that stays in the cache.
template <class T>
void cat_columns(std::span<const CatPart> parts, Extents extents, T* out) {
  constexpr Index block_elements = 32768, fewest_rows = 16, most_rows = 1024;
  const Index inner = extents.inner, width = extents.length * inner,
              rows = std::clamp(block_elements / width, fewest_rows, most_rows);
  parallel_for(ceil_div(extents.outer, rows), rows * width, [&](Index begin, Index end) {
    for (Index row = begin * rows; row < end * rows; row += rows) {
      T* to = out + row * width;
      for (const auto& [slab, length] : parts) {
        const T* from = static_cast<const T*>(slab.data) + row * slab.outer_stride;
        copy_tile(sizeof(T), {to, width, 1},
                  {from, slab.outer_stride, inner == 1 ? slab.axis_stride : slab.inner_stride},
                  std::min(rows, extents.outer - row), length * inner);
        to += length * inner;
      }
    }
  });
}

bool has_narrow_parts(std::span<const CatPart> parts, Extents extents) {
  const auto is_one_run = [&](const CatPart& part) {
    return extents.inner == 1 || part.length == 1 || part.slab.axis_stride == extents.inner * part.slab.inner_stride;
  };
  return extents.outer > 1 && extents.length * extents.inner <= 64 * std::ssize(parts) &&
         std::ranges::all_of(parts, is_one_run);
}

class Copies final : public CopyKernels {
 public:
  void copy(int element_size, const Shape& shape, const Operand& from, void* to,
            const Strides& to_strides) const override {
    auto loops = merge_axes<2>(shape, {to_strides, from.data == nullptr ? Strides{} : from.strides});
    pair_dense_axes(loops);
    const void* source = from.data == nullptr ? &from.constant : from.data;
    if (loops.rank == 3 && loops.extents[1] <= 8 && loops.extents[2] <= 4 && loops.extents[0] > loops.extents[1])
      return copy_tiny_matrices(element_size, loops, to, source);
    parallel_for(size_of(shape), 1, [&](Index begin, Index end) {
      for_each_tile(loops, begin, end, [&](const auto& at, Index rows, Index columns) {
        copy_tile(element_size, tile_at(to, element_size, at[0], loops, 0),
                  tile_at(source, element_size, at[1], loops, 1), rows, columns);
      });
    });
  }

  void cast(const Shape& shape, DType from_type, const Operand& from, DType to_type, void* to) const override {
    const LineInput input{&from, element_size(from_type)};
    run_lines(find_cast(from_type, to_type), shape, {&input, 1}, to, element_size(to_type));
  }

  void iota(Index count, Index* out) const override {
    parallel_for(count, 1, [&](Index begin, Index end) { std::iota(out + begin, out + end, begin); });
  }

  void cat(int element_size, std::span<const CatPart> parts, Extents out_extents, void* out) const override {
    visit_size(element_size, [&]<class T>() {
      (has_narrow_parts(parts, out_extents) ? cat_columns<T> : cat_parts<T>)(parts, out_extents, static_cast<T*>(out));
    });
  }
};

const CopyKernels* make() { return new Copies; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

Line cast_kernel(DType from, DType to) {
  static auto* const widest = WEFT_WIDEST(find_cast);
  return widest(from, to);
}

const CopyKernels* make_copies() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
