// Sparse matrices as features.
#pragma once

#include "weft/io/sparse_matrix.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// The elements of a matrix that are not zero, row by row. Differentiable in those.
SparseMatrix to_sparse(const GpuArray& x);

/// (rows, inner) by (inner, columns) or (inner). Differentiable in the matrix's values and in `x`. The entries are
/// sorted at the first product, and that order is remembered for as long as `rows` and `columns` stay the same arrays.
GpuArray matmul(const SparseMatrix& matrix, const GpuArray& x);

/// dropout of the values. Entries at one place are dropped one by one.
SparseMatrix dropout(const SparseMatrix& matrix, double p, bool training = true);

}  // namespace weft
#pragma GCC visibility pop
