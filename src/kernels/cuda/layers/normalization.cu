// For LayerNorm a team takes a row, and reads it again from the cache for each of its sums.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/layers/normalization.hpp"

namespace weft::kernels::cuda {
namespace {

// Columns are counted in packs of N.
template <class T, int N>
struct Rows {
  using Elements = Pack<T, N>;
  static constexpr Index usual_steps = 8;

  explicit Rows(const NormalizedRows& given)
      : rows(given), packs(given.length / N), team(1, ceil_div(given.length, usual_steps), max_block_size) {}

  __device__ Steps own_columns() const { return {team.row(), packs, team.rows()}; }
  __device__ const Elements* row(Index number) const {
    return static_cast<const Elements*>(rows.values) + number * packs;
  }
  __device__ Elements weight(Index column) const { return optional(rows.weight, column, 1); }
  __device__ Elements bias(Index column) const { return optional(rows.bias, column, 0); }
  static __device__ Elements optional(const void* values, Index column, T otherwise) {
    if (values == nullptr) return Elements::filled(otherwise);
    return static_cast<const Elements*>(values)[column];
  }

  // The whole team calls these three.
  __device__ double mean_from(double own_total) const {
    return team.combine(own_total, Sum<double, double>{}) / static_cast<double>(rows.length);
  }

  template <class Term>
  __device__ double mean_of(const Elements* values, const Term& term) const {
    double total = 0;
    for (const Index column : own_columns()) {
      const Elements x = values[column];
      for (int i = 0; i < N; ++i) total += term(x[i]);
    }
    return mean_from(total);
  }

  __device__ RowMoments<T> moments(const Elements* values) const {
    return {[&](const auto& term) { return mean_of(values, term); }, rows.eps};
  }

  NormalizedRows rows;
  Index packs;
  Team team;
};

template <class T, int N>
struct Normalize {
  using Elements = Pack<T, N>;
  Rows<T, N> all;
  Elements* out;

  __device__ void operator()() const {
    for (const Index number : all.team.items(all.rows.count)) {
      const Elements* values = all.row(number);
      const RowMoments<T> moments = all.moments(values);
      for (const Index column : all.own_columns()) {
        const Elements weight = all.weight(column), bias = all.bias(column);
        Elements x = values[column];
        for (int i = 0; i < N; ++i) x[i] = moments.normalized(x[i]) * weight[i] + bias[i];
        out[number * all.packs + column] = x;
      }
    }
  }
};

template <class T, int N>
struct NormalizeBackward {
  using Elements = Pack<T, N>;
  Rows<T, N> all;
  const Elements* d_out;
  Elements *d_values, *weight_terms;

  __device__ void operator()() const {
    for (const Index number : all.team.items(all.rows.count)) {
      const Elements* values = all.row(number);
      const RowMoments<T> moments = all.moments(values);
      const Index first = number * all.packs;
      double offsets = 0, slopes = 0;
      for (const Index column : all.own_columns()) {
        const Elements x = values[column], g = d_out[first + column], weight = all.weight(column);
        for (int i = 0; i < N; ++i) {
          const T d_normalized = rounded_product(g[i], weight[i]);
          offsets += d_normalized;
          slopes += d_normalized * moments.normalized(x[i]);
        }
      }
      const auto offset = static_cast<T>(all.mean_from(offsets)), slope = static_cast<T>(all.mean_from(slopes));
      for (const Index column : all.own_columns()) {
        const Elements x = values[column], g = d_out[first + column], weight = all.weight(column);
        Elements d_x, d_weight;
        for (int i = 0; i < N; ++i) {
          d_x[i] = (rounded_product(g[i], weight[i]) - offset - slope * moments.normalized(x[i])) * moments.scale;
          d_weight[i] = g[i] * moments.normalized(x[i]);
        }
        d_values[first + column] = d_x;
        if (weight_terms != nullptr) weight_terms[first + column] = d_weight;
      }
    }
  }
};

// The middle axis is the batch if there is one position, and else the positions. `partials` are (2, shares,
// channels), where a share is a part of the batch, or of one item's positions.
struct SumChannels {
  Extents extents;
  const float *values, *centre, *terms;
  AxisSplit split;
  Index shares;
  double* partials;

  __device__ void operator()() const {
    const Team& team = split.team;
    for (const Index item : team.items(split.tasks)) {
      const Team::Place place = team.place(item);
      const AxisSplit::Part part = split.part(place);
      const Index channel = extents.inner == 1 ? place.column : part.outer % extents.length;
      double plain = 0, products = 0;
      for (int step = 0; step < part.steps; ++step) {
        const Index at =
            (part.outer * split.length + part.first + Index{step} * team.rows()) * team.width() + place.column;
        const double deviation = double{values[at]} - centre[channel];
        const double term = terms == nullptr ? deviation : terms[at];
        plain += term;
        products += term * deviation;
      }
      plain = team.combine(plain, Sum<double, double>{});
      products = team.combine(products, Sum<double, double>{});
      if (!place.active || team.row() != 0) continue;
      const Index share = part.outer / extents.length * split.parts.value() + part.number;
      partials[share * extents.length + channel] = plain;
      partials[(shares + share) * extents.length + channel] = products;
    }
  }
};

struct MapChannels {
  const float *values, *centre;
  ChannelFactors<float> by;
  Index count;
  Divisor positions, numbers;
  float* out;

