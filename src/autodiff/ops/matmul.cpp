#include "weft/autodiff/ops/matmul.hpp"

#include <algorithm>
#include <limits>

#include "autodiff/fusion/lazy.hpp"
#include "autodiff/fusion/lowering.hpp"
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "kernels/matmul.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"
#include "weft/kernels/devices.hpp"

namespace weft {
namespace {

constexpr Index blas_limit = std::numeric_limits<std::int32_t>::max();
// Each block of rows reads all of a shared matrix, and each thread holds a gradient of it.
constexpr Index largest_fused_matrix = Index{1} << 19;

// In the products below, operands are (batch, rows, columns).

// The operand as BLAS would read it, if its strides allow that.
std::optional<kernels::Matrices> as_matrices(const GpuArray& x) {
  const Strides& strides = raw::layout(x).strides;
  const Index batch_stride = x.size(0) == 1 ? 0 : strides[0];
  for (const bool is_transposed : {false, true}) {
    const int across = is_transposed ? 2 : 1, along = is_transposed ? 1 : 2;
    const Index row_stride = x.size(across) == 1 ? x.size(along) : strides[across];
    const bool rows_are_dense = x.size(along) == 1 || strides[along] == 1;
    if (rows_are_dense && row_stride >= x.size(along) && row_stride <= blas_limit && batch_stride >= 0) {
      return kernels::Matrices{raw::data(x), is_transposed, row_stride, batch_stride};
    }
  }
  return std::nullopt;
}

// A matrix that the whole batch shares is widened once.
GpuArray as_floats(const GpuArray& x) {
  const GpuArray distinct = raw::detached(raw::layout(x).strides[0] == 0 ? raw::slice(x, {0, 0, 1}) : x);
  return broadcast_to(upcast(distinct), x.shape());
}

GpuArray compute_product(const GpuArray& a, const GpuArray& b) {
  const Shape shape{a.size(0), a.size(1), b.size(2)};
  if (a.size() == 0 || b.size() == 0) return zeros(shape, a.dtype(), a.device());
  // Only the CPU has a kernel for outer products, and it needs many long rows.
  if (a.size(2) == 1 && shape[0] == 1 &&
      (a.device().is_gpu() || is_half(a.dtype()) || std::min(shape[1], shape[2]) < 64))
    return raw::dense(raw::detached(a) * raw::detached(b));
  const GpuArray left = as_matrices(a) ? a : raw::dense(a), right = as_matrices(b) ? b : raw::dense(b);
  GpuArray y = raw::empty("matmul", shape, a.dtype(), a.device());
  const kernels::Product product{shape[0], shape[1], a.size(2), shape[2], *as_matrices(left), *as_matrices(right)};
  const kernels::MatmulKernels& kernels = raw::backend(y).matmul;
  const DType dtype = y.dtype();
  const bool may_be_narrow = is_half(dtype) || (dtype == DType::float32 && allow_tf32());
  if (may_be_narrow && kernels.multiply_narrowly(dtype, product, raw::data(y))) return y;
  if (is_half(dtype)) return raw::cast(compute_product(as_floats(left), as_floats(right)), dtype);
  kernels.multiply(dtype, product, raw::data(y));
  return y;
}

// The transpose of one tall matrix times another: the gradient of a weight, which under fuse is a total over rows.
struct SumOfProducts {
  static constexpr bool multilinear = true;

