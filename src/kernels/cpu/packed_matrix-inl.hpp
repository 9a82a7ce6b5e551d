// A matrix that is laid out once for many blocks of a few rows each. A BLAS call would lay it out every time.
#if defined(WEFT_PACKED_MATRIX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PACKED_MATRIX_INL
#undef WEFT_PACKED_MATRIX_INL
#else
#define WEFT_PACKED_MATRIX_INL
#endif

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/small_products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

template <class T>
struct Rows {
  T* data;
  Index stride;

  T* operator[](Index row) const { return data + row * stride; }
  Rows from(Index row, Index column = 0) const { return {data + row * stride + column, stride}; }
};

// Held as panels of one block's width, each of which is read from start to end.
template <class T>
class PackedMatrix {
 public:
  // Element (k, column) is matrix[k * depth_stride + column * column_stride].
  PackedMatrix(const T* matrix, Index depth, Index columns, Index depth_stride, Index column_stride)
      : depth_(depth), columns_(columns), panels_(backend().pool, columns * depth) {
    for (Index first = 0; first < columns; first += width) {
      const Index count = std::min(width, columns - first);
      copy_tile(sizeof(T), {panels_.data() + first * depth, count, 1},
                {matrix + first * column_stride, depth_stride, column_stride}, depth, count);
    }
  }

  // out = start + left * matrix, for `rows` rows; `start` may be null. A row's result does not depend on the rows
  // beside it.
  void multiply(Index rows, Rows<T> left, Rows<T> start, Rows<T> out) const {
    for (Index first = 0; first < columns_; first += width) multiply_panel(first, rows, left, start, out);
  }

  // out = left * matrix, for dense rows that come from memory. The next few are asked for a little at a time, so that
  // they arrive while these are computed.
  void multiply_streaming(Index rows, const T* left, T* out) const {
    const Index left_share = ceil_div(block_rows * depth_, ceil_div(columns_, width)), out_share = block_rows * width;
    for (Index top = 0; top < rows; top += block_rows) {
      for (Index first = 0, turn = 0; first < columns_; first += width, ++turn) {
        if (top + 3 * block_rows <= rows) {
          prefetch_row(left + (top + block_rows) * depth_ + turn * left_share, left_share * sizeof(T));
          prefetch_row(out + (top + block_rows) * columns_ + turn * out_share, out_share * sizeof(T));
        }
        multiply_panel(first, std::min<Index>(block_rows, rows - top), {const_cast<T*>(left) + top * depth_, depth_},
                       {}, {out + top * columns_, columns_});
      }
    }
  }

 private:
  static constexpr Index width = block_packs * Wide<T>::lanes;

  HWY_INLINE void multiply_panel(Index first, Index rows, Rows<T> left, Rows<T> start, Rows<T> out) const {
    const Index count = std::min(width, columns_ - first);
    multiply_small<T>({rows,
                       depth_,
                       count,
                       {left.data, left.stride, 1},
                       panels_.data() + first * depth_,
                       count,
                       out.data + first,
                       out.stride,
                       start.data == nullptr ? nullptr : start.data + first,
                       start.stride});
  }

  Index depth_, columns_;
  Scratch<T> panels_;
};

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
