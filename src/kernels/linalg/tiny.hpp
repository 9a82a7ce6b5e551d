// The kernels of linalg.hpp for one small matrix on one thread, on either device.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/dispatch.hpp"
#include "kernels/linalg/linalg.hpp"

namespace weft::kernels::tiny {

template <class T>
struct Matrix {
  T* data;
  int rows;

  WEFT_HOST_DEVICE T& operator()(int row, int column) const { return data[column * rows + row]; }
  WEFT_HOST_DEVICE T dot(int p, int q) const {
    T total = 0;
    for (int i = 0; i < rows; ++i) total += (*this)(i, p) * (*this)(i, q);
    return total;
  }
  WEFT_HOST_DEVICE void make_identity() const {
    for (int i = 0; i < rows * rows; ++i) data[i] = i % (rows + 1) == 0 ? 1 : 0;
  }
};

template <class T>
WEFT_HOST_DEVICE void exchange(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

// Divides by a power of two if squares could leave the range, and returns its exponent.
template <class T>
WEFT_HOST_DEVICE int scale_down(T* values, int count) {
  T largest = 0;
  for (int i = 0; i < count; ++i) largest = std::abs(values[i]) > largest ? std::abs(values[i]) : largest;
  if (largest == 0 || (largest > T{0x1p-10} && largest < T{0x1p10}) || !std::isfinite(largest)) return 0;
  const int exponent = std::ilogb(largest);
  for (int i = 0; i < count; ++i) values[i] = std::ldexp(values[i], -exponent);
  return exponent;
}

template <class T>
WEFT_HOST_DEVICE T scaled_up(T value, int exponent) {
  return exponent == 0 ? value : std::ldexp(value, exponent);
}

template <class T>
WEFT_HOST_DEVICE void lu(Matrix<T> a, std::int32_t* pivots) {
  for (int n = a.rows, k = 0; k < n; ++k) {
    int pivot = k;
    for (int i = k + 1; i < n; ++i) pivot = std::abs(a(i, k)) > std::abs(a(pivot, k)) ? i : pivot;
    pivots[k] = pivot + 1;
    for (int j = 0; j < n; ++j) exchange(a(k, j), a(pivot, j));
    for (int i = k + 1; i < n && a(k, k) != 0; ++i) {
      const T factor = a(i, k) /= a(k, k);
      for (int j = k + 1; j < n; ++j) a(i, j) -= factor * a(k, j);
    }
  }
}

// Whether pivot k of the factors is within the rounding of the terms that cancelled in it. Unlike a comparison of the
// pivots with each other, this does not depend on the scales of the rows and columns. It takes any size.
template <class T>
WEFT_HOST_DEVICE bool is_lost_pivot(const T* factors, Index size, Index k) {
  constexpr T epsilon = std::numeric_limits<T>::epsilon();
  T cancelled = 0;
  for (Index j = 0; j < k; ++j) cancelled += std::abs(factors[j * size + k] * factors[k * size + j]);
  return std::abs(factors[k * size + k]) <= (std::isfinite(cancelled) ? 2 * epsilon * cancelled : 0);
}

template <class T>
WEFT_HOST_DEVICE bool cholesky(Matrix<T> a) {
  for (int j = 0; j < a.rows; ++j) {
    for (int i = j; i < a.rows; ++i) {
      T rest = a(i, j);
      for (int k = 0; k < j; ++k) rest -= a(i, k) * a(j, k);
      if (i == j && !(rest > 0)) return false;
      a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
    }
  }
  return true;
}

// Applies the reflector that lies below a(k, k), with a 1 in that place, to a column.
template <class T>
WEFT_HOST_DEVICE void reflect_column(Matrix<T> a, int k, T scale, T* x) {
  T along = x[k];
  for (int i = k + 1; i < a.rows; ++i) along += a(i, k) * x[i];
  x[k] -= along *= scale;
  for (int i = k + 1; i < a.rows; ++i) x[i] -= along * a(i, k);
}

// The same, to the columns behind the reflector's own.
template <class T>
WEFT_HOST_DEVICE void reflect(Matrix<T> a, int columns, int k, T scale) {
  for (int j = k + 1; j < columns; ++j) reflect_column(a, k, scale, &a(0, j));
}

template <class T>
WEFT_HOST_DEVICE void householder(Matrix<T> a, int columns, T* scales) {
  for (int k = 0; k < columns; ++k) {
    const int exponent = scale_down(&a(k, k), a.rows - k);
    T below = 0, first = a(k, k);
    for (int i = k + 1; i < a.rows; ++i) below += a(i, k) * a(i, k);
    const T diagonal = below == 0 ? first : -std::copysign(std::sqrt(first * first + below), first);
    scales[k] = below == 0 ? 0 : (diagonal - first) / diagonal;
    for (int i = k + 1; i < a.rows && below != 0; ++i) a(i, k) /= first - diagonal;
    a(k, k) = scaled_up(diagonal, exponent);
    reflect(a, columns, k, scales[k]);
  }
}

template <class T>
WEFT_HOST_DEVICE void orthogonal(Matrix<T> a, int columns, const T* scales) {
  for (int k = columns - 1; k >= 0; --k) {
    reflect(a, columns, k, scales[k]);
    for (int i = 0; i < a.rows; ++i) a(i, k) = i < k ? 0 : i == k ? 1 - scales[k] : -scales[k] * a(i, k);
  }
}

// Jacobi's rotation, which makes the symmetric matrix of first, mixed and second diagonal.
template <class T>
struct Rotation {
  WEFT_HOST_DEVICE Rotation(T first, T mixed, T second) {
    const T half_gap = (second - first) / 2;
    tangent = mixed / (half_gap + std::copysign(std::sqrt(half_gap * half_gap + mixed * mixed), half_gap));
    cosine = 1 / std::sqrt(1 + tangent * tangent);
    sine = tangent * cosine;
  }
  WEFT_HOST_DEVICE void turn(T& p, T& q) const {
    const T before = p;
    p = cosine * before - sine * q;
    q = sine * before + cosine * q;
  }
  WEFT_HOST_DEVICE static bool is_needed(T first, T mixed, T second) {
    constexpr T epsilon = std::numeric_limits<T>::epsilon(), negligible = sizeof(T) == 4 ? 1e-36 : 1e-300;
    return mixed * mixed > negligible && mixed * mixed > epsilon * epsilon * std::abs(first * second);
  }

  T tangent, cosine, sine;
};

// Calls rotate(p, q) on all pairs until none returns true. Rounding may go on asking for rotations that change nothing.
template <class Rotate>
WEFT_HOST_DEVICE void sweep(int size, const Rotate& rotate) {
  constexpr int most_sweeps = 30;
  bool has_turned = true;
  for (int count = 0; has_turned && count < most_sweeps; ++count) {
    has_turned = false;
    for (int p = 0; p < size; ++p) {
      for (int q = p + 1; q < size; ++q) has_turned |= rotate(p, q);
    }
  }
}

// Sorts the values by `sign` times their value, and calls swap(p, q) for each exchange.
template <class T, class Swap>
WEFT_HOST_DEVICE void sort(T* values, int count, T sign, const Swap& swap) {
  for (int p = 0; p < count; ++p) {
    int least = p;
    for (int q = p + 1; q < count; ++q) least = sign * values[q] < sign * values[least] ? q : least;
    exchange(values[p], values[least]);
    swap(p, least);
  }
}

template <class T>
WEFT_HOST_DEVICE void eigh(Matrix<T> a, T* values, Matrix<T> vectors) {
  const int n = a.rows;
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < j; ++i) a(i, j) = a(j, i);
  }
  const int exponent = scale_down(a.data, n * n);
  vectors.make_identity();
  sweep(n, [&](int p, int q) {
    if (!Rotation<T>::is_needed(a(p, p), a(p, q), a(q, q))) return false;
    const Rotation<T> rotation(a(p, p), a(p, q), a(q, q));
    a(p, p) -= rotation.tangent * a(p, q);
    a(q, q) += rotation.tangent * a(p, q);
    a(p, q) = a(q, p) = 0;
    for (int i = 0; i < n; ++i) {
      rotation.turn(vectors(i, p), vectors(i, q));
      if (i == p || i == q) continue;
      rotation.turn(a(i, p), a(i, q));
      a(p, i) = a(i, p);
      a(q, i) = a(i, q);
    }
    return true;
  });
  for (int i = 0; i < n; ++i) values[i] = scaled_up(a(i, i), exponent);
  sort(values, n, T{1}, [&](int p, int q) {
    for (int i = 0; i < n; ++i) exchange(vectors(i, p), vectors(i, q));
  });
}

