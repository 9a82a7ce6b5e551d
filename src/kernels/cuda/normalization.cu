// A team takes a row, and reads it again from the cache for each of its sums.
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/normalization.hpp"

namespace weft::kernels::cuda {
namespace {

template <class T>
struct Row {
  const T* values;
  T mean, scale;

  __device__ T normalized(Index i) const { return (values[i] - mean) * scale; }
};

template <class T>
struct Rows {
  static constexpr Index usual_steps = 8;

  explicit Rows(const NormalizedRows& given)
      : rows(given), team(1, ceil_div(given.length, usual_steps), max_block_size) {}

  __device__ Steps own_columns() const { return {team.row(), rows.length, team.rows()}; }
  __device__ T weight(Index i) const { return rows.weight == nullptr ? T{1} : static_cast<const T*>(rows.weight)[i]; }

  // The whole team calls these two.
  template <class Term>
  __device__ double mean_of(const Term& term) const {
    double total = 0;
    for (const Index i : own_columns()) total += term(i);
    return team.combine(total, Sum<double>{}) / static_cast<double>(rows.length);
  }

  __device__ Row<T> row(Index number) const {
    const T* values = static_cast<const T*>(rows.values) + number * rows.length;
    const auto mean = static_cast<T>(mean_of([&](Index i) { return values[i]; }));
    const double variance = mean_of([&](Index i) {
      const double deviation = values[i] - mean;
      return deviation * deviation;
    });
    return {values, mean, static_cast<T>(1 / std::sqrt(variance + rows.eps))};
  }

  NormalizedRows rows;
  Team team;
};

template <class T>
struct Normalize {
  Rows<T> all;
  T* out;

  __device__ void operator()() const {
    const auto* bias = static_cast<const T*>(all.rows.bias);
    for (const Index number : all.team.items(all.rows.count)) {
      const Row<T> row = all.row(number);
      for (const Index i : all.own_columns())
        out[number * all.rows.length + i] = row.normalized(i) * all.weight(i) + (bias == nullptr ? T{0} : bias[i]);
    }
  }
};

template <class T>
struct NormalizeBackward {
  Rows<T> all;
  const T* d_out;
  T *d_values, *weight_terms;

  __device__ void operator()() const {
    for (const Index number : all.team.items(all.rows.count)) {
      const Row<T> row = all.row(number);
      const Index first = number * all.rows.length;
      const auto g = [&](Index i) { return d_out[first + i] * all.weight(i); };
      const auto offset = static_cast<T>(all.mean_of(g));
      const auto slope = static_cast<T>(all.mean_of([&](Index i) { return g(i) * row.normalized(i); }));
      for (const Index i : all.own_columns()) {
        d_values[first + i] = (g(i) - offset - slope * row.normalized(i)) * row.scale;
        if (weight_terms != nullptr) weight_terms[first + i] = d_out[first + i] * row.normalized(i);
      }
    }
  }
};

class Normalization final : public NormalizationKernels {
 public:
  explicit Normalization(Context& context) : context_(context) {}

  void normalize(DType dtype, const NormalizedRows& rows, void* out) const override {
    visit_float(dtype, [&]<class T>() { launch_over_rows(Normalize<T>{Rows<T>(rows), static_cast<T*>(out)}); });
  }

  void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                          void* weight_terms) const override {
    visit_float(dtype, [&]<class T>() {
      launch_over_rows(NormalizeBackward<T>{Rows<T>(rows), static_cast<const T*>(d_out), static_cast<T*>(d_values),
                                            static_cast<T*>(weight_terms)});
    });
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
