#include "kernels/cpu/layers/pooling.hpp"

#include <algorithm>

#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layers/pooling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// Calls body(first pixel of the plane, row, first position of the row), counted through all the planes.
template <class Body>
void for_each_row(const Window& window, Index planes, const Body& body) {
  parallel_for(planes, window.positions() * (window.taps() + 4), [&](Index begin, Index end) {
    for (Index plane = begin; plane < end; ++plane) {
      for (Index row = 0; row < window.rows.output; ++row)
        body(plane * window.pixels(), row, plane * window.positions() + row * window.columns.output);
    }
  });
}

// The lanes take a window at every pixel, of which the stride then picks some. Windows at the borders, and those
// without an ordinary max, take window_max.
template <class T>
void max_of_row(Window window, const T* image, Index row, T* out, Index* winners) {
  using P = Wide<T>;
  constexpr Index stretch = 512, most_exact = Index{1} << 24;
  const Slide& slide = window.columns;
  const Index top = window.rows.first_within(row), bottom = window.rows.end_within(row);
  const Index starts = slide.input - (slide.kernel - 1) * slide.dilation;
  const bool suits_lanes = slide.stride <= P::lanes && (bottom - top) * slide.input <= most_exact;
  std::array<T, stretch> maxima, offsets;
  for (Index column = 0; column < slide.output;) {
    const Index first = slide.input_at(column, 0),
                count = first < 0 || !suits_lanes ? 0 : std::min(stretch, starts - first);
    for (Index i = 0; i < count; i += P::lanes) {
      P best = -infinity<T>, at = 0, nans = 0;
      for (Index y = top; y < bottom; y += window.rows.dilation) {
        for (Index x = 0; x < slide.kernel * slide.dilation; x += slide.dilation) {
          const P values = P::load(image + y * slide.input + first + i + x, count - i);
          nans = where(is_nan(values), values, nans);
          at = where(values > best, (y - top) * slide.input + x, at);
          best = larger(best, values);
        }
      }
      (best + nans).store(&maxima[i]);
      at.store(&offsets[i]);
    }
    for (Index i = 0; (i == 0 || i < count) && column < slide.output; i += slide.stride, ++column) {
      if (HWY_LIKELY(i < count && maxima[i] > -infinity<T>)) {
        out[column] = maxima[i];
        winners[column] = top * slide.input + first + i + static_cast<Index>(offsets[i]);
      } else {
        out[column] = window_max(window, image, row, column, winners[column]);
      }
    }
  }
}

template <class T>
void mean_of_row(Window window, const T* image, Index row, T* out) {
  for (Index column = 0; column < window.columns.output; ++column)
    out[column] = window_mean(window, image, row, column);
}

template <class T>
void spread_row(Window window, const T* d_out, const Index* winners, Index row, T* d_image) {
  if (row == 0) std::fill_n(d_image, window.pixels(), 0);
  for (Index column = 0; column < window.columns.output; ++column) {
    if (winners == nullptr) {
      const T share = d_out[column] / static_cast<T>(window.taps());
      window.for_each_pixel(row, column, [&](Index pixel) { d_image[pixel] += share; });
    } else if (winners[column] >= 0) {
      d_image[winners[column]] += d_out[column];
    }
  }
}

void pool(DType dtype, const Window& window, Index planes, const void* images, void* out, Index* winners) {
  visit_float(dtype, [&]<class T>() {
    for_each_row(window, planes, [&](Index image, Index row, Index first) {
      const T* from = static_cast<const T*>(images) + image;
      T* to = static_cast<T*>(out) + first;
      winners == nullptr ? mean_of_row(window, from, row, to) : max_of_row(window, from, row, to, winners + first);
    });
  });
}

void unpool(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners, void* d_images) {
  visit_float(dtype, [&]<class T>() {
    for_each_row(window, planes, [&](Index image, Index row, Index first) {
      spread_row(window, static_cast<const T*>(d_out) + first, winners == nullptr ? nullptr : winners + first, row,
                 static_cast<T*>(d_images) + image);
    });
  });
}

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

void pool_planes(DType dtype, const Window& window, Index planes, const void* images, void* out, Index* winners) {
  static auto* const widest = WEFT_WIDEST(pool);
  widest(dtype, window, planes, images, out, winners);
}

void unpool_planes(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners,
                   void* d_images) {
  static auto* const widest = WEFT_WIDEST(unpool);
  widest(dtype, window, planes, d_out, winners, d_images);
}

}  // namespace weft::kernels::cpu
#endif
