#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/pack.cuh"
#include "kernels/random.hpp"

namespace weft::kernels::cuda {
namespace {

// The part of an array of `count` elements that one random block covers. Only the last one may be short.
template <class T, int N>
struct Run {
  using Elements = Pack<std::remove_const_t<T>, N>;
  T* data;
  Index length;

  __device__ Run(T* array, Index count, Index block) : data(array + block * N), length(count - block * N) {}
  __device__ bool is_pack() const { return length >= N && are_aligned<std::remove_const_t<T>, N>(data); }

  __device__ Elements load() const {
    if (is_pack()) return *reinterpret_cast<const Elements*>(data);
    Elements elements = {};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < length) elements[i] = data[i];
    }
    return elements;
  }

  __device__ void store(Elements elements) const {
    if (is_pack()) {
      *reinterpret_cast<Elements*>(data) = elements;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < length) data[i] = elements[i];
    }
  }
};

template <class T, class Distribution>
struct Draw {
  Distribution distribution;
  RandomKey key;
  Index count;
  T* out;

  __device__ void operator()() const {
    for (const Index block : grid_stride(ceil_div(count, per_block<T>))) {
      Pack<T, per_block<T>> values;
      distribution(philox(key, block), values.values);
      Run<T, per_block<T>>(out, count, block).store(values);
    }
  }
};

template <class T>
struct Dropout {
  static constexpr int words = per_block<std::uint32_t>;

  DropoutMask mask;
  Index first_block, count;
  const T* in;
  T* out;

  __device__ void operator()() const {
    for (const Index block : grid_stride(ceil_div(count, words))) {
      Pack<T, words> values = Run<const T, words>(in, count, block).load();
      const RandomBlock random = philox(mask.key, first_block + block);
      for (int i = 0; i < words; ++i) values[i] = mask.apply(random.words[i], values[i]);
      Run<T, words>(out, count, block).store(values);
    }
  }
};

class Random final : public RandomKernels {
 public:
  explicit Random(Context& context) : context_(context) {}

  void uniform(DType dtype, RandomKey key, Index count, void* out) const override {
    visit_float(dtype, [&]<class T>() { draw(Uniform<T>{}, key, count, static_cast<T*>(out)); });
  }

  void normal(DType dtype, RandomKey key, Index count, void* out) const override {
    visit_float(dtype, [&]<class T>() { draw(Normal<T>{}, key, count, static_cast<T*>(out)); });
  }

  void integers(UniformInteger range, RandomKey key, Index count, Index* out) const override {
    draw(range, key, count, out);
  }

  void dropout(DType dtype, const DropoutMask& mask, Index first_block, Index count, const void* in,
               void* out) const override {
    visit_float(dtype, [&]<class T>() {
      launch(context_, grid_for(context_, ceil_div(count, Dropout<T>::words)),
             Dropout<T>{mask, first_block, count, static_cast<const T*>(in), static_cast<T*>(out)});
    });
  }

 private:
  template <class T, class Distribution>
  void draw(Distribution distribution, RandomKey key, Index count, T* out) const {
    launch(context_, grid_for(context_, ceil_div(count, per_block<T>)),
           Draw<T, Distribution>{distribution, key, count, out});
  }

  Context& context_;
};

}  // namespace

const RandomKernels& make_random(Context& context) { return *new Random(context); }

}  // namespace weft::kernels::cuda
