#include "kernels/reductions.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/shapes.hpp"
#include "kernels/cpu/accumulate.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reductions.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// Sums of doubles run in plain doubles here, and mend_sums computes again those that overflow.
template <class F, class T>
using Partial = std::conditional_t<std::is_same_v<T, double>, double, Total<F, T>>;

// Calls body(outer, first column, width) for each tile of each outer position.
template <class Body>
void for_each_tile(Extents extents, const Body& body) {
  const Index tiles = ceil_div(extents.inner, tile_width);
  parallel_for(extents.outer * tiles, extents.length * std::min(extents.inner, tile_width),
               [&](Index begin, Index end) {
                 for (Index task = begin; task < end; ++task) {
                   const Index outer = tiles == 1 ? task : task / tiles;
                   const Index column = (task - outer * tiles) * tile_width;
                   body(outer, column, std::min(tile_width, extents.inner - column));
                 }
               });
}

// Reduces `rows` rows, `stride` apart, of `width` columns. Elements go through `lift`, and totals through `finish`.
template <class F, class T, class Out, class Lift, class Finish>
void reduce_columns(const T* in, Index rows, Index stride, Index width, Out* out, Lift lift, Finish finish) {
  std::array<Partial<F, T>, tile_width> totals;
  // Narrow rows without gaps are read several at a time, as if they were one wide row.
  constexpr Index wide = 64;
  const Index fold = width == stride && width < wide && rows * width >= 2 * wide ? wide / width : 1;
  for (Index i = 0; i < fold * width; ++i) totals[i] = lift(in[i]);
  Index row = fold;
  for (; row + fold <= rows; row += fold) accumulate<F>(totals.data(), in + row * stride, fold * width, 1, lift);
  accumulate<F>(totals.data(), in + row * stride, (rows - row) * width, 1, lift);
  for (Index i = 1; i < fold; ++i) accumulate<F>(totals.data(), totals.data() + i * width, width);
  for (Index i = 0; i < width; ++i) out[i] = static_cast<Out>(finish(totals[i]));
}

// A long axis is reduced in parts, whose length depends on the shape alone, and then the parts are reduced.
template <class F, class T, class Out, class Lift = std::identity, class Finish = std::identity>
void reduce_axis(Extents extents, const T* in, Out* out, Lift lift = {}, Finish finish = {}) {
  const Index length = extents.length, inner = extents.inner;
  const Index part_length = std::max<Index>(min_parallel_work / inner, 256);
  const Index parts = ceil_div(length, part_length);
  if (parts == 1) {
    return for_each_tile(extents, [&](Index outer, Index column, Index width) {
      reduce_columns<F>(in + outer * length * inner + column, length, inner, width, out + outer * inner + column, lift,
                        finish);
    });
  }
  const Scratch<Partial<F, T>> partials(backend().pool, extents.outer * parts * inner);
  for_each_tile({extents.outer * parts, part_length, inner}, [&](Index part, Index column, Index width) {
    const Index first = part % parts * part_length;
    reduce_columns<F>(in + (part / parts * length + first) * inner + column, std::min(part_length, length - first),
                      inner, width, partials.data() + part * inner + column, lift, std::identity());
  });
  reduce_axis<F>({extents.outer, parts, inner}, partials.data(), out, std::identity(), finish);
}

template <bool squares>
struct ScaledTerm {
  double factor;

  double operator()(float x) const { return squares ? double{x} * x : x; }  // a float needs no scaling
  double operator()(double x) const { return squares ? (x * factor) * (x * factor) : x * factor; }
};

struct ScaledTotal {
  Summation summation;
  double factor;

  double operator()(double total) const { return summation.finish(total, factor); }
};

template <class T, class Out>
void add_up(Summation summation, double factor, Extents extents, const T* in, Out* out) {
  const ScaledTotal finish{summation, factor};
  if (summation.terms == Summation::Of::values)
    return reduce_axis<fn::Add>(extents, in, out, ScaledTerm<false>{factor}, finish);
  reduce_axis<fn::Add>(extents, in, out, ScaledTerm<true>{factor}, finish);
}

// Computes again, at another scale, those results that may have left the range of a double on the way.
void mend_sums(Summation summation, Extents extents, const double* in, double* out) {
  const Index count = extents.outer * extents.inner;
  for (const double factor : {double_shrink, 1 / double_shrink}) {
    const auto is_lost = [&](double x) {
      return factor < 1 ? !std::isfinite(x) : summation.root && x < 1 / large_double;
    };
    if (std::none_of(out, out + count, is_lost)) continue;
    const Scratch<double> again(backend().pool, count);
    add_up(summation, factor, extents, in, again.data());
    for (Index i = 0; i < count; ++i) out[i] = is_lost(out[i]) ? again.data()[i] : out[i];
  }
}

