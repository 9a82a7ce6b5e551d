#include "kernels/cpu/linalg/loops.hpp"

#include <array>
#include <vector>

#include "base/shapes.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/linalg/elements.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linalg/loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/small_products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// The columns that one task takes of a Chain, or one pass of Distances.
constexpr Index stretch = 512;

template <class T>
void follow_chain(const Chain& job) {
  const Index length = job.extents.length, inner = job.extents.inner, tiles = ceil_div(inner, stretch);
  parallel_for(job.extents.outer * tiles, 2 * length * std::min(inner, stretch), [&](Index begin, Index end) HWY_ATTR {
    const Chain own = job;  // no store can change a copy
    if (inner == 1) {
      Carried<T> carried = 0;
      for (Index line = begin; line < end; ++line) follow_lines<T>(own, line * length, 1, &carried);
      return;
    }
    std::array<Carried<T>, stretch> carried;
    for (Index task = begin; task < end; ++task) {
      const Index first = task % tiles * stretch;
      follow_lines<T>(own, task / tiles * length * inner + first, std::min(stretch, inner - first), carried.data());
    }
  });
}

// Four rows against the `count` columns from `column`, which fit two packs. A sum that may have left the range is
// computed again.
template <class T>
HWY_INLINE void measure_block(const Distances& job, const std::array<Index, 4>& rows, const T* right, Index column,
                              Index count) {
  using P = Wide<T>;
  constexpr T least = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
  const T* left = static_cast<const T*>(job.left);
  const Index width = job.width, columns = job.columns;
  std::array<P, 8> totals{0, 0, 0, 0, 0, 0, 0, 0};
  for (Index k = 0; k < width; ++k) {
    const T* from = right + k * columns + column;
    const P first = P::load(from, count), second = count > P::lanes ? P::load(from + P::lanes, count - P::lanes) : 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const P difference = left[rows[i / 2] * width + k] - (i % 2 == 0 ? first : second);
      totals[i] = multiply_add(difference, difference, totals[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    const Index offset = i % 2 * P::lanes, kept = std::min(count - offset, P::lanes);
    if (kept <= 0) continue;
    T* out = static_cast<T*>(job.lengths) + rows[i / 2] * columns + column + offset;
    const Lanes<typename P::Tag> is_safe{hn::And((totals[i] > least).mask, (totals[i] < infinity<T>).mask)};
    where(is_safe, P(hn::Sqrt(totals[i].v)), -1).store(out, kept);
    if (HWY_LIKELY(hn::AllTrue(typename P::Tag(), is_safe.mask))) continue;
    for (Index j = 0; j < kept; ++j)
      out[j] = out[j] < 0 ? distance_of<T>(job, rows[i / 2], column + offset + j) : out[j];
  }
}

// Neighbouring tasks share a stretch of the right side, which so stays in the cache.
template <class T>
void measure_lengths(const Distances& job) {
  const Index blocks = ceil_div(job.rows, 4), tiles = ceil_div(job.columns, stretch);
  const Index work = std::min(job.columns, stretch) * (job.width + 8);
  parallel_for(job.batch * tiles * blocks, work, [&](Index begin, Index end) HWY_ATTR {
    constexpr Index step = 2 * Wide<T>::lanes;
    for (Index task = begin; task < end; ++task) {
      const Index item = task / blocks / tiles, first = task / blocks % tiles * stretch;
      const Index last = std::min(first + stretch, job.columns);
      const T* right = static_cast<const T*>(job.right) + item * job.width * job.columns;
      std::array<Index, 4> rows;  // the last one repeats to fill its block
      for (Index i = 0; i < 4; ++i) rows[i] = item * job.rows + std::min(task % blocks * 4 + i, job.rows - 1);
      Index column = first;
      for (; column + step <= last; column += step) measure_block(job, rows, right, column, step);
      if (column < last) measure_block(job, rows, right, column, last - column);
    }
  });
}

// The weights of the differences in `count` columns from `first`: each one's cotangent over its length. Where that
// quotient could vanish, it is NaN.
template <class T>
HWY_INLINE void find_weights(const Distances& job, Index row, Index first, Index count, T* weights) {
  using P = Wide<T>;
  const T* lengths = static_cast<const T*>(job.lengths) + row * job.columns + first;
  const T* d_lengths = static_cast<const T*>(job.d_lengths) + row * job.columns + first;
  for (Index j = 0; j < count; j += P::lanes) {
    const P length = P::load(lengths + j, count - j), usual = where(length == 0, infinity<T>, length);
    (P::load(d_lengths + j, count - j) / where(length > 1e12, std::numeric_limits<T>::quiet_NaN(), usual))
        .store(weights + j);
  }
}

// Three rows and two coordinates at a time fill AVX2's registers.
constexpr int gradient_rows = 3;
constexpr Index gradient_columns = 1024;
using GradientRows = std::array<Index, gradient_rows>;

// Adds the gradients of some rows from those columns. The totals have a row for each.
template <class T>
HWY_INLINE void add_gradients(const Distances& job, const GradientRows& rows, Index first, Index count,
                              double* totals) {
  using P = Wide<T>;
  const Index width = job.width, columns = job.columns;
  const T* left = static_cast<const T*>(job.left);
  const T* right = static_cast<const T*>(job.right) + rows[0] / job.rows * width * columns + first;
  std::array<std::array<T, gradient_columns>, gradient_rows> weights;
  for (int i = 0; i < gradient_rows; ++i) find_weights(job, rows[i], first, count, weights[i].data());
  for (Index k = 0; k < width; k += 2) {
    std::array<const T*, 2> others;
    std::array<P, 6> own{0, 0, 0, 0, 0, 0}, sums = own;
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i) {
      const Index axis = std::min(k + i % 2, width - 1);
      own[i] = left[rows[i / 2] * width + axis];
      others[i % 2] = right + axis * columns;
    }
    const auto add = [&](Index j, Index lanes) HWY_ATTR {
#pragma GCC unroll 6
      for (int i = 0; i < 6; ++i)
        sums[i] = multiply_add(P::load(&weights[i / 2][j]), own[i] - P::load(others[i % 2] + j, lanes), sums[i]);
    };
    Index j = 0;
    for (; j + P::lanes <= count; j += P::lanes) add(j, P::lanes);
    if (j < count) add(j, count - j);
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i) {
      if (k + i % 2 < width) totals[i / 2 * width + k + i % 2] += sums[i].sum();
    }
  }
}