  static ArraySpec infer(Inputs in) { return ArraySpec::like(in[0], {1, in[0].size(2), in[1].size(2)}); }
  static GpuArray run(Inputs in) { return compute_product(raw::transpose(in[0], {0, 2, 1}), in[1]); }
  static void vjp(Vjp& step) {
    const GpuArray g = step.take();
    if (step.needs(0)) step.give(0, matmul(step.inputs[1], transposed(g)));
    if (step.needs(1)) step.give(1, matmul(step.inputs[0], g));
  }
  static GpuArray batch(const Batch& batch) { return matmul(transposed(batch.inputs[0]), batch.inputs[1]); }
  static RowForm rows(Inputs in) {
    const bool fits = in[0].size(1) > 1 && size_of(infer(in).shape) <= largest_fused_matrix;
    return fits ? RowForm{RowForm::Kind::total, all_inputs} : RowForm{};
  }
  static void lower(Lower& step) {
    const View &a = step.inputs[0], &b = step.inputs[1];
    if (step.as == Lower::As::whole) {
      if (a.shape[1] > 0) step.give({Instruction::Kind::product, {raw::transposed(a, {0, 2, 1}), b}});
      return;
    }
    const auto matrix = [&](const View& x) { return step.to.dense(x, x.shape.part(1, 3)); };
    step.give({Instruction::Kind::sum_products, {matrix(a), matrix(b)}}, step.shape().part(1, 3));
  }
};

GpuArray transposed_product(const GpuArray& a, const GpuArray& b) {
  return is_fusing() && a.size(0) == 1 ? apply_op(SumOfProducts{}, a, b) : matmul(transposed(a), b);
}

struct Matmul {
  bool b_is_transposed;
  static constexpr bool multilinear = true;
  static constexpr std::size_t checked_outputs = 0;  // matmul checks its result, in the shape that its caller knows

