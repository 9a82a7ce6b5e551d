// The Chain and the Distances of linalg.hpp, for one line or one result on one thread, on either device.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/dispatch.hpp"
#include "kernels/linalg/linalg.hpp"

namespace weft::kernels {

// What a Chain carries from step to step. Integers wrap.
template <class T>
using Carried = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

// For `width` lines side by side, of which the first starts at `at`. `carried` has room for a value of each.
template <class T>
WEFT_HOST_DEVICE void follow_lines(const Chain& job, Index at, Index width, Carried<T>* __restrict carried) {
  const T* __restrict links = static_cast<const T*>(job.links), * __restrict terms = static_cast<const T*>(job.terms);
  T* __restrict out = static_cast<T*>(job.out);
  const Index length = job.extents.length, step = job.transposed ? -job.extents.inner : job.extents.inner;
  if (job.transposed) at -= (length - 1) * step;
  for (Index i = 0; i < width; ++i) carried[i] = out[at + i] = terms == nullptr ? links[at + i] : terms[at + i];
  for (Index k = 1; k < length; ++k, at += step) {
    const T* link = links + (job.transposed ? at : at + step);
    if (terms == nullptr) {
      for (Index i = 0; i < width; ++i) out[at + step + i] = static_cast<T>(carried[i] *= link[i]);
    } else {
      for (Index i = 0; i < width; ++i)
        out[at + step + i] = static_cast<T>(carried[i] = carried[i] * link[i] + terms[at + step + i]);
    }
  }
}

// `row` counts through the whole batch. The result overflows or vanishes only if the exact one does.
template <class T>
WEFT_HOST_DEVICE T distance_of(const Distances& job, Index row, Index column) {
  const T* left = static_cast<const T*>(job.left) + row * job.width;
  const T* right = static_cast<const T*>(job.right) + row / job.rows * job.width * job.columns + column;
  const auto squares = [&](double factor) {
    double total = 0;
    for (Index k = 0; k < job.width; ++k) {
      const double difference = (left[k] - right[k * job.columns]) * factor;
      total += difference * difference;
    }
    return total;
  };
  const double total = squares(1), factor = total > DBL_MAX ? 0x1p-600 : total < 0x1p-800 ? 0x1p600 : 1;
  return static_cast<T>(factor == 1 ? std::sqrt(total) : std::sqrt(squares(factor)) / factor);
}

// The gradient of coordinate `k` of that row. A distance of 0 has no slope.
template <class T>
WEFT_HOST_DEVICE T distance_gradient_of(const Distances& job, Index row, Index k) {
  const T left = static_cast<const T*>(job.left)[row * job.width + k];
  const T* right = static_cast<const T*>(job.right) + (row / job.rows * job.width + k) * job.columns;
  const T* lengths = static_cast<const T*>(job.lengths) + row * job.columns;
  const T* d_lengths = static_cast<const T*>(job.d_lengths) + row * job.columns;
  double total = 0;
  for (Index j = 0; j < job.columns; ++j)
    total += (lengths[j] == 0 ? 0 : (left - right[j]) / lengths[j]) * d_lengths[j];
  return static_cast<T>(total);
}

}  // namespace weft::kernels
