#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/windows.hpp"

namespace weft::kernels::cuda {
namespace {

// Splits a position in a dense (outer, rows, columns) array.
struct Planes {
  struct Place {
    Index outer, row, column;
  };

  Divisor rows, columns;

  __device__ Place operator()(Index position) const {
    const auto [line, column] = columns.divide(position);
    const auto [outer, row] = rows.divide(line);
    return {outer, row, column};
  }
};

Planes planes_of(const Window& window, Index Slide::*extent) {
  return {Divisor(window.rows.*extent), Divisor(window.columns.*extent)};
}

template <class T>
struct Unfold {
  Window window;
  Planes positions, taps;
  Index count;
  T fill;
  const T* images;
  T* patches;

  __device__ void operator()() const {
    for (const Index i : grid_stride(count)) {
      const Planes::Place position = positions(i), tap = taps(position.outer);
      const Index y = window.rows.input_at(position.row, tap.row);
      const Index x = window.columns.input_at(position.column, tap.column);
      const bool within = y >= 0 && y < window.rows.input && x >= 0 && x < window.columns.input;
      patches[i] = within ? images[tap.outer * window.pixels() + y * window.columns.input + x] : fill;
    }
  }
};

// Each pixel looks for the taps that read it, so nothing is written twice.
template <class T>
struct Fold {
  Window window;
  Planes pixels;
  Divisor row_stride, column_stride;
  Index count;
  const T* patches;
  T* images;

  // The position from which a tap reads an element, or -1.
  __device__ static Index reader_of(const Slide& slide, const Divisor& stride, Index element, Index tap) {
    const Index distance = element - slide.input_at(0, tap);
    if (distance < 0) return -1;
    const auto [position, remainder] = stride.divide(distance);
    return remainder == 0 && position < slide.output ? position : -1;
  }

  __device__ void operator()() const {
    for (const Index i : grid_stride(count)) {
      const Planes::Place pixel = pixels(i);
      T total = 0;
      for (Index row_tap = 0; row_tap < window.rows.kernel; ++row_tap) {
        const Index row = reader_of(window.rows, row_stride, pixel.row, row_tap);
        for (Index column_tap = 0; row >= 0 && column_tap < window.columns.kernel; ++column_tap) {
          const Index column = reader_of(window.columns, column_stride, pixel.column, column_tap);
          const Index tap = pixel.outer * window.taps() + row_tap * window.columns.kernel + column_tap;
          if (column >= 0) total += patches[tap * window.positions() + row * window.columns.output + column];
        }
      }
      images[i] = total;
    }
  }
};

}  // namespace

void unfold_windows(const Context& context, DType dtype, const Window& window, Index planes, double fill,
                    const void* images, void* patches) {
  const Index count = planes * window.taps() * window.positions();
  visit_float(dtype, [&]<class T>() {
    launch(context, grid_for(context, count),
           Unfold<T>{window, planes_of(window, &Slide::output), planes_of(window, &Slide::kernel), count,
                     static_cast<T>(fill), static_cast<const T*>(images), static_cast<T*>(patches)});
  });
}

void fold_windows(const Context& context, DType dtype, const Window& window, Index planes, const void* patches,
                  void* images) {
  const Index count = planes * window.pixels();
  visit_float(dtype, [&]<class T>() {
    launch(context, grid_for(context, count),
           Fold<T>{window, planes_of(window, &Slide::input), Divisor(window.rows.stride),
                   Divisor(window.columns.stride), count, static_cast<const T*>(patches), static_cast<T*>(images)});
  });
}

}  // namespace weft::kernels::cuda
