// The kernel of prod.
#if defined(WEFT_PROD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PROD_INL
#undef WEFT_PROD_INL
#else
#define WEFT_PROD_INL
#endif

#include <hwy/highway.h>

#include "kernels/cpu/lines.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

// Products of columns, side by side.
template <class T>
class ColumnProducts {
 public:
  ColumnProducts(Columns<const T> from, Index length, Index width) {
    std::fill_n(values_.begin(), width, 1);
    std::fill_n(steps_.begin(), width, 0);
    Index k = 0;
    for (; k + ScaledProduct::safe_factors<T> <= length; k += ScaledProduct::safe_factors<T>)
      multiply<ScaledProduct::safe_factors<T>>({from[k], from.stride}, width);
    visit_among<1, 2, 3>(length - k, [&]<int rows>() { multiply<rows>({from[k], from.stride}, width); });
  }

  template <int rows>
  void multiply(Columns<const T> from, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) {
      double factor = from[0][i];
      for (int k = 1; k < rows; ++k) factor *= from[k][i];
      const ScaledProduct scaled = sizeof(T) == 4 ? ScaledProduct{factor, 0} : ScaledProduct::rescaled(factor, 0);
      set(i, values_[i] * scaled.value, steps_[i] + scaled.steps);
    }
  }

  // Of all the columns, whose number is a power of two.
  template <Index width>
  HWY_INLINE double total() {
    if constexpr (width == 1) {
      return (*this)[0];
    } else {
#pragma omp simd
      for (Index i = 0; i < width / 2; ++i)
        set(i, values_[i] * values_[width / 2 + i], steps_[i] + steps_[width / 2 + i]);
      return total<width / 2>();
    }
  }

  HWY_INLINE double operator[](Index i) const { return static_cast<double>(ScaledProduct{values_[i], steps_[i]}); }

 private:
  HWY_INLINE void set(Index i, double value, double steps) {
    const ScaledProduct product = ScaledProduct::rescaled(value, steps);
    values_[i] = product.value;
    steps_[i] = product.steps;
  }

  std::array<double, tile_width> values_, steps_;
};

template <class T>
void multiply_lines(Extents extents, const T* in, double* out) {
  const Index length = extents.length;
  for_each_group(extents, 2, tile_width, [=](const Lines& lines) {
    Lines::Buffer<T> buffer;
    const Columns<const T> from = lines.read(in, buffer);
    if (from.stride == 1) {  // a row is folded into columns
      constexpr Index width = 32;
      ColumnProducts<T> products({from.data, width}, length / width, width);
      products.template multiply<1>({from.data + length / width * width, 0}, length % width);
      return static_cast<void>(out[lines.first()] = products.template total<width>());
    }
    const ColumnProducts<T> products(from, length, lines.width());
    double* results = out + lines.first();
    for (Index i = 0, width = lines.width(); i < width; ++i) results[i] = products[i];
  });
}

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