// Makes column k a unit vector that is orthogonal to those before it. One with next to nothing of its own starts anew
// from the axis that has the least part in them.
template <class T>
WEFT_HOST_DEVICE void orthonormalize(Matrix<T> u, int k, bool is_void) {
  if (is_void) {
    int axis = 0;
    T least = 2;
    for (int i = 0; i < u.rows; ++i) {
      T part = 0;
      for (int j = 0; j < k; ++j) part += u(i, j) * u(i, j);
      axis = part < least ? i : axis;
      least = part < least ? part : least;
    }
    for (int i = 0; i < u.rows; ++i) u(i, k) = i == axis ? 1 : 0;
    for (int j = 0; j < k; ++j) {
      const T along = u.dot(j, k);
      for (int i = 0; i < u.rows; ++i) u(i, k) -= along * u(i, j);
    }
  }
  const T length = std::sqrt(u.dot(k, k));
  for (int i = 0; i < u.rows; ++i) u(i, k) /= length;
}

// One-sided Jacobi: rotations make the columns orthogonal, whose lengths are then the singular values.
template <class T>
WEFT_HOST_DEVICE void svd(Matrix<T> u, int columns, T* values, Matrix<T> vh) {
  constexpr T epsilon = std::numeric_limits<T>::epsilon(), negligible = sizeof(T) == 4 ? 1e-15 : 1e-70;
  const int exponent = scale_down(u.data, u.rows * columns);
  vh.make_identity();
  sweep(columns, [&](int p, int q) {
    const double first = u.dot(p, p), mixed = u.dot(p, q), second = u.dot(q, q), least = negligible * negligible;
    if (first <= least || second <= least || mixed * mixed <= 4.0 * epsilon * epsilon * first * second) return false;
    const double unit = 1 / (first + second);
    const Rotation<T> rotation(static_cast<T>(first * unit), static_cast<T>(mixed * unit),
                               static_cast<T>(second * unit));
    for (int i = 0; i < u.rows; ++i) rotation.turn(u(i, p), u(i, q));
    for (int j = 0; j < columns; ++j) rotation.turn(vh(p, j), vh(q, j));
    return true;
  });
  for (int j = 0; j < columns; ++j) values[j] = std::sqrt(u.dot(j, j));
  sort(values, columns, T{-1}, [&](int p, int q) {
    for (int i = 0; i < u.rows; ++i) exchange(u(i, p), u(i, q));
    for (int j = 0; j < columns; ++j) exchange(vh(p, j), vh(q, j));
  });
  for (int j = 0; j < columns; ++j) {
    orthonormalize(u, j, values[j] <= 2 * negligible);
    values[j] = scaled_up(values[j], exponent);
  }
}

