// Householder reflectors in LAPACK's form. LAPACK's own blocked routines wake the threads for each thin product, and
// gain nothing from them. Here a thread takes a panel of columns through whole blocks of reflectors.
#pragma once

#include <algorithm>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/linalg/lapack.hpp"
#include "kernels/cpu/parallel.hpp"

namespace weft::kernels::cpu {

// A part of a matrix that is dense in columns.
template <class T>
struct ColumnMajor {
  T* data;
  int rows, columns, stride = rows;

  T& operator()(Index row, Index column) const { return data[row + column * stride]; }
  ColumnMajor from(int row, int column) const { return {&(*this)(row, column), rows - row, columns - column, stride}; }
  ColumnMajor panel(int first, int width) const {
    return {&(*this)(0, first), rows, std::min(width, columns - first), stride};
  }
};

// Q is the product of the reflectors below the diagonal of `vectors`.
template <class T>
class Reflectors {
 public:
  Reflectors(ColumnMajor<T> vectors, T* scales)
      : vectors_(vectors),
        scales_(scales),
        triangles_(backend().pool, is_one_block() ? 0 : Index{block} * vectors.columns) {}

  // As geqrf: finds the reflectors that make `vectors` a triangle, and leaves that above them.
  void factor() const {
    factor_block(0);
    for (int first = 0, next = block; next < vectors_.columns; first = next, next += block) {
      for_each_panel(vectors_.from(0, next), block, [&](ColumnMajor<T> panel, int column) {
        apply_block(first, "T", panel);
        if (column == 0) factor_block(next);  // while the other panels are updated
      });
    }
  }

  // As ormqr: overwrites `b` with Q, or its transpose, times it. LAPACK may change the reflectors meanwhile.
  void apply(ColumnMajor<T> b, bool transposed = false) const {
    const char* form = transposed ? "T" : "N";
    if (is_one_block() || b.columns <= few_columns) {
      int info = 0;
      return lapack::orm2r("L", form, &b.rows, &b.columns, &vectors_.columns, vectors_.data, &vectors_.stride, scales_,
                           b.data, &b.stride, Scratch<T>(backend().pool, b.columns).data(), &info);
    }
    form_triangles();
    for_each_panel(b, vectors_.columns, [&](ColumnMajor<T> panel, int /*column*/) {
      for (int i = 0; i < blocks(); ++i) apply_block((transposed ? i : blocks() - 1 - i) * block, form, panel);
    });
  }

  // As orgqr: overwrites the reflectors with as many columns of Q.
  void expand() const {
    const auto [q, rows, columns, stride] = vectors_;
    if (is_one_block()) {
      int info = 0;
      return lapack::org2r(&rows, &columns, &columns, q, &stride, scales_, Scratch<T>(backend().pool, columns).data(),
                           &info);
    }
    const Scratch<T> copy(backend().pool, Index{rows} * columns);
    const Reflectors kept({copy.data(), rows, columns}, scales_);
    for (int column = 0; column < columns; ++column) {
      std::copy_n(&vectors_(0, column), rows, &kept.vectors_(0, column));
      std::fill_n(&vectors_(0, column), rows, 0);
      vectors_(column, column) = 1;
    }
    kept.form_triangles();
    for_each_panel(vectors_, columns, [&](ColumnMajor<T> panel, int column) {
      // Later reflectors leave these columns of the identity as they are.
      for (int i = (column + panel.columns - 1) / block; i >= 0; --i) kept.apply_block(i * block, "N", panel);
    });
  }

 private:
  static constexpr int block = 32, few_columns = 8;

  bool is_one_block() const { return vectors_.columns <= block; }
  int blocks() const { return static_cast<int>(ceil_div(vectors_.columns, block)); }
  ColumnMajor<T> block_at(int first) const { return vectors_.from(first, 0).panel(first, block); }
  T* triangle_at(int first) const { return triangles_.data() + Index{first} * block; }

  // Calls body(panel, its first column) in parallel, for work with that many reflectors.
  template <class Body>
  static void for_each_panel(ColumnMajor<T> b, int reflectors, const Body& body) {
    const int width = std::clamp(b.columns / 16, 2 * block, 8 * block);
    if (b.columns <= width) return body(b, 0);  // which leaves the threads to the library
    parallel_for(ceil_div(b.columns, width), Index{b.rows} * width * reflectors / 4, [&](Index begin, Index end) {
      const LibraryThreads one(1);
      for (auto i = static_cast<int>(begin); i < end; ++i) body(b.panel(i * width, width), i * width);
    });
  }

  void factor_block(int first) const {
    const ColumnMajor<T> v = block_at(first);
    T work[block];
    int info = 0;
    lapack::geqr2(&v.rows, &v.columns, v.data, &v.stride, scales_ + first, work, &info);
    if (first + block < vectors_.columns) form_triangle(first);
  }

  // A block of reflectors V is I - V T V', for a small triangle T.
  void form_triangle(int first) const {
    const ColumnMajor<T> v = block_at(first);
    lapack::larft("F", "C", &v.rows, &v.columns, v.data, &v.stride, scales_ + first, triangle_at(first), &block);
  }

  void form_triangles() const {
    parallel_for(blocks(), Index{vectors_.rows} * block * block / 4, [&](Index begin, Index end) {
      const LibraryThreads one(1);
      for (auto i = static_cast<int>(begin); i < end; ++i) form_triangle(i * block);
    });
  }

  void apply_block(int first, const char* form, ColumnMajor<T> b) const {
    const ColumnMajor<T> v = block_at(first);
    lapack::larfb("L", form, "F", "C", &v.rows, &b.columns, &v.columns, v.data, &v.stride, triangle_at(first), &block,
                  &b(first, 0), &b.stride, Scratch<T>(backend().pool, Index{block} * b.columns).data(), &b.columns);
  }

  ColumnMajor<T> vectors_;
  T* scales_;
  Scratch<T> triangles_;
};

}  // namespace weft::kernels::cpu
