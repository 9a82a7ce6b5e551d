#include "kernels/matmul.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/libraries.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/packed_matrix-inl.hpp"
#include "kernels/cpu/small_products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index multiplies_per_work = 16;

template <class T>
Tile<const T> matrix_at(const Matrices& all, Index item) {
  const T* data = static_cast<const T*>(all.data) + item * all.batch_stride;
  return all.transposed ? Tile<const T>{data, 1, all.row_stride} : Tile<const T>{data, all.row_stride, 1};
}

// Calls body(item, first row, rows) in parallel on blocks of rows, with a body from make_body() for each range of them.
template <class MakeBody>
void for_each_block(const Product& p, Index block, const MakeBody& make_body) {
  const Index blocks = ceil_div(p.rows, block), rows = std::min(block, p.rows);
  const Index work = 16 + rows * (p.depth + p.columns) + rows * p.depth * p.columns / multiplies_per_work;
  parallel_for(p.batch * blocks, work, [&](Index begin, Index end) HWY_ATTR {
    auto body = make_body();
    Index item = begin / blocks, top = begin % blocks * block;
    for (Index task = begin; task < end; ++task) {
      body(item, top, std::min(block, p.rows - top));
      if ((top += block) < p.rows) continue;
      top = 0;
      ++item;
    }
  });
}

// Multiplies blocks of rows. It keeps the last right side that it had to transpose.
template <class T>
class BlockMultiplier {
 public:
  BlockMultiplier(const Product& product, T* out)
      : p_(product),
        out_(out),
        packed_(backend().pool, p_.right.transposed && p_.columns > 1 ? p_.depth * p_.columns : 0) {}

  HWY_INLINE void operator()(Index item, Index top, Index rows) {
    Tile<const T> left = matrix_at<T>(p_.left, item), right = matrix_at<T>(p_.right, item);
    left.data += top * left.row_stride;
    if (packed_.data() != nullptr) {
      if (std::exchange(source_, right.data) != right.data)
        copy_tile(sizeof(T), {packed_.data(), p_.columns, 1}, {right.data, 1, right.column_stride}, p_.depth,
                  p_.columns);
      right = {packed_.data(), p_.columns, 1};
    }
    multiply_small<T>({rows, p_.depth, p_.columns, left, right.data, right.row_stride,
                       out_ + (item * p_.rows + top) * p_.columns, p_.columns});
  }

 private:
  const Product& p_;
  T* out_;
  Scratch<T> packed_;
  const T* source_ = nullptr;
};

// Many dense rows repay packing the right side, whose columns would otherwise fall into few sets of the cache.
template <class T>
void multiply_tall(const Product& p, T* out) {
  const Tile<const T> right = matrix_at<T>(p.right, 0);
  const PackedMatrix<T> packed(right.data, p.depth, p.columns, right.row_stride, right.column_stride);
  parallel_for(ceil_div(p.rows, block_rows), block_rows * p.depth * p.columns / multiplies_per_work,
               [&](Index begin, Index end) HWY_ATTR {
                 const Index top = begin * block_rows, rows = std::min(end * block_rows, p.rows) - top;
                 packed.multiply_streaming(rows, static_cast<const T*>(p.left.data) + top * p.depth,
                                           out + top * p.columns);
               });
}

// An outer product only writes, so it goes along whole rows. Their last pack overlaps the one before.
template <class T>
void multiply_outer(const Product& p, T* out) {
  using P = Wide<T>;
  const auto multiply = [&](Index item, Index top, Index rows) HWY_ATTR {
    const Tile<const T> left = matrix_at<T>(p.left, item);
    const T* right = matrix_at<T>(p.right, item).data;
    const Index last = p.columns - P::lanes;
    T* to = out + (item * p.rows + top) * p.columns;
    for (Index row = top; row < top + rows; ++row, to += last + P::lanes) {
      const P factor = left.data[row * left.row_stride];
#pragma GCC unroll 4
      for (Index column = 0; column < last; column += P::lanes) (factor * P::load(right + column)).store(to + column);
      (factor * P::load(right + last)).store(to + last);
    }
  };
  for_each_block(p, 16, [&] { return multiply; });
}