  __device__ void operator()() const {
    for (const Index at : grid_stride(count)) {
      const auto [row, position] = positions.divide(at);
      const auto [item, c] = numbers.divide(row);
      const float y = standardized(values[at], centre[c], by.scale[c]) * by.slope[c] + by.offset[c];
      out[at] = by.d_out == nullptr ? y : (by.d_out[at] - y) * by.gain[c];
    }
  }
};

template <class Step>
struct ForEachChannel {
  Step step;
  Index channels;

  __device__ void operator()() const {
    for (const Index c : grid_stride(channels)) step.template at<float>(c, channels);
  }
};

// One team takes all the channels, since each needs to know whether the others are finite.
template <class T>
struct UpdateRunning {
  RunningUpdate update;
  Team team;

  __device__ void operator()() const {
    for ([[maybe_unused]] const Index item : team.items(1)) {
      const Steps own = {team.row(), update.channels, team.rows()};
      Index spoilt = 0;
      for (const Index c : own) spoilt += std::isfinite(update.unbiased<T>(c)) ? 0 : 1;
      spoilt = team.combine(spoilt, Sum<Index>{});
      for (const Index c : own) update.at<T>(c, spoilt == 0);
    }
  }
};

// Calls visitor.operator()<T, N>() with the widest packs that suit the rows and the other arrays.
template <class Visitor, class... Pointers>
void visit_packs(DType dtype, const NormalizedRows& rows, const Visitor& visitor, Pointers... others) {
  visit_float(dtype, [&]<class T>() {
    const bool packed =
        rows.length % pack_size<T> == 0 && are_aligned<T>(rows.values, rows.weight, rows.bias, others...);
    visit_packing<pack_size<T>>(packed, [&]<int N>() { visitor.template operator()<T, N>(); });
  });
}

class Normalization final : public NormalizationKernels {
 public:
  Normalization(Context& context, const ReductionKernels& reductions) : context_(context), reductions_(reductions) {}

  void normalize(DType dtype, const NormalizedRows& rows, void* out) const override {
    const auto run = [&]<class T, int N>() {
      launch_over_rows(Normalize<T, N>{Rows<T, N>(rows), static_cast<Pack<T, N>*>(out)});
    };
    visit_packs(dtype, rows, run, out);
  }

  void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                          void* d_weight_and_bias) const override {
    const auto run = [&]<class T, int N>() {
      using Elements = Pack<T, N>;
      const Scratch<Elements> terms(context_.pool(), d_weight_and_bias == nullptr ? 0 : rows.count * rows.length / N);
      launch_over_rows(NormalizeBackward<T, N>{Rows<T, N>(rows), static_cast<const Elements*>(d_out),
                                               static_cast<Elements*>(d_values), terms.data()});
      if (d_weight_and_bias == nullptr) return;
      const Extents down{1, rows.count, rows.length};
      reductions_.sum({}, dtype, down, terms.data(), dtype, d_weight_and_bias);
      reductions_.sum({}, dtype, down, d_out, dtype, static_cast<T*>(d_weight_and_bias) + rows.length);
    };
    visit_packs(dtype, rows, run, d_out, d_values);
  }

  void sum_channels(const Channels& channels, const void* terms, double* sums) const override {
    const auto [batch, count, positions] = channels.extents;
    const AxisSplit split = positions == 1 ? AxisSplit(1, batch, count) : AxisSplit(batch * count, positions, 1);
    const Index shares = split.parts.value() * (positions == 1 ? 1 : batch);
    const Scratch<double> partials(context_.pool(), shares > 1 ? 2 * shares * count : 0);
    launch(context_, split.team.grid<double>(context_, split.tasks),
           SumChannels{channels.extents, floats(channels.values), floats(channels.centre), floats(terms), split, shares,
                       shares > 1 ? partials.data() : sums});
    if (shares > 1) reductions_.sum({}, DType::float64, {2, shares, count}, partials.data(), DType::float64, sums);
  }

  void map_channels(const Channels& channels, const ChannelFactors<void>& factors, void* out) const override {
    const auto [batch, count, positions] = channels.extents;
    const Index size = batch * count * positions;
    launch(context_, grid_for(context_, size),
           MapChannels{floats(channels.values), floats(channels.centre), factors.as<float>(), size, Divisor(positions),
                       Divisor(count), static_cast<float*>(out)});
  }

  void for_each_channel(DType /*float32*/, Index channels, const ChannelStep& step) const override {
    std::visit(
        [&]<class Step>(const Step& chosen) {
          launch(context_, grid_for(context_, channels), ForEachChannel<Step>{chosen, channels});
        },
        step);
  }

  void update_running(DType dtype, const RunningUpdate& update) const override {
    const Team team(1, update.channels, max_block_size);
    visit_float(dtype, [&]<class T>() {
      launch(context_, team.grid<Index>(context_, 1), UpdateRunning<T>{update, team});
    });
  }

 private:
  static const float* floats(const void* data) { return static_cast<const float*>(data); }

  template <class Kernel>
  void launch_over_rows(const Kernel& kernel) const {
    launch(context_, kernel.all.team.template grid<double>(context_, kernel.all.rows.count), kernel);
  }

  Context& context_;
  const ReductionKernels& reductions_;
};

}  // namespace

const NormalizationKernels& make_normalization(Context& context, const ReductionKernels& reductions) {
  return *new Normalization(context, reductions);
}

}  // namespace weft::kernels::cuda
