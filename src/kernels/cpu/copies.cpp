#include "kernels/copies.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/strided.hpp"

namespace weft::kernels::cpu {
namespace {

template <class From, class To>
void cast_line(const void* const* inputs, void* out, Index count) {
  const auto* from = static_cast<const From*>(inputs[0]);
  std::transform(from, from + count, static_cast<To*>(out), [](From value) { return convert<To>(value); });
}

// Copies `count` elements of one outer position of a slab, from its element `first`.
template <class T>
void copy_part(T* to, const Slab& slab, Index outer, Index inner, Index first, Index count) {
  const T* from = static_cast<const T*>(slab.data) + outer * slab.outer_stride;
  if (inner == 1) return copy_run(to, 1, from + first * slab.axis_stride, slab.axis_stride, count);
  if (slab.axis_stride == inner * slab.inner_stride) {
    return copy_run(to, 1, from + first * slab.inner_stride, slab.inner_stride, count);
  }
  for (Index row = first / inner, column = first % inner; count > 0; ++row, column = 0) {
    const Index length = std::min(inner - column, count);
    copy_run(to, 1, from + row * slab.axis_stride + column * slab.inner_stride, slab.inner_stride, length);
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

class Copies final : public CopyKernels {
 public:
  void copy(int element_size, const Shape& shape, const Operand& from, void* to,
            const Strides& to_strides) const override {
    const auto loops = merge_axes<2>(shape, {to_strides, from.data == nullptr ? Strides{} : from.strides});
    const int last = loops.rank - 1;
    visit_size(element_size, [&]<class T>() {
      const auto constant = static_cast<T>(from.constant);
      const T* source = from.data == nullptr ? &constant : static_cast<const T*>(from.data);
      parallel_for(size_of(shape), 1, [&](Index begin, Index end) {
        for_each_run(loops, begin, end, [&](const auto& offsets, Index count) {
          copy_run(static_cast<T*>(to) + offsets[0], loops.strides[0][last], source + offsets[1],
                   loops.strides[1][last], count);
        });
      });
    });
  }

  void cast(const Shape& shape, DType from_type, const Operand& from, DType to_type, void* to) const override {
    const Line line = visit_any(from_type, [&]<class From>() {
      return visit_any(to_type, []<class To>() -> Line { return cast_line<From, To>; });
    });
    const LineInput input{&from, element_size(from_type)};
    run_lines(line, shape, {&input, 1}, to, element_size(to_type));
  }

  void iota(Index count, Index* out) const override {
    parallel_for(count, 1, [&](Index begin, Index end) { std::iota(out + begin, out + end, begin); });
  }

  void cat(int element_size, std::span<const CatPart> parts, Extents out_extents, void* out) const override {
    visit_size(element_size, [&]<class T>() { cat_parts(parts, out_extents, static_cast<T*>(out)); });
  }
};

}  // namespace

const CopyKernels* make_copies() { return new Copies; }

}  // namespace weft::kernels::cpu
