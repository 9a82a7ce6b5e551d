#include "kernels/graph/sparse.hpp"

#include <algorithm>
#include <span>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/graph/rows.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/graph/sparse.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// The functions once more, compiled for this instruction set so that they can take packs.
namespace simd {
using fn::is_nan;
using fn::pow;
using fn::where;
#include "kernels/element_functions.inl"
// The edge functions use those above.
#include "kernels/graph/edge_functions.inl"
}  // namespace simd

constexpr Index edges_ahead = 32;  // enough to hide the latency of memory

// Reads the operands of F, from copies of their pointers that can stay in registers.
template <class F, class T>
struct EdgeReader {
  // Where the rows of an edge's operands start.
  struct Rows {
    Index own, neighbour, slot;
  };

  const EdgeOperands& in;
  Index columns = in.heads.count * in.heads.width;
  const T* own = static_cast<const T*>(in.own);
  const T* neighbour = static_cast<const T*>(in.neighbour);
  const T* extra = static_cast<const T*>(in.extra);
  T uniform = static_cast<T>(in.weights.uniform);
  // Without weights every edge reads the same number, which spares each loop a branch.
  const T* weights = in.weights.data != nullptr ? static_cast<const T*>(in.weights.data) : &uniform;
  Index weight_stride = in.weights.stride;
  bool by_column = in.weights.by_column;
  T negative_slope = static_cast<T>(in.negative_slope);

  HWY_INLINE Rows rows(Index row, Index edge) const {
    return {row * columns, in.adjacency.neighbours[edge] * columns, slot_of(in.adjacency, edge)};
  }
  HWY_INLINE Index extra_row(Rows at) const { return F::extra == Extra::of_edge ? at.slot * columns : at.neighbour; }
  HWY_INLINE bool has_extra() const { return F::extra == Extra::of_edge ? extra != nullptr : F::extra != Extra::none; }

  template <class P>
  HWY_INLINE P weight(Rows at, Index head, Index column) const {
    const T* of_edge = weights + at.slot * weight_stride;
    return by_column ? P::load(of_edge + column) : P(of_edge[head]);
  }

  template <class P>
  HWY_INLINE P value(Rows at, Index head, Index column) const {
    return F::apply(simd::Edge<P>{F::reads_own ? P::load(own + at.own + column) : 0,
                                  P::load(neighbour + at.neighbour + column),
                                  has_extra() ? P::load(extra + extra_row(at) + column) : 0,
                                  F::reads_weight ? weight<P>(at, head, column) : 1, negative_slope});
  }

  // Asks for `count` columns of an edge that will soon be read, and returns its slot.
  HWY_INLINE Index prefetch(Index edge, Index head, Index first, Index count) const {
    const Rows at = rows(0, std::min(edge + edges_ahead, in.adjacency.edges - 1));
    prefetch_columns(neighbour + at.neighbour + first, count);
    if (has_extra()) prefetch_columns(extra + extra_row(at) + first, count);
    if (F::reads_weight) __builtin_prefetch(weights + at.slot * weight_stride + (by_column ? first : head));
    return at.slot;
  }

  // g++ takes a function that only prefetches for one without effect, and drops its calls unless it must inline them.
  HWY_INLINE static void prefetch_columns(const T* first, Index count) {
    constexpr Index cache_line = 64 / sizeof(T);
    for (Index column = 0; column < count; column += cache_line) __builtin_prefetch(first + column);
    __builtin_prefetch(first + count - 1);
  }
};

// A tile's totals fill this many registers.
constexpr Index tile_packs = 8;

// Folds `count` columns of one head, with their totals in registers. A tile is two runs of `half` columns, one from
// each end, which overlap where `count` is less than both together: so any count takes one walk over the edges.
template <Reduction R, Index half, class F, class T>
HWY_INLINE void fold_tile(const EdgeReader<F, T>& reader, Stretch edges, Index head, Index first, Index count,
                          T* totals) {
  if constexpr (half > 1) {
    if (count <= half) return fold_tile<R, half / 2>(reader, edges, head, first, count, totals);
  }
  using P = Pack<hn::CappedTag<T, half>>;
  constexpr Index packs = 2 * half / P::lanes;
  const auto column = [&](Index pack) { return first + pack * P::lanes + (2 * pack < packs ? 0 : count - 2 * half); };

  hn::Vec<typename P::Tag> folded[packs], values[packs];
  for (auto& total : folded) total = P(identity_of<T, R>).v;
  for (Index edge = edges.begin; edge < edges.end; ++edge) {
    reader.prefetch(edge, head, first, count);
    const auto at = reader.rows(edges.row, edge);
#pragma GCC unroll 8
    for (Index pack = 0; pack < packs; ++pack) {
      values[pack] = reader.template value<P>(at, head, column(pack)).v;
      folded[pack] = simd::Combine<R>::template apply<P>(folded[pack], values[pack]).v;
    }
    if (F::extra != Extra::of_edge || !reader.in.overwrites_extra) continue;
#pragma GCC unroll 8
    for (Index pack = 0; pack < packs; ++pack) {
      P(values[pack]).store(const_cast<T*>(reader.extra) + reader.extra_row(at) + column(pack));
    }
  }
#pragma GCC unroll 8
  for (Index pack = 0; pack < packs; ++pack) P(folded[pack]).store(totals + column(pack));
}

