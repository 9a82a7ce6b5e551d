#include "kernels/normalization.hpp"

#include <cmath>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/normalization.cpp"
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

template <class T>
void forward_row(const NormalizedRows& rows, Index number, T* out) {
  const Row<T> row(rows, number);
  const auto *weight = static_cast<const T*>(rows.weight), *bias = static_cast<const T*>(rows.bias);
  for_each(rows.length, [=](Index i) { out[i] = row.normalized(i); });
  if (weight != nullptr) for_each(rows.length, [=](Index i) { out[i] *= weight[i]; });
  if (bias != nullptr) for_each(rows.length, [=](Index i) { out[i] += bias[i]; });
}

template <class T>
void backward_row(const NormalizedRows& rows, Index number, const T* d_out, T* d_values, T* weight_terms) {
  const Row<T> row(rows, number);
  if (weight_terms != nullptr) for_each(rows.length, [=](Index i) { weight_terms[i] = d_out[i] * row.normalized(i); });
  const T* g = d_out;  // the gradient of the normalized row
  if (const auto* weight = static_cast<const T*>(rows.weight); weight != nullptr) {
    for_each(rows.length, [=](Index i) { d_values[i] = d_out[i] * weight[i]; });
    g = d_values;
  }
  const auto offset = static_cast<T>(mean_of(rows.length, [=](Index i) { return g[i]; }));
  const auto slope = static_cast<T>(mean_of(rows.length, [=](Index i) { return g[i] * row.normalized(i); }));
  for_each(rows.length,
           [=](Index i) { d_values[i] = (g[i] - offset - slope * row.normalized(i)) * row.moments.scale; });
}

class Normalization final : public NormalizationKernels {
 public:
  void normalize(DType dtype, const NormalizedRows& rows, void* out) const override {
    visit_float(dtype, [&]<class T>() {
      parallel_for(rows.count, 3 * rows.length, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) forward_row(rows, row, static_cast<T*>(out) + row * rows.length);
      });
    });
  }

  void normalize_backward(DType dtype, const NormalizedRows& rows, const void* d_out, void* d_values,
                          void* weight_terms) const override {
    visit_float(dtype, [&]<class T>() {
      parallel_for(rows.count, 6 * rows.length, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          const Index first = row * rows.length;
          backward_row(rows, row, static_cast<const T*>(d_out) + first, static_cast<T*>(d_values) + first,
                       weight_terms == nullptr ? nullptr : static_cast<T*>(weight_terms) + first);
        }
      });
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