template <class T>
WEFT_HOST_DEVICE void factor(const Factorization& job, Index item) {
  using Kind = Factorization::Kind;
  const FactorizationOf<T> f(job, item);
  const Matrix<T> a{f.a, f.rows}, left{f.left, f.rows};
  if (job.kind == Kind::lu) lu(a, f.pivots);
  if (job.kind == Kind::cholesky && !cholesky(a)) *f.failed = 1;
  if (job.kind == Kind::householder) householder(a, f.columns, f.values);
  if (job.kind == Kind::orthogonal) orthogonal(a, f.columns, f.values);
  if (job.kind == Kind::eigh) eigh(a, f.values, left);
  if (job.kind == Kind::svd) svd(left, f.columns, f.values, {f.right, f.columns});
}

template <class T>
WEFT_HOST_DEVICE void solve_triangle(Matrix<const T> a, bool upper, bool transposed, bool has_unit_diagonal, T* x) {
  const int n = a.rows, first = upper != transposed ? n - 1 : 0, step = upper != transposed ? -1 : 1;
  for (int i = first; i >= 0 && i < n; i += step) {
    T rest = x[i];
    for (int k = first; k != i; k += step) rest -= (transposed ? a(k, i) : a(i, k)) * x[k];
    x[i] = has_unit_diagonal ? rest : rest / a(i, i);
  }
}

// For one of the columns of all the right sides.
template <class T>
WEFT_HOST_DEVICE void substitute(const Substitution& job, Index column) {
  const int n = static_cast<int>(job.size);
  const Index item = job.count == 1 ? column : column / job.count;
  const Matrix<const T> a{static_cast<const T*>(job.factors) + item * n * n, n};
  T* x = static_cast<T*>(job.b) + column * n;
  if (job.form != Substitution::Form::lu)
    return solve_triangle(a, job.form == Substitution::Form::upper, job.transposed, false, x);
  const std::int32_t* pivots = job.pivots + item * n;
  for (int k = 0; k < n && !job.transposed; ++k) exchange(x[k], x[pivots[k] - 1]);
  solve_triangle(a, job.transposed, job.transposed, !job.transposed, x);
  solve_triangle(a, !job.transposed, job.transposed, job.transposed, x);
  for (int k = n - 1; k >= 0 && job.transposed; --k) exchange(x[k], x[pivots[k] - 1]);
}

template <class T>
WEFT_HOST_DEVICE void reflect(const Reflection& job, Index column) {
  const Index first = column / job.count * job.columns;
  const Matrix<T> a{static_cast<T*>(job.reflectors) + first * job.rows, static_cast<int>(job.rows)};
  for (int k = 0; k < job.columns; ++k)
    reflect_column(a, k, static_cast<const T*>(job.scales)[first + k], static_cast<T*>(job.b) + column * job.rows);
}

}  // namespace weft::kernels::tiny