template <class T>
void mend_overflows(const EdgeOperands& in, Index row, T* totals) {
  const Index columns = in.heads.count * in.heads.width;
  Wide<T> zeros = 0;  // unless a total is not finite
  for (Index column = 0; column < columns; column += Wide<T>::lanes) {
    zeros = zeros + Wide<T>::load(totals + column, columns - column) * Wide<T>(0);
  }
  if (zeros.sum() == 0) return;
  for (Index column = 0; column < columns; ++column) {
    if (!std::isfinite(totals[column])) totals[column] = wide_sum_of_messages<T>(in, row, column);
  }
}

template <Reduction R, class F>
constexpr bool adds_messages = R == Reduction::sum&& std::is_same_v<F, simd::Message>;

template <Reduction R, class F, class T>
void fold_stretch(const EdgeOperands& in, Stretch edges, T* totals) {
  constexpr Index tile = tile_packs * Wide<T>::lanes;
  const EdgeReader<F, T> reader{in};
  if (edges.begin == edges.end) return static_cast<void>(std::fill_n(totals, reader.columns, 0));
  const Index width = in.heads.width;
  for (Index head = 0; head < in.heads.count; ++head) {
    for (Index done = 0; done < width; done += tile) {
      fold_tile<R, tile / 2>(reader, edges, head, head * width + done, std::min(tile, width - done), totals);
    }
  }
  const Id* offsets = in.adjacency.offsets + edges.row;
  if (adds_messages<R, F> && offsets[1] - offsets[0] <= piece_length) mend_overflows(in, edges.row, totals);
}

template <class F, class T>
HWY_INLINE T sum_head(const EdgeReader<F, T>& reader, typename EdgeReader<F, T>::Rows at, Index head, Index width) {
  Wide<T> lanes = 0;
  T sum = 0;
  sweep<T>(width, [&]<class P>(Index i) HWY_ATTR {
    const P values = reader.template value<P>(at, head, head * width + i);
    if constexpr (std::is_same_v<P, Wide<T>>) {
      lanes = lanes + values;
    } else {
      sum += values.sum();
    }
  });
  return width < Wide<T>::lanes ? sum : sum + lanes.sum();
}

template <class F, class T>
void sum_stretch(const EdgeOperands& in, Stretch edges, T* out) {
  const Index heads = in.heads.count, width = in.heads.width;
  EdgeReader<F, T> reader{in};
  // Heads of one column go side by side in the lanes.
  if (width == 1) reader.by_column = true;
  for (Index edge = edges.begin; edge < edges.end; ++edge) {
    __builtin_prefetch(out + reader.prefetch(edge, 0, 0, reader.columns) * heads);
    const auto at = reader.rows(edges.row, edge);
    T* sums = out + at.slot * heads;
    if (width == 1) {
      sweep<T>(heads, [&]<class P>(Index head) HWY_ATTR { reader.template value<P>(at, 0, head).store(sums + head); });
      continue;
    }
    for (Index head = 0; head < heads; ++head) sums[head] = sum_head(reader, at, head, width);
  }
}

template <class T>
using StretchKernel = void (*)(const EdgeOperands&, Stretch, T*);

// The kernel is handed the totals of its row, or all of `out` if it has none.
template <Reduction R, class T>
HWY_NOINLINE void walk(StretchKernel<T> kernel, const EdgeOperands& in, Index totals_width, T* out) {
  const auto body = [&](Stretch edges, T* totals) { kernel(in, edges, totals_width > 0 ? totals : out); };
  pass_over_rows(in.adjacency, 16 + in.heads.count * in.heads.width, pass<fn::Combine<R>>(out, totals_width, body));
}

// With one column there is nothing for the lanes to share, and a row costs less than setting up a walk.
template <class T>
void multiply_vector(const EdgeOperands& operands, T* out) {
  const Index rows = operands.adjacency.rows;
  parallel_for(rows, 4 * (operands.adjacency.edges / rows + 2), [&](Index begin, Index end) {
    EdgeOperands in = operands;
    in.heads = {1, 1};
    for (Index row = begin; row < end; ++row) out[row] = wide_sum_of_messages<T>(in, row, 0);
  });
}

class Sparse final : public SparseKernels {
 public:
  void fold_rows(RowFold fold, DType dtype, const EdgeOperands& in, void* out) const override {
    simd::visit_edge_function(fold, [&]<class F, Reduction R>() {
      visit_float(dtype, [&]<class T>() {
        const Index columns = in.heads.count * in.heads.width;
        if (adds_messages<R, F> && columns == 1) return multiply_vector(in, static_cast<T*>(out));
        walk<R>(fold_stretch<R, F, T>, in, columns, static_cast<T*>(out));
        if (!adds_messages<R, F>) return;
        const NoTraps no_traps;
        for (const Id row : std::span(in.adjacency.hub_rows, in.adjacency.hubs))
          mend_overflows(in, row, static_cast<T*>(out) + row * columns);
      });
    });
  }

  void sum_heads(HeadSum sum, DType dtype, const EdgeOperands& in, void* out) const override {
    simd::visit_edge_function(sum, [&]<class F>() {
      visit_float(dtype, [&]<class T>() { walk<Reduction::sum>(sum_stretch<F, T>, in, 0, static_cast<T*>(out)); });
    });
  }
};

const SparseKernels* make() { return new Sparse; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const SparseKernels* make_sparse() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