  static ArraySpec infer(Inputs in) { return ArraySpec::like(in[0], in[0].shape().with(2, in[1].size(2))); }
  static GpuArray run(Inputs in) { return compute_product(in[0], in[1]); }
  static bool takes_halves(Inputs in) { return !is_for_program(in); }
  // A transposed weight gets its gradient transposed too, which leaves that dense when the transpose is undone.
  void vjp(Vjp& step) const {
    const GpuArray g = step.take(), &a = step.inputs[0], &b = step.inputs[1];
    if (step.needs(0)) step.give(0, matmul(g, transposed(b)));
    if (step.needs(1)) step.give(1, b_is_transposed ? transposed(transposed_product(g, a)) : transposed_product(a, g));
  }
  // With a shared matrix on the right, all the slices are one tall product.
  static GpuArray batch(const Batch& batch) {
    const GpuArray &a = batch.inputs[0], &b = batch.inputs[1];
    return !batch.varies[0] && a.size(0) == 1 ? transposed(matmul(transposed(b), transposed(a))) : matmul(a, b);
  }
  // The rows are the items of the batch, or else those of the left matrix.
  static RowForm rows(Inputs in) {
    const Index items = in[0].size(0);
    if (in[1].size() == 0 || in[1].size() / items > largest_fused_matrix || items * in[0].size(1) < 2) return {};
    return {RowForm::Kind::rows, items > 1 ? all_inputs : input_at(0)};
  }
  static void lower(Lower& step) {
    if (step.inputs[0].shape[2] > 0) step.give({Instruction::Kind::product, step.inputs});
  }
};

GpuArray fused_product(const GpuArray& a, const GpuArray& b) {
  return apply_op(Matmul{raw::layout(b).strides[1] == 1 && !raw::is_dense(b)}, a, b);
}

// The product of integers, or of extents beyond BLAS. It sums over stretches of the shared axis, to bound its memory.
GpuArray composed_product(const GpuArray& a, const GpuArray& b) {
  constexpr Index most_elements = Index{1} << 22;
  const Shape shape{a.size(0), a.size(1), b.size(2)};
  const Index stretch = std::max<Index>(most_elements / std::max<Index>(size_of(shape), 1), 1);
  const GpuArray left = reshape(a, a.shape().splice(3, 0, {1})), right = reshape(b, b.shape().splice(1, 0, {1}));
  const auto part = [&](Index first) {
    return sum(slice(left, 2, first, first + stretch) * slice(right, 2, first, first + stretch), 2);
  };
  GpuArray total = part(0);
  for (Index first = stretch; first < a.size(2); first += stretch) total = std::move(total) + part(first);
  return total.to(a.dtype());
}

// Whether integers are small enough for the float kernel. A GPU would have to wait to know that.
bool is_exact_in_double(const GpuArray& a, const GpuArray& b, Index depth) {
  const auto largest = [](const GpuArray& x) {
    const GpuArray& all = raw::all_slices(x);
    return all.size() == 0 ? INFINITY : std::max(max(all).item<double>(), -min(all).item<double>());
  };
  return !a.device().is_gpu() && !composed_is_forced() && depth >= 16 && !raw::is_symbolic(a) && !raw::is_symbolic(b) &&
         largest(a) * largest(b) * static_cast<double>(depth) < 0x1p53;
}

Shape batch_axes(const GpuArray& a, const GpuArray& b, const Shape& left_batch, const Shape& right_batch) {
  try {
    return broadcast_shapes("matmul", left_batch, right_batch);
  } catch (const ShapeError&) {
    fail<ShapeError>("matmul: the batch axes of shapes {} and {} do not broadcast", a.shape(), b.shape());
  }
}

}  // namespace

GpuArray matmul(const GpuArray& a, const GpuArray& b) {
  raw::check_same_device("matmul", a, b);
  if (a.ndim() == 0 || b.ndim() == 0) {
    fail<ShapeError>("matmul: both operands need an axis, but the shapes are {} and {}", a.shape(), b.shape());
  }
  const Shape left = a.ndim() == 1 ? Shape{1, a.size()} : a.shape(),
              right = b.ndim() == 1 ? Shape{b.size(), 1} : b.shape();
  const Index rows = left[-2], depth = left[-1], columns = right[-1];
  if (depth != right[-2]) {
    fail<ShapeError>("matmul: shapes {} and {} do not match: {} columns against {} rows", a.shape(), b.shape(), depth,
                     right[-2]);
  }
  const Shape left_batch = left.part(0, left.ndim() - 2), right_batch = right.part(0, right.ndim() - 2);
  const Shape batch = batch_axes(a, b, left_batch, right_batch);
  Shape result = batch;
  if (a.ndim() > 1) result.push_back(rows);
  if (b.ndim() > 1) result.push_back(columns);
  checked_size("matmul", result);

  // A matrix times a batch of thin ones is turned round, so that it too is one product, with one gradient.
  if (size_of(left_batch) == 1 && size_of(right_batch) > 1 && columns < rows)
    return reshape(contiguous(transposed(matmul(transposed(b), transposed(a)))), result);

  // The items of the batch's last axes that meet one matrix on the right are one tall product.
  const Shape of_right = with_rank(right_batch, batch.ndim());
  int unfolded = batch.ndim();
  while (unfolded > 0 && of_right[unfolded - 1] == 1) --unfolded;
  const Index count = size_of(batch.part(0, unfolded)), tall = size_of(batch.part(unfolded, batch.ndim())) * rows;
  const DType result_dtype = autocast(Precision::narrow, product_dtype(promote_types(a.dtype(), b.dtype())));
  const DType dtype = !is_floating(result_dtype) && is_exact_in_double(a, b, depth)
                          ? DType::float64
                          : working_dtype(working_dtype(result_dtype, a.dtype()), b.dtype());
  const auto stacked = [&](const GpuArray& x, const Shape& as, int batch_axes, const Shape& stack) {
    if (count == 1) return reshape(x.to(dtype), stack);
    const Shape own = with_rank(as, batch.ndim() + 2);
    return reshape(broadcast_to(reshape(x.to(dtype), own), own.splice(0, batch_axes, batch.part(0, batch_axes))),
                   stack);
  };
  const bool has_kernel = is_floating(dtype) && std::max({count, tall, depth, columns}) <= blas_limit;
  const OpCall call("matmul", has_kernel ? Route::kernel : Route::composed);
  const auto product = has_kernel ? fused_product : composed_product;
  GpuArray y = reshape(product(stacked(a, left, batch.ndim(), {count, tall, depth}),
                               stacked(b, right, unfolded, {count, depth, columns})),
                       result);
  y = converted(std::move(y), result_dtype);
  check_result(y);
  return y;
}

}  // namespace weft
