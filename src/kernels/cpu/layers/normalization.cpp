#include "kernels/layers/normalization.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layers/normalization.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// Of term(0), ..., term(length - 1), in double.
template <class Term>
HWY_INLINE double mean_of(Index length, const Term& term) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (Index i = 0; i < length; ++i) total += term(i);
  return total / static_cast<double>(length);
}

template <class T>
struct Row {
  HWY_INLINE Row(const NormalizedRows& rows, Index row)
      : values(static_cast<const T*>(rows.values) + row * rows.length),
        moments([&](const auto& term)
                    HWY_ATTR { return mean_of(rows.length, [&](Index i) { return term(values[i]); }); },
                rows.eps) {}
  HWY_INLINE T normalized(Index i) const { return moments.normalized(values[i]); }

  const T* values;
  RowMoments<T> moments;
};

template <class Body>
HWY_INLINE void for_each(Index length, const Body& body) {
#pragma omp simd
  for (Index i = 0; i < length; ++i) body(i);
}

// The weight and the bias of rows, with ones and zeros for those that are absent.
template <class T>
struct Affine {
  explicit Affine(const NormalizedRows& rows)
      : absent(backend().pool, rows.weight == nullptr || rows.bias == nullptr ? 2 * rows.length : 0),
        weight(given_or(rows.weight, absent.data(), rows.length, 1)),
        bias(given_or(rows.bias, absent.data() == nullptr ? nullptr : absent.data() + rows.length, rows.length, 0)) {}

  static const T* given_or(const void* given, T* spare, Index length, T value) {
    if (given == nullptr) std::fill_n(spare, length, value);
    return given == nullptr ? spare : static_cast<const T*>(given);
  }

  Scratch<T> absent;
  const T *weight, *bias;
};

// The steps of one row wait for each other, so a few rows go through each step together.
template <class T>
class RowGroup {
 public:
  static constexpr Index most_rows = 8;

  // Calls body(group) on groups that cover these rows.
  template <class Body>
  static void cover(const NormalizedRows& rows, Index begin, Index end, const Body& body) {
    const Index size = rows.length > 256 ? 1 : most_rows;
    for (; begin < end; begin += size) body(RowGroup(rows, begin, std::min(size, end - begin)));
  }

  void forward(const T* weight, const T* bias, T* out) const {
    each_row([&](Row<T> row, Index /*number*/, Index start) {
      for_each(length_, [=](Index i) { out[start + i] = row.normalized(i) * weight[i] + bias[i]; });
    });
  }

  // It adds the rows' shares to the gradients of the weight and the bias, unless those are null.
  void backward(const T* weight, const T* d_out, T* d_values, T* d_weight) const {
    const Index length = length_;
    std::array<T, most_rows> offsets = {}, slopes = {};
    each_row([&](Row<T> row, Index number, Index start) {
      T* g = d_values + start;  // the gradient of the normalized row, for now
      for_each(length, [=](Index i) { g[i] = d_out[start + i] * weight[i]; });
      offsets[number] = static_cast<T>(mean_of(length, [=](Index i) { return g[i]; }));
      slopes[number] = static_cast<T>(mean_of(length, [=](Index i) { return g[i] * row.normalized(i); }));
    });
    each_row([&](Row<T> row, Index number, Index start) {
      for_each(length, [=, g = d_values + start, offset = offsets[number], slope = slopes[number]](Index i) {
        g[i] = (g[i] - offset - slope * row.normalized(i)) * row.moments.scale;
      });
      if (d_weight == nullptr) return;
      for_each(length, [=](Index i) {
        d_weight[i] += d_out[start + i] * row.normalized(i);
        d_weight[length + i] += d_out[start + i];
      });
    });
  }

 private:
  RowGroup(const NormalizedRows& rows, Index first, Index count) : first_(first), length_(rows.length) {
    for (Index number = 0; number < count; ++number) rows_[number] = Row<T>(rows, first + number);
  }

  template <class Body>
  HWY_INLINE void each_row(const Body& body) const {
    Index number = 0;
    for (const auto& row : rows_) {
      if (!row) return;
      body(*row, number, (first_ + number) * length_);
      ++number;
    }
  }

  Index first_, length_;
  std::array<std::optional<Row<T>>, most_rows> rows_;
};

// Adds one item of the batch to the sums of a range of channels.
template <bool has_terms, class T>
void sum_item(const Channels& channels, const void* given_terms, Index item, Index first, Index last, double* sums) {
  const Index count = channels.extents.length, positions = channels.extents.inner;
  const auto *values = static_cast<const T*>(channels.values), *centre = static_cast<const T*>(channels.centre);
  const auto* terms = static_cast<const T*>(given_terms);
  const auto add = [=](Index channel, Index at, double& plain, double& products) {
    const double deviation = double{values[at]} - centre[channel], term = has_terms ? terms[at] : deviation;
    plain += term;
    products += term * deviation;
  };
  if (positions == 1) return for_each(count, [=](Index c) { add(c, item * count + c, sums[c], sums[count + c]); });
  for (Index c = first; c < last; ++c) {
    const Index start = (item * count + c) * positions;
    double plain = 0, products = 0;
#pragma omp simd reduction(+ : plain, products)
    for (Index at = start; at < start + positions; ++at) add(c, at, plain, products);
    sums[c] += plain;
    sums[count + c] += products;
  }
}