template <class T>
void locate_extreme(bool largest, Extents extents, const T* in, Index* out) {
  for_each_tile(extents, [&](Index outer, Index column, Index width) {
    const T* row = in + outer * extents.length * extents.inner + column;
    Index* positions = out + outer * extents.inner + column;
    std::array<T, tile_width> best;
    std::copy_n(row, width, best.begin());
    std::fill_n(positions, width, 0);
    for (Index position = 1; position < extents.length; ++position) {
      row += extents.inner;
      for (Index i = 0; i < width; ++i) {
        const bool beats = (largest ? row[i] > best[i] : row[i] < best[i]) || fn::is_nan(row[i]);
        if (!beats || fn::is_nan(best[i])) continue;
        best[i] = row[i];
        positions[i] = position;
      }
    }
  });
}

template <class T>
void running_sums(Extents extents, const T* in, T* out) {
  for_each_tile(extents, [&](Index outer, Index column, Index width) {
    std::array<Total<fn::Add, T>, tile_width> totals;
    std::fill_n(totals.begin(), width, 0);
    for (Index position = 0; position < extents.length; ++position) {
      const Index at = (outer * extents.length + position) * extents.inner + column;
      accumulate<fn::Add>(totals.data(), in + at, width);
      for (Index i = 0; i < width; ++i) out[at + i] = static_cast<T>(totals[i]);
    }
  });
}

template <class T>
void softmax_row(Softmax form, const T* in, Index length, T* out) {
  using P = Wide<T>;
  P peaks = -infinity<T>;
  for (Index i = 0; i < length; i += P::lanes) peaks = larger(peaks, P::load(in + i, length - i, -infinity<T>));
  const T peak = peaks.max();
  const T shift = peak == -infinity<T> || (peak == infinity<T> && form == Softmax::logsumexp) ? 0 : peak;

  constexpr Index stretch = 1024;  // what is added up in T before it goes into the double
  double total = 0;
  for (Index first = 0; first < length; first += stretch) {
    P sums = 0;
    for (Index i = first; i < std::min(first + stretch, length); i += P::lanes) {
      const P powers = exp(P::load(in + i, length - i, -infinity<T>) - shift);
      if (form == Softmax::softmax) powers.store(out + i, length - i);
      sums = sums + powers;
    }
    total += sums.sum();
  }

  if (form == Softmax::logsumexp) {
    *out = static_cast<T>(shift + std::log(total));
  } else if (form == Softmax::softmax) {
    const auto divisor = static_cast<T>(total == 0 ? 1 : total);
    for (Index i = 0; i < length; ++i) out[i] /= divisor;
  } else {
    const auto log_total = static_cast<T>(total == 0 ? 0 : std::log(total));
    for (Index i = 0; i < length; ++i) out[i] = (in[i] - shift) - log_total;
  }
}

class Reductions final : public ReductionKernels {
 public:
  void sum(Summation summation, DType dtype, Extents extents, const void* in, DType result, void* out) const override {
    visit_float(dtype, [&]<class T>() {
      visit_float(result, [&]<class Out>() {
        add_up(summation, 1, extents, static_cast<const T*>(in), static_cast<Out*>(out));
      });
    });
    if (dtype == DType::float64 && result == dtype)
      mend_sums(summation, extents, static_cast<const double*>(in), static_cast<double*>(out));
  }

  void reduce(Reduction reduction, DType dtype, Extents extents, const void* in, void* out) const override {
    visit_reduction(reduction, [&]<class F>() {
      visit_any(dtype, [&]<class T>() {
        if constexpr (!std::is_same_v<F, fn::Add> || std::is_integral_v<T>)
          reduce_axis<F>(extents, static_cast<const T*>(in), static_cast<Partial<F, T>*>(out));
      });
    });
  }

  void locate(Reduction extreme, DType dtype, Extents extents, const void* in, Index* out) const override {
    visit_any(dtype,
              [&]<class T>() { locate_extreme(extreme == Reduction::max, extents, static_cast<const T*>(in), out); });
  }

  void cumsum(DType dtype, Extents extents, const void* in, void* out) const override {
    visit_wide(dtype, [&]<class T>() { running_sums(extents, static_cast<const T*>(in), static_cast<T*>(out)); });
  }

  void softmax(Softmax form, DType dtype, Index rows, Index length, const void* in, void* out) const override {
    const Index out_length = form == Softmax::logsumexp ? 1 : length;
    visit_float(dtype, [&]<class T>() {
      parallel_for(rows, 4 * length, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          softmax_row(form, static_cast<const T*>(in) + row * length, length, static_cast<T*>(out) + row * out_length);
        }
      });
    });
  }
};

const ReductionKernels* make() { return new Reductions; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const ReductionKernels* make_reductions() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
