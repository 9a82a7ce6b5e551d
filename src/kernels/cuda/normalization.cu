// A team takes a row, and reads it again from the cache for each of its sums.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/normalization.hpp"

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
  explicit Normalization(Context& context) : context_(context) {}

  void normalize(DType dtype, const NormalizedRows& rows, void* out) const override {
    const auto run = [&]<class T, int N>() {
      launch_over_rows(Normalize<T, N>{Rows<T, N>(rows), static_cast<Pack<T, N>*>(out)});
    };
    visit_packs(dtype, rows, run, out);
  }

  void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                          void* weight_terms) const override {
    const auto run = [&]<class T, int N>() {
      using Elements = Pack<T, N>;
      launch_over_rows(NormalizeBackward<T, N>{Rows<T, N>(rows), static_cast<const Elements*>(d_out),
                                               static_cast<Elements*>(d_values), static_cast<Elements*>(weight_terms)});
    };
    visit_packs(dtype, rows, run, d_out, d_values, weight_terms);
  }

 private:
  template <class Kernel>
  void launch_over_rows(const Kernel& kernel) const {
    launch(context_, kernel.all.team.template grid<double>(context_, kernel.all.rows.count), kernel);
  }

  Context& context_;
};

}  // namespace

const NormalizationKernels& make_normalization(Context& context) { return *new Normalization(context); }

}  // namespace weft::kernels::cuda