// A lone dot product keeps the multipliers busy with several totals.
template <class T>
HWY_INLINE T dot(const T* left, const T* right, Index depth) {
  using P = Wide<T>;
  const auto added = [&](P total, Index k, Index count)
                         HWY_ATTR { return multiply_add(P::load(left + k, count), P::load(right + k, count), total); };
  P a = 0, b = 0, c = 0, d = 0;
  Index k = 0;
  for (; k + 4 * P::lanes <= depth; k += 4 * P::lanes) {
    a = added(a, k, P::lanes);
    b = added(b, k + P::lanes, P::lanes);
    c = added(c, k + 2 * P::lanes, P::lanes);
    d = added(d, k + 3 * P::lanes, P::lanes);
  }
  for (; k < depth; k += P::lanes) a = added(a, k, depth - k);
  return ((a + b) + (c + d)).sum();
}

// For operands that are both dense along the depth. The lanes run along it, since one side has few vectors.
template <class T>
void multiply_by_dots(Product p, T* out) {
  const Index size = p.rows * p.columns;
  Index row_step = p.columns, column_step = 1;
  if (p.rows < p.columns) {
    p = {p.batch, p.columns, p.depth, p.rows, p.right, p.left};
    std::swap(row_step, column_step);
  }
  const auto multiply = [&](Index item, Index top, Index rows) HWY_ATTR {
    const T* left = matrix_at<T>(p.left, item).data + top * p.left.row_stride;
    if (size == 1) return static_cast<void>(out[item] = dot(left, matrix_at<T>(p.right, item).data, p.depth));
    for (Index column = 0; column < p.columns; ++column) {
      dot_rows<4>(rows, p.depth, left, p.left.row_stride,
                  matrix_at<T>(p.right, item).data + column * p.right.row_stride,
                  out + item * size + top * row_step + column * column_step, row_step);
    }
  };
  for_each_block(p, 8, [&] { return multiply; });
}

// Results too small to fill a pack are computed one by one, with the same roundings as in a pack.
template <int depth, class T>
void multiply_tiny(const Product& p, T* out) {
  using One = Pack<hn::CappedTag<T, 1>>;
  const auto multiply = [p, out](Index item, Index top, Index rows) HWY_ATTR {
    const Tile<const T> left = matrix_at<T>(p.left, item), right = matrix_at<T>(p.right, item);
    for (Index column = 0; column < p.columns; ++column) {
      std::array<T, depth> factors;
      for (int k = 0; k < depth; ++k) factors[k] = right.data[k * right.row_stride + column * right.column_stride];
      for (Index row = top; row < top + rows; ++row) {
        One total = 0;
        for (int k = 0; k < depth; ++k)
          total = multiply_add(One::load(left.data + row * left.row_stride + k * left.column_stride), One(factors[k]),
                               total);
        total.store(out + (item * p.rows + row) * p.columns + column);
      }
    }
  };
  for_each_block(p, 1024, [&] { return multiply; });
}

template <class T>
void multiply_all(const Product& p, T* out);

// A small result of a long depth is a batch of products over stretches of it, which are then added up in double. That
// gives the threads work, and keeps a float32 sum from stalling at 2^24.
template <class T>
void multiply_in_stretches(const Product& p, Index item, Index stretch, T* out) {
  const Index size = p.rows * p.columns, whole = p.depth / stretch, parts = ceil_div(p.depth, stretch);
  const Tile<const T> left = matrix_at<T>(p.left, item), right = matrix_at<T>(p.right, item);
  const auto from = [&](Index first, Index count, Index depth) {
    const Index of_left = stretch * left.column_stride, of_right = stretch * right.row_stride;
    return Product{count,
                   p.rows,
                   depth,
                   p.columns,
                   {left.data + first * of_left, p.left.transposed, p.left.row_stride, of_left},
                   {right.data + first * of_right, p.right.transposed, p.right.row_stride, of_right}};
  };
  const Scratch<T> partials(backend().pool, parts * size);
  multiply_all(from(0, whole, stretch), partials.data());
  if (whole < parts) multiply_all(from(whole, 1, p.depth % stretch), partials.data() + whole * size);
  backend().reductions.sum({}, dtype_of<T>(), {1, parts, size}, partials.data(), dtype_of<T>(), out + item * size);
}

