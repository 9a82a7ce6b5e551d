// Linear algebra on batches of float32 or float64 matrices. Factorisations and substitutions have LAPACK's forms:
// unlike elsewhere, each of their matrices is dense in columns, with extents below 2^31.
#pragma once

#include <cstdint>

#include "kernels/operand.hpp"
#include "weft/base/dtype.hpp"

namespace weft::kernels {

// Each overwrites `a`, which has at least as many rows as columns.
struct Factorization {
  enum class Kind {
    lu,           // getrf, of a square. `pivots` count from 1
    cholesky,     // potrf, on the lower triangle. `failed` is set if the matrix is not positive definite
    householder,  // geqrf. `values` are the reflectors' scales
    orthogonal,   // orgqr, from what householder left
    eigh,         // syevd, of a finite lower triangle: ascending `values`, and their vectors in `left`
    svd,          // of finite elements: descending `values`, U in `left`, and the transpose of V in `right`
  };

  Kind kind;
  Index batch = 0, rows = 0, columns = 0;
  void* a = nullptr;
  void* values = nullptr;  // `columns` for each matrix, as are the pivots
  void* left = nullptr;    // it starts as a copy of `a`
  void* right = nullptr;
  std::int32_t* pivots = nullptr;
  std::int32_t* failed =
      nullptr;  // one for each matrix. It starts as 0, and eigh and svd set it if they do not converge
};

// Overwrites each (size, count) matrix `b` with the solution of a system, or of its transpose.
struct Substitution {
  enum class Form { lu, lower, upper };

  Form form;
  bool transposed;
  Index batch, size, count;
  const void* factors;
  const std::int32_t* pivots;
  void* b;
};

// Overwrites each (rows, count) matrix `b` with the transpose of the whole Q times it, from what householder left.
// A GPU takes only tiny matrices.
struct Reflection {
  Index batch, rows, columns, count;
  void* reflectors;  // LAPACK changes and restores them
  void* scales;
  void* b;
};

// Substitution in a bidiagonal system, along the middle axis: out[k] = terms[k] + links[k] * out[k - 1], or if it is
// transposed, terms[k] + links[k + 1] * out[k + 1]. Without terms it gives the running products of the links, which may
// be int64 too. It takes one step after another, in double, since a product that skipped ahead could overflow.
struct Chain {
  Extents extents;
  bool transposed;
  const void *links, *terms;
  void* out;
};

// Writes the Euclidean `lengths` of the differences between points. With `d_left`, it reads them and their cotangents,
// and writes that gradient.
struct Distances {
  Index batch, rows, columns, width;
  const void* left;   // (batch, rows, width)
  const void* right;  // (batch, width, columns)
  void* lengths;      // (batch, rows, columns)
  const void* d_lengths = nullptr;
  void* d_left = nullptr;
};

// Up to this many rows, a call of a library would cost more than the work.
inline constexpr Index tiny_matrix = 8;

class LinalgKernels {
 public:
  virtual ~LinalgKernels() = default;
  virtual void factor(DType dtype, const Factorization& job) const = 0;
  virtual void substitute(DType dtype, const Substitution& job) const = 0;
  // For each of the `size` rows of each LU factorisation, whether its pivot is 0 to within rounding.
  virtual void find_lost_pivots(DType dtype, Index batch, Index size, const void* factors,
                                std::uint8_t* lost) const = 0;
  virtual void reflect(DType dtype, const Reflection& job) const = 0;
  virtual void follow(DType dtype, const Chain& job) const = 0;
  virtual void measure(DType dtype, const Distances& job) const = 0;
};

// One matrix of a Factorization.
template <class T>
struct FactorizationOf {
  constexpr FactorizationOf(const Factorization& job, Index item)
      : rows(static_cast<int>(job.rows)),
        columns(static_cast<int>(job.columns)),
        a(at<T>(job.a, item * rows * columns)),
        values(at<T>(job.values, item * columns)),
        left(at<T>(job.left, item * rows * columns)),
        right(at<T>(job.right, item * columns * columns)),
        pivots(at<std::int32_t>(job.pivots, item * columns)),
        failed(at<std::int32_t>(job.failed, item)) {}

  template <class Element>
  static constexpr Element* at(void* all, Index offset) {
    return all == nullptr ? nullptr : static_cast<Element*>(all) + offset;
  }

  int rows, columns;
  T *a, *values, *left, *right;
  std::int32_t *pivots, *failed;
};

}  // namespace weft::kernels
