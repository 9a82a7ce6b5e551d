// What the ops of linalg share. `op` names the caller in errors.
#pragma once

#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "kernels/linalg/linalg.hpp"
#include "weft/autodiff/linalg.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/rearranging.hpp"

namespace weft::linalg {

using kernels::Factorization;
using kernels::Substitution;

inline Shape batch_of(const GpuArray& a) { return raw::shape(a).part(0, a.ndim() - 2); }
inline GpuArray diagonal_of(const GpuArray& a) { return diagonal(a, 0, -2, -1); }
// Each matrix times the number that `factors` has for it.
inline GpuArray times_each(const GpuArray& a, const GpuArray& factors) { return a * with_axes_behind(factors, 2); }
inline GpuArray identity_like(const GpuArray& a) { return eye(a.size(-1), a.dtype(), a.device()); }

// As float32 or float64. ShapeError unless it has two axes, of one extent if it `is_square`.
GpuArray checked_matrices(const char* op, const GpuArray& a, bool is_square);
// A result in the dtype that it has for the operand `a`, which may be a half.
inline GpuArray result_for(const GpuArray& a, GpuArray y) { return converted(std::move(y), floating(a.dtype())); }

// by_columns and refuse_flagged are for a primitive's `run`, and no tape sees them.

// The transposes in new memory, which is how the kernels take and give matrices.
GpuArray by_columns(const GpuArray& a);
// ValueError if a matrix of the batch is flagged. The flags have the batch's axes, and then `extra` others.
void refuse_flagged(const char* op, const GpuArray& flags, int extra, const char* fault);

// Runs the kernel on `columns`, which is from by_columns, with the other pointers of `job`.
void factor(const GpuArray& columns, Factorization job);
// Runs `householder` on such columns, and gives the reflectors' scales.
GpuArray reduce_to_triangle(const GpuArray& columns);

// A square matrix with what solves its systems: its LU factors and pivots, or itself if it is a triangle.
struct System {
  // No transform sees the factors. If `op` is not null, a singular matrix is a ValueError in its name.
  static System by_lu(const char* op, const GpuArray& a);
  static System triangle(const GpuArray& a, bool upper);

  // For right sides of (..., rows, columns), whose batch broadcasts with the matrix's.
  GpuArray solve(const GpuArray& b, bool is_transposed = false) const;
  // b times the inverse, or times its transpose.
  GpuArray divide(const GpuArray& b, bool is_transposed = false) const {
    return transposed(solve(transposed(b), !is_transposed));
  }
  // For each row of the LU factors, whether its pivot is 0 to within rounding.
  GpuArray lost_pivots() const;

  Substitution::Form form;
  GpuArray a, factors, pivots;  // the factors by columns; the last two are empty for a triangle
};

}  // namespace weft::linalg