template <class T>
void multiply_all(const Product& p, T* out) {
  constexpr Index cached = (Index{256} << 10) / sizeof(T), stretch = 512, large = Index{1} << 22, call_work = 256;
  const Index size = p.rows * p.columns, thin = std::min(p.rows, p.columns);
  const auto for_each_item = [&](const auto& multiply) {
    const auto multiply_range = [&](Index begin, Index end) {
      for (Index item = begin; item < end; ++item) multiply(item);
    };
    // A large product spreads over the threads itself. Small ones are spread by the batch.
    if (size >= large / p.depth) return multiply_range(0, p.batch);
    parallel_for(p.batch, call_work + size * p.depth / multiplies_per_work, multiply_range);
  };
  if (p.depth == 1 && p.columns >= 4 * Wide<T>::lanes && !p.right.transposed) return multiply_outer(p, out);
  const bool is_dots = matrix_at<T>(p.left, 0).column_stride == 1 && matrix_at<T>(p.right, 0).row_stride == 1 &&
                       p.depth >= Wide<T>::lanes && (thin <= 2 || (thin <= 16 && p.depth >= 16 * thin));
  const Index depth_limit = thin == 1 || is_dots ? 8 * stretch : stretch;
  if (p.depth > depth_limit && (thin == 1 || size <= 128 * 128))
    return for_each_item([&](Index item) { multiply_in_stretches(p, item, depth_limit, out); });
  if (is_dots) return multiply_by_dots(p, out);
  if (p.columns == 1 && p.rows > 4 && p.left.transposed) {  // as its transpose, whose rows fill the lanes
    const Matrices row{p.right.data, !p.right.transposed, p.right.row_stride, p.right.batch_stride};
    return multiply_all(
        {p.batch, 1, p.depth, p.rows, row, {p.left.data, false, p.left.row_stride, p.left.batch_stride}}, out);
  }
  if ((p.columns == 1 || size <= 9) &&
      visit_among<1, 2, 3, 4>(p.depth, [&]<int depth>() { multiply_tiny<depth>(p, out); }))
    return;
  // A single row reads the right side once, so that need not stay in the cache.
  const bool is_row = p.rows == 1 && p.batch > 1 && !p.right.transposed && p.columns <= stretch;
  const bool is_cached = p.depth <= stretch && p.depth * p.columns <= cached;
  const bool is_tall = p.batch == 1 && p.rows >= 1024 && !p.left.transposed && p.left.row_stride == p.depth;
  if (is_cached && is_tall && std::min(p.depth, p.columns) >= 32) return multiply_tall(p, out);
  if (is_row || is_cached) return for_each_block(p, 8 * block_rows, [&] { return BlockMultiplier<T>(p, out); });
  for_each_item([&](Index item) {
    multiply_by_library(p, matrix_at<T>(p.left, item).data, matrix_at<T>(p.right, item).data, out + item * size);
  });
}

class Matmul final : public MatmulKernels {
 public:
  void multiply(DType dtype, const Product& product, void* out) const override {
    visit_float(dtype, [&]<class T>() { multiply_all(product, static_cast<T*>(out)); });
  }

  // A small product does not repay oneDNN's set-up.
  bool multiply_narrowly(DType dtype, const Product& p, void* out) const override {
    constexpr double least_multiplies = 1 << 18;
    return dtype == DType::bfloat16 && has_bfloat16_products() &&
           static_cast<double>(p.batch * p.rows * p.columns) * static_cast<double>(p.depth) >= least_multiplies &&
           multiply_by_onednn_primitive(dtype, p, out);
  }
};

const MatmulKernels* make() { return new Matmul; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const MatmulKernels* make_matmul() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
