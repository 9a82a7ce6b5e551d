// What oneDNN does not take is a matrix product with the patches of the input, for one tile of positions at a time.
#include "kernels/layers/convolution.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/layers/pooling.hpp"
#include "kernels/cpu/libraries.hpp"
#include "kernels/cpu/parallel.hpp"

namespace weft::kernels::cpu {
namespace {

constexpr auto add_to = [](auto& total, auto term) { total += term; };

// Where the taps of `count` positions read. Positions are numbered through the batch, whose images are `image_stride`
// apart. A channel's patches are (taps, count), and one tile serves all channels.
class Patches {
 public:
  Patches(const Window& window, Index image_stride, Index first, Index count)
      : pixels_(window.pixels()), size_(window.taps() * count), step_(window.columns.stride) {
    const Slide &rows = window.rows, &columns = window.columns;
    Index covered = 0;
    for (Index tap = 0; tap < window.taps(); ++tap) {
      // The columns at which this tap is within the image.
      const Index start = columns.input_at(0, tap % columns.kernel), row_tap = tap / columns.kernel;
      const Index least = ceil_div(std::max<Index>(-start, 0), step_);
      const Index limit = std::min(ceil_div(std::max<Index>(columns.input - start, 0), step_), columns.output);
      Index image = first / window.positions(), row = first / columns.output % rows.output;
      // `line` is the row's first position, counted from the tile's.
      for (Index line = -(first % columns.output); line < count; line += columns.output) {
        const Index y = rows.input_at(row, row_tap), begin = std::max(least, -line),
                    end = std::min(limit, count - line);
        if (y >= 0 && y < rows.input && begin < end) {
          runs_.push_back({tap * count + line + begin, image * image_stride + y * columns.input + start + begin * step_,
                           end - begin});
          covered += end - begin;
        }
        if (++row < rows.output) continue;
        row = 0;
        ++image;
      }
    }
    reads_padding_ = covered < size_;
  }

  template <class T>
  void unfold(Index channels, T fill, const T* images, T* patches) const {
    parallel_for(channels, size_, [&](Index begin, Index end) {
      for (Index channel = begin; channel < end; ++channel) {
        if (reads_padding_) std::fill_n(patches + channel * size_, size_, fill);
        visit(images + channel * pixels_, patches + channel * size_, [](T pixel, T& tap) { tap = pixel; });
      }
    });
  }

  // Calls write(pixel, tap) for each tap that is within the image.
  template <class T, class Write>
  void fold(Index channels, const T* patches, T* images, Write write) const {
    parallel_for(channels, size_, [&](Index begin, Index end) {
      for (Index channel = begin; channel < end; ++channel) {
        visit(images + channel * pixels_, patches + channel * size_, write);
      }
    });
  }

 private:
  // Neighbouring positions of one tap, all within one row of an image.
  struct Run {
    Index patch, pixel, count;
  };

  template <class Pixel, class Tap, class Visitor>
  void visit(Pixel* image, Tap* patches, Visitor visitor) const {
    const Index step = step_;
    for (const Run run : runs_) {
      Pixel* pixels = image + run.pixel;
      Tap* taps = patches + run.patch;
      if (step == 1) {
#pragma omp simd
        for (Index i = 0; i < run.count; ++i) visitor(pixels[i], taps[i]);
      } else {
        for (Index i = 0; i < run.count; ++i) visitor(pixels[i * step], taps[i]);
      }
    }
  }

  Index pixels_, size_, step_;
  bool reads_padding_ = false;
  std::vector<Run> runs_;
};

// Computes one tensor of a convolution. Within a tile, the input's patches are (groups, depth, positions), the weight
// is (groups, width, depth) and the output is (groups, width, positions).
template <class T>
class Convolver {
 public:
  Convolver(DType dtype, const Convolution& convolution)
      : dtype_(dtype),
        c_(convolution),
        depth_(c_.in / c_.groups * c_.window.taps()),
        width_(c_.out / c_.groups),
        positions_(c_.batch * c_.window.positions()),
        tile_length_(std::min(positions_, std::max(tile_elements / (c_.groups * (depth_ + width_)), shortest_tile))),
        patches_(backend().pool, c_.groups * depth_ * tile_length_),
        outputs_(backend().pool, c_.out * tile_length_) {}

  void forward(const T* input, const T* weight, T* output) const {
    for_each_tile([&](const Patches& of_input, const Patches& of_output, Index count) {
      of_input.unfold(c_.in, T{0}, input, patches_.data());
      multiply(
          {c_.groups, width_, depth_, count, stored(weight, width_, depth_), stored(patches_.data(), depth_, count)},
          outputs_.data());
      of_output.fold(c_.out, outputs_.data(), output, [](T& place, T value) { place = value; });
    });
  }

  void backward_input(const T* weight, const T* output, T* input) const {
    std::fill_n(input, size_of(c_.shape_of(Tensor::input)), 0);
    for_each_tile([&](const Patches& of_input, const Patches& of_output, Index count) {
      of_output.unfold(c_.out, T{0}, output, outputs_.data());
      multiply({c_.groups, depth_, width_, count, transposed(weight, width_, depth_),
                stored(outputs_.data(), width_, count)},
               patches_.data());
      of_input.fold(c_.in, patches_.data(), input, add_to);
    });
  }

