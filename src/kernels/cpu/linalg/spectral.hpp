// The steps of LAPACK's syevd and gesdd: reflectors reduce the matrix to a band, divide and conquer decomposes that,
// and the reflectors turn its vectors back. Taken one by one, the last step can use Reflectors and so all the threads.
#pragma once

#include <climits>
#include <cmath>

#include "base/fail.hpp"
#include "kernels/cpu/linalg/reflectors.hpp"
#include "kernels/cpu/strided.hpp"
#include "kernels/linalg/linalg.hpp"

namespace weft::kernels::cpu {

// Room for the steps. Divide and conquer takes the most: beside 8n integers, stedc asks for one square and bdsdc for
// three.
template <class T>
struct Workspace {
  // sytrd and gebrd take their block from the room that they are given. Half their usual block is quicker.
  static constexpr int block = 16;

  Workspace(ColumnMajor<T> a, double squares)
      : length(checked(squares * a.columns * a.columns + block * (1.0 * a.rows + a.columns))),
        integer_count(8 * a.columns),
        numbers(backend().pool, length),
        integers(backend().pool, integer_count) {}

  static int checked(double length) {
    if (length > INT_MAX) fail<ShapeError>("linalg: the matrix is too large for LAPACK");
    return static_cast<int>(length);
  }

  int length, integer_count;
  Scratch<T> numbers;
  Scratch<int> integers;
};

// Calls decompose(), which writes `values`. For that, a matrix near either end of the range is scaled until its
// squares are safe.
template <class T, class Decompose>
void within_range(ColumnMajor<T> a, bool is_lower, T* values, const Decompose& decompose) {
  T largest = 0;
  for (int column = 0; column < a.columns; ++column) {
    const int top = is_lower ? column : 0, count = a.rows - top, step = 1;
    largest = std::max(largest, std::abs(a(top + lapack::iamax(&count, &a(top, column), &step) - 1, column)));
  }
  constexpr int safe = std::numeric_limits<T>::max_exponent * 5 / 16;
  const int exponent = largest == 0 ? 0 : std::ilogb(largest), excess = exponent - std::clamp(exponent, -safe, safe);
  if (excess == 0) return decompose();
  for (T& element : std::span(a.data, Index{a.rows} * a.columns)) element = std::scalbn(element, -excess);
  decompose();
  for (T& value : std::span(values, a.columns)) value = std::scalbn(value, excess);
}

template <class T>
void find_eigenvectors(const FactorizationOf<T>& f) {
  const int n = f.columns;
  const ColumnMajor<T> a{f.a, n, n}, vectors{f.left, n, n};
  within_range(a, true, f.values, [&] {
    const Scratch<T> beside(backend().pool, n), scales(backend().pool, n);
    const Workspace<T> work(a, 1);
    const int room = Workspace<T>::block * n;
    int info = 0;
    lapack::sytrd("L", &n, f.a, &n, f.values, beside.data(), scales.data(), work.numbers.data(), &room, &info);
    lapack::stedc("I", &n, f.values, beside.data(), f.left, &n, work.numbers.data(), &work.length, work.integers.data(),
                  &work.integer_count, f.failed);
    Reflectors(a.from(1, 0).panel(0, n - 1), scales.data()).apply(vectors.from(1, 0));
  });
}

// Writes `u`, which must start as zeros, and the values and right vectors of `f`.
template <class T>
void decompose_singular(ColumnMajor<T> a, ColumnMajor<T> u, const FactorizationOf<T>& f) {
  const int n = a.columns;
  const Scratch<T> scales(backend().pool, n), other(backend().pool, Index{n} * n);
  const ColumnMajor<T> square{other.data(), n, n};
  const Reflectors q(a, scales.data());
  if (a.rows >= 2 * n) {  // its triangle is quicker to reduce
    q.factor();
    for (int column = 0; column < n; ++column)
      std::fill(std::copy_n(&a(0, column), column + 1, &square(0, column)), &square(0, column) + n, 0);
    decompose_singular(square, {u.data, n, n, u.stride}, f);
    return q.apply(u);
  }
  const Scratch<T> beside(backend().pool, n), right_scales(backend().pool, n);
  const Workspace<T> work(a, 3);
  const int room = Workspace<T>::block * (a.rows + n);
  int info = 0;
  lapack::gebrd(&a.rows, &n, a.data, &a.stride, f.values, beside.data(), scales.data(), right_scales.data(),
                work.numbers.data(), &room, &info);
  lapack::bdsdc("U", "I", &n, f.values, beside.data(), u.data, &u.stride, f.right, &n, nullptr, nullptr,
                work.numbers.data(), work.integers.data(), f.failed);
  q.apply(u);
  if (n == 1) return;
  // The right side's reflectors and vectors lie in rows.
  const auto transpose = [&](ColumnMajor<T> to, ColumnMajor<T> from) {
    copy_tile(sizeof(T), {to.data, to.stride, 1}, {from.data, 1, from.stride}, n, n);
  };
  const ColumnMajor<T> v{work.numbers.data(), n, n}, v_transposed{f.right, n, n};
  transpose(square, a);
  transpose(v, v_transposed);
  Reflectors(square.from(1, 0).panel(0, n - 1), right_scales.data()).apply(v.from(1, 0));
  transpose(v_transposed, v);
}

template <class T>
void find_singular_vectors(const FactorizationOf<T>& f) {
  const ColumnMajor<T> a{f.a, f.rows, f.columns}, u{f.left, f.rows, f.columns};
  std::fill_n(u.data, Index{u.rows} * u.columns, 0);
  within_range(a, false, f.values, [&] { decompose_singular(a, u, f); });
}

}  // namespace weft::kernels::cpu
