// A matrix that is laid out once for many products with a few rows each. A BLAS call would lay it out every time.
#if defined(WEFT_PACKED_MATRIX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_PACKED_MATRIX_INL
#undef WEFT_PACKED_MATRIX_INL
#else
#define WEFT_PACKED_MATRIX_INL
#endif

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

template <class T>
struct Rows {
  T* data;
  Index stride;

  T* operator[](Index row) const { return data + row * stride; }
  Rows from(Index row, Index column = 0) const { return {data + row * stride + column, stride}; }
};

// Held as panels of two packs' width, each of which is read from start to end.
template <class T>
class PackedMatrix {
 public:
  // Element (k, column) is matrix[k * depth_stride + column * column_stride].
  PackedMatrix(const T* matrix, Index depth, Index columns, Index depth_stride, Index column_stride)
      : depth_(depth), columns_(columns), panels_(backend().pool, ceil_div(columns, width) * width * depth) {
    T* next = panels_.data();
    for (Index first = 0; first < columns; first += width) {
      for (Index k = 0; k < depth; ++k) {
        for (Index column = first; column < first + width; ++column) {
          *next++ = column < columns ? matrix[k * depth_stride + column * column_stride] : 0;
        }
      }
    }
  }

  // out = start + left * matrix, for `rows` rows. A row's result does not depend on the rows beside it.
  void multiply(Index rows, Rows<T> left, Rows<T> start, Rows<T> out) const {
    for (Index column = 0; column < columns_; column += width) {
      for (Index row = 0; row < rows;) {
        const Index remaining = rows - row;
        const Tile tile{left.from(row), start.from(row, column), out.from(row, column), column};
        // Fewer than four rows leave the multipliers waiting, so eight are taken as four and four.
        row += remaining >= 6 && remaining != 8 ? fill<6>(tile) : remaining >= 4 ? fill<4>(tile) : fill<1>(tile);
      }
    }
  }

 private:
  using P = Wide<T>;
  static constexpr Index width = 2 * P::lanes;

  struct Tile {
    Rows<T> left, start, out;
    Index column;
  };

  template <int rows>
  HWY_NOINLINE Index fill(const Tile& tile) const {
    const hn::ScalableTag<T> tag;
    hn::Vec<decltype(tag)> low[rows], high[rows];
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) low[row] = high[row] = hn::Zero(tag);
    const T* panel = panels_.data() + tile.column * depth_;
    for (Index k = 0; k < depth_; ++k, panel += width) {
      const P first = P::load(panel), second = P::load(panel + P::lanes);
#pragma GCC unroll 6
      for (int row = 0; row < rows; ++row) {
        const P factor = tile.left[row][k];
        low[row] = multiply_add(factor, first, P(low[row])).v;
        high[row] = multiply_add(factor, second, P(high[row])).v;
      }
    }
    T sums[rows][width];
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) {
      P(low[row]).store(sums[row]);
      P(high[row]).store(sums[row] + P::lanes);
    }
    const Index count = std::min(width, columns_ - tile.column);
    for (int row = 0; row < rows; ++row) {
      sweep<T>(count, [&]<class Q>(Index i) {
        (Q::load(tile.start[row] + i) + Q::load(sums[row] + i)).store(tile.out[row] + i);
      });
    }
    return rows;
  }

  Index depth_, columns_;
  Scratch<T> panels_;
};

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
