#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

Host product(const Host& a, const Host& b) {
  if (b.shape.ndim() == 1) {
    const Host column = product(a, {{b.shape[0], 1}, b.values});
    return {column.shape.splice(-1, 1, {}), column.values};
  }
  if (a.shape.ndim() == 1) {
    const Host row = product({{1, a.shape[0]}, a.values}, b);
    return {row.shape.splice(-2, 1, {}), row.values};
  }
  return tabulate(broadcast(a.shape.with(-1, 1), b.shape.with(-2, 1)), [&](const Position& at) {
    double total = 0;
    for (Index k = 0; k < a.shape[-1]; ++k) total += a.at(at.with(-1, k)) * b.at(at.with(-2, k));
    return total;
  });
}

Row times(const char* name, const Shape& a, const Shape& b) {
  return {"matmul",
          {name, [](Operands& in) { return matmul(in[0], in[1]); }},
          {data(a), data(b)},
          HOST(product(in[0], in[1])),
          multiplied};
}

Rows matmul_rows() {
  return {
      times("many rows", {n, 2}, {2, 3}),
      times("many columns", {2, 2}, {2, n}),
      times("long sums", {2, n}, {n, 2}),
      times("vector by vector", {n}, {n}),
      times("matrix by vector", {n, 2}, {2}),
      times("vector by batch", {2}, {2, 2, n}),
      times("batch by matrix", {2, n, 2}, {2, 1}),
      times("batch by batch", {n, 1, 2}, {n, 2, 2}),
      times("batches that broadcast", {2, 1, 1, 2}, {n, 2, 1}),
  };
}

Refusals matmul_refusals() {
  return {
      REFUSAL("matmul", ShapeError, matmul(ones({2, 3}), ones({4, 5})), "(2, 3)", "(4, 5)"),
      REFUSAL("matmul", ShapeError, matmul(ones({2, 1}), ones({4, 5})), "(2, 1)", "(4, 5)"),
      REFUSAL("matmul", ShapeError, matmul(ones({3}), ones({4})), "(3)", "(4)"),
      REFUSAL("matmul", ShapeError, matmul(ones({0, 3}), ones({4, 0})), "(0, 3)", "(4, 0)"),
      REFUSAL("matmul", ShapeError, matmul(ones({}), ones({1, 1})), "()"),
      REFUSAL("matmul", ShapeError, matmul(ones({2, 1, 1}), ones({3, 1, 1})), "(2, 1, 1)", "(3, 1, 1)"),
  };
}

[[maybe_unused]] const bool matmul_added = add_to_table(matmul_rows, matmul_refusals);

}  // namespace
}  // namespace weft::test