// A row is one channel of an item, or with a single position, all its channels.
template <bool is_backward, class T>
void map_rows(const Channels& channels, ChannelFactors<T> by, Index begin, Index end, T* out) {
  const Index count = channels.extents.length, positions = channels.extents.inner;
  const auto *values = static_cast<const T*>(channels.values), *centre = static_cast<const T*>(channels.centre);
  const auto map = [=](Index c, Index at) {
    const T y = standardized(values[at], centre[c], by.scale[c]) * by.slope[c] + by.offset[c];
    out[at] = is_backward ? (by.d_out[at] - y) * by.gain[c] : y;
  };
  for (Index row = begin; row < end; ++row) {
    if (positions == 1) {
      for_each(count, [=](Index c) { map(c, row * count + c); });
    } else {
      for_each(positions, [=, c = row % count](Index i) { map(c, row * positions + i); });
    }
  }
}

class Normalization final : public NormalizationKernels {
 public:
  void normalize(DType dtype, const NormalizedRows& rows, void* out) const override {
    visit_float(dtype, [&]<class T>() {
      const Affine<T> affine(rows);
      parallel_for(rows.count, 3 * rows.length, [&](Index begin, Index end) {
        RowGroup<T>::cover(rows, begin, end, [&](const RowGroup<T>& group) {
          group.forward(affine.weight, affine.bias, static_cast<T*>(out));
        });
      });
    });
  }

  // Each block of rows has its own sums for the weight and the bias, so that the threads do not change their order.
  void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                          void* d_weight_and_bias) const override {
    const Index block = std::clamp<Index>(rows.count / 16, 1, 32), blocks = ceil_div(rows.count, block);
    const Index width = d_weight_and_bias == nullptr ? 0 : 2 * rows.length;
    visit_float(dtype, [&]<class T>() {
      const Affine<T> affine(rows);
      const Scratch<T> sums(backend().pool, blocks * width);
      parallel_for(blocks, 6 * block * rows.length, [&](Index begin, Index end) {
        std::fill(sums.data() + begin * width, sums.data() + end * width, 0);
        for (Index number = begin; number < end; ++number) {
          RowGroup<T>::cover(rows, number * block, std::min((number + 1) * block, rows.count),
                             [&](const RowGroup<T>& group) {
                               group.backward(affine.weight, static_cast<const T*>(d_out), static_cast<T*>(d_values),
                                              sums.data() + number * width);
                             });
        }
      });
      if (width > 0) backend().reductions.sum({}, dtype, {1, blocks, width}, sums.data(), dtype, d_weight_and_bias);
    });
  }

  void sum_channels(const Channels& channels, const void* terms, double* sums) const override {
    const Index batch = channels.extents.outer, count = channels.extents.length, positions = channels.extents.inner;
    const Index block = ceil_div(std::max<Index>(min_parallel_work / count, 64), positions),
                blocks = ceil_div(batch, block);
    const Index tasks_of_block = positions == 1 ? 1 : count;
    const Scratch<double> partials(backend().pool, blocks * 2 * count);
    std::fill_n(partials.data(), blocks * 2 * count, 0);
    const auto add_item = visit_float(
        channels.dtype, [&]<class T>() { return terms == nullptr ? sum_item<false, T> : sum_item<true, T>; });
    parallel_for(blocks * tasks_of_block, 2 * block * positions * count / tasks_of_block, [&](Index begin, Index end) {
      for (Index number = begin / tasks_of_block; number * tasks_of_block < end; ++number) {
        const Index first = std::max<Index>(begin - number * count, 0), last = std::min(end - number * count, count);
        for (Index item = number * block; item < std::min((number + 1) * block, batch); ++item)
          add_item(channels, terms, item, first, last, partials.data() + number * 2 * count);
      }
    });
    backend().reductions.sum({}, DType::float64, {1, blocks, 2 * count}, partials.data(), DType::float64, sums);
  }

  void map_channels(const Channels& channels, const ChannelFactors<void>& factors, void* out) const override {
    const Index batch = channels.extents.outer, count = channels.extents.length, positions = channels.extents.inner;
    visit_float(channels.dtype, [&]<class T>() {
      const auto map = factors.d_out == nullptr ? map_rows<false, T> : map_rows<true, T>;
      parallel_for(positions == 1 ? batch : batch * count, positions == 1 ? count : positions,
                   [&](Index begin, Index end) { map(channels, factors.as<T>(), begin, end, static_cast<T*>(out)); });
    });
  }

  void for_each_channel(DType dtype, Index channels, const ChannelStep& step) const override {
    visit_float(dtype, [&]<class T>() {
      for (Index c = 0; c < channels; ++c)
        std::visit([&](const auto& chosen) { chosen.template at<T>(c, channels); }, step);
    });
  }

  void update_running(DType dtype, const RunningUpdate& update) const override {
    visit_float(dtype, [&]<class T>() {
      bool counts = true;
      for (Index c = 0; c < update.channels; ++c) counts &= std::isfinite(update.unbiased<T>(c));
      for (Index c = 0; c < update.channels; ++c) update.at<T>(c, counts);
    });
  }
};

const NormalizationKernels* make() { return new Normalization; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const NormalizationKernels* make_normalization() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