// A total that is not finite is computed again.
template <class T>
void measure_gradient(const Distances& job) {
  const Index blocks = ceil_div(job.rows, gradient_rows), width = job.width;
  parallel_for(job.batch * blocks, job.columns * (width + 8) / 2, [&](Index begin, Index end) HWY_ATTR {
    std::vector<double> totals;
    for (Index task = begin; task < end; ++task) {
      GradientRows rows;  // the last one repeats to fill its block
      for (int i = 0; i < gradient_rows; ++i)
        rows[i] = task / blocks * job.rows + std::min(task % blocks * gradient_rows + i, job.rows - 1);
      totals.assign(gradient_rows * width, 0);
      for (Index first = 0; first < job.columns; first += gradient_columns)
        add_gradients<T>(job, rows, first, std::min(gradient_columns, job.columns - first), totals.data());
      for (int i = 0; i < gradient_rows; ++i) {
        T* out = static_cast<T*>(job.d_left) + rows[i] * width;
        const double* total = &totals[i * width];
        for (Index k = 0; k < width; ++k)
          out[k] = std::isfinite(total[k]) ? static_cast<T>(total[k]) : distance_gradient_of<T>(job, rows[i], k);
      }
    }
  });
}

// Solves for four unknowns at a time. A transposed system first subtracts the known ones from these, and any other
// then subtracts these from the later ones. Only the last group can be short, and no unknown is later than it.
template <class T>
void substitute_column(const Substitution& job, Index column) {
  const Index n = job.size;
  const bool is_lower = job.form == Substitution::Form::lower, ascends = is_lower != job.transposed;
  const T* a = static_cast<const T*>(job.factors) + column / job.count * n * n;
  T* x = static_cast<T*>(job.b) + column * n;
  for (Index done = 0; done < n; done += 4) {
    const Index count = std::min<Index>(4, n - done), first = ascends ? done : n - done - count;
    const Index top = is_lower ? first + count : 0, length = is_lower ? n - top : first;
    const T *rest = a + first * n + top, *square = a + first * n + first;
    std::array<T, 4> own = {};
    if (job.transposed) dot_rows<4>(count, length, rest, n, x + top, own.data(), 1);
    const auto place = [&](Index step) { return ascends ? step : count - 1 - step; };
    for (Index step = 0; step < count; ++step) {
      const Index i = place(step);
      T total = x[first + i] - own[i];
      for (Index earlier = 0; earlier < step; ++earlier) {
        const Index j = place(earlier);
        total -= square[job.transposed ? i * n + j : j * n + i] * own[j];
      }
      x[first + i] = own[i] = total / square[i * n + i];
    }
    if (job.transposed) continue;
#pragma omp simd
    for (Index k = 0; k < length; ++k)
      x[top + k] -= (rest[k] * own[0] + rest[n + k] * own[1]) + (rest[2 * n + k] * own[2] + rest[3 * n + k] * own[3]);
  }
}

void substitute(DType dtype, const Substitution& job) {
  visit_float(dtype, [&]<class T>() {
    parallel_for(job.batch * job.count, job.size * job.size / 2, [&](Index begin, Index end) {
      for (Index column = begin; column < end; ++column) substitute_column<T>(job, column);
    });
  });
}

void follow(DType dtype, const Chain& job) {
  visit_wide(dtype, [&]<class T>() { follow_chain<T>(job); });
}

void measure(DType dtype, const Distances& job) {
  visit_float(dtype, [&]<class T>() { job.d_left == nullptr ? measure_lengths<T>(job) : measure_gradient<T>(job); });
}

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

void follow_in_packs(DType dtype, const Chain& job) { WEFT_WIDEST(follow)(dtype, job); }
void substitute_in_packs(DType dtype, const Substitution& job) { WEFT_WIDEST(substitute)(dtype, job); }
void measure_in_packs(DType dtype, const Distances& job) { WEFT_WIDEST(measure)(dtype, job); }

}  // namespace weft::kernels::cpu
#endif