  void backward_weight(const T* input, const T* output, T* weight) const {
    const Index size = c_.out * depth_;
    const Scratch<T> part(backend().pool, size);
    std::fill_n(weight, size, 0);
    for_each_tile([&](const Patches& of_input, const Patches& of_output, Index count) {
      of_input.unfold(c_.in, T{0}, input, patches_.data());
      of_output.unfold(c_.out, T{0}, output, outputs_.data());
      multiply({c_.groups, width_, count, depth_, stored(outputs_.data(), width_, count),
                transposed(patches_.data(), depth_, count)},
               part.data());
#pragma omp simd
      for (Index i = 0; i < size; ++i) weight[i] += part.data()[i];
    });
  }

 private:
  // A tile fits the L2 cache, unless that would leave its products too thin.
  static constexpr Index tile_elements = Index{1} << 18, shortest_tile = 256;

  static Matrices stored(const T* data, Index rows, Index columns) { return {data, false, columns, rows * columns}; }
  static Matrices transposed(const T* data, Index rows, Index columns) { return {data, true, columns, rows * columns}; }
  void multiply(const Product& product, T* out) const { backend().matmul.multiply(dtype_, product, out); }

  template <class Body>
  void for_each_tile(const Body& body) const {
    const Index length = c_.window.positions();
    const Window one_to_one{{1, 1, 1, 1, 0, 1}, {length, length, 1, 1, 0, 1}};
    for (Index first = 0; first < positions_; first += tile_length_) {
      const Index count = std::min(tile_length_, positions_ - first);
      body(Patches(c_.window, c_.in * c_.window.pixels(), first, count),
           Patches(one_to_one, c_.out * length, first, count), count);
    }
  }

  DType dtype_;
  Convolution c_;
  Index depth_, width_, positions_, tile_length_;
  Scratch<T> patches_, outputs_;
};

// oneDNN has no float64 on a CPU, counts an image's bytes in 32 bits, and pads channels to a whole register. It is not
// meant for windows that lie wholly in the padding.
bool suits_onednn(DType dtype, const Convolution& c) {
  constexpr Index most_elements = Index{1} << 27;
  const auto is_plain = [](const Slide& slide) { return slide.padding <= (slide.kernel - 1) * slide.dilation; };
  return (dtype == DType::bfloat16 ? has_bfloat16_products() : dtype == DType::float32 && has_onednn()) && c.out >= 8 &&
         is_plain(c.window.rows) && is_plain(c.window.columns) &&
         std::max(c.in * c.window.pixels(), c.out * c.window.positions()) < most_elements;
}

class Convolutions final : public ConvolutionKernels {
 public:
  void unfold(DType dtype, const Window& window, Index planes, double fill, const void* images,
              void* patches) const override {
    visit_float(dtype, [&]<class T>() {
      Patches(window, 0, 0, window.positions())
          .unfold(planes, static_cast<T>(fill), static_cast<const T*>(images), static_cast<T*>(patches));
    });
  }

  void fold(DType dtype, const Window& window, Index planes, const void* patches, void* images) const override {
    visit_float(dtype, [&]<class T>() {
      std::fill_n(static_cast<T*>(images), planes * window.pixels(), 0);
      Patches(window, 0, 0, window.positions())
          .fold(planes, static_cast<const T*>(patches), static_cast<T*>(images), add_to);
    });
  }

  void pool(DType dtype, const Window& window, bool takes_max, Index planes, const void* images, void* out,
            Index* winners) const override {
    pool_planes(dtype, window, takes_max, planes, images, out, winners);
  }

  void pool_backward(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners,
                     void* d_images) const override {
    unpool_planes(dtype, window, planes, d_out, winners, d_images);
  }

  bool accepts(DType dtype, const Convolution& convolution) const override {
    if (is_half(dtype) && !suits_onednn(dtype, convolution)) return false;
    return size_of(convolution.shape_of(Tensor::weight)) <= std::numeric_limits<std::int32_t>::max();
  }

  void convolve(DType dtype, const Convolution& convolution, Tensor wanted, const void* first, const void* second,
                void* result) const override {
    if (suits_onednn(dtype, convolution)) return convolve_by_onednn(dtype, convolution, wanted, first, second, result);
    visit_float(dtype, [&]<class T>() {
      const auto pass = wanted == Tensor::output  ? &Convolver<T>::forward
                        : wanted == Tensor::input ? &Convolver<T>::backward_input
                                                  : &Convolver<T>::backward_weight;
      (Convolver<T>(dtype, convolution).*pass)(static_cast<const T*>(first), static_cast<const T*>(second),
                                               static_cast<T*>(result));
    });
  }
};

}  // namespace

const ConvolutionKernels* make_convolution() { return new Convolutions; }

}  // namespace weft::kernels::cpu
