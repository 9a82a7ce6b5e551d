// Subscripts, selection and functional updates.
#include <algorithm>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

// Writes each element of `place`, in order, to where `target` sends it.
Host written(Host x, const Shape& place, const Host& values, const std::function<Position(const Position&)>& target) {
  tabulate(place, [&](const Position& at) {
    Index flat = 0;
    const Position position = target(at);
    for (int axis = 0; axis < position.ndim(); ++axis) flat = flat * x.shape[axis] + position[axis];
    return x.values[flat] = values.at(at);
  });
  return x;
}
#define AT(...) [&]([[maybe_unused]] const Position& at) { return __VA_ARGS__; }

Host where_positive(const Host& x) {
  Values kept;
  std::copy_if(x.values.begin(), x.values.end(), std::back_inserter(kept), [](double value) { return value > 0; });
  return {{kept.size()}, kept};
}

GpuArray positive_ones(const GpuArray& x) { return masked_select(x, x > 0); }
GpuArray by_mask(const GpuArray& x) { return x[x > 0]; }
GpuArray positives_as_one(const GpuArray& x) { return put(x, x > 0, 1); }

Position coordinates(const Host& index, Index row) { return {index.index_at({row, 0}), index.index_at({row, 1})}; }

Rows update_rows() {
  return {
      {"masked_select", CALL(positive_ones(in[0])), {data({n, 2})}, HOST(where_positive(in[0]))},
      {"one_hot",
       CALL(one_hot((in[0] > 0) * 2, 3, DType::uint8)),
       {data({n})},
       HOST(tabulate({in[0].shape[0], 3}, AT(at[1] == (in[0].at({at[0]}) > 0 ? 2 : 0) ? 1.0 : 0.0))),
       always(DType::uint8)},
      {"subscript", CALL(by_mask(in[0])), {data({n, 2})}, HOST(where_positive(in[0]))},
      {"subscript",
       CALL(in[0][{-1, ellipsis, Range({}, {}, -2), new_axis}]),
       {data({2, n, 3})},
       HOST(tabulate({in[0].shape[1], 2, 1}, AT(in[0].at({1, at[0], 2 - 2 * at[1]}))))},
      {"subscript",
       CALL(in[0][{Range(), in[1]}]),
       {data({2, 3}), indices({n}, 3)},
       HOST(tabulate({2, in[1].shape[0]}, AT(in[0].at({at[0], in[1].index_at({at[1]})}))))},
      {"subscript",
       CALL(in[0][{in[1], Range(1, {}), in[2]}]),
       {data({2, 3, 2}), indices({n, 1}, 2), indices({2}, 2)},
       HOST(tabulate({in[1].shape[0], 2, 2},
                     AT(in[0].at({in[1].index_at({at[0], 0}), 1 + at[2], in[2].index_at({at[1]})}))))},

      {"put", CALL(positives_as_one(in[0])), {data({n, 2})}, HOST(map(in[0], [](double x) { return x > 0 ? 1 : x; }))},
      {"put",
       CALL(put(in[0], {in[2], Range(1, 3)}, in[1])),
       {data({3, 3}), data({n, 1}), indices({n}, 3)},
       HOST(written(in[0], {in[2].shape[0], 2}, in[1], AT(Position{in[2].index_at({at[0]}), 1 + at[1]})))},
      {"put_slice",
       CALL(put_slice(in[0], -1, Range(3, 0, -2), in[1])),
       {data({n, 4}), data({2})},
       HOST(written(in[0], {in[0].shape[0], 2}, in[1], AT(Position{at[0], 3 - 2 * at[1]})))},
      {"put_along_axis",
       CALL(put_along_axis(in[0], in[2], in[1], 1)),
       {data({n, 3}), data({n, 2}), indices({n, 2}, 3)},
       HOST(written(in[0], in[2].shape, in[1], AT(Position{at[0], in[2].index_at(at)})))},
      {"scatter_nd",
       CALL(scatter_nd(in[0], in[2], in[1])),
       {data({2, 3, 2}), data({n, 2}), indices({n, 2}, 2)},
       HOST(written(in[0], in[1].shape, in[1], AT(coordinates(in[2], at[0]).splice(2, 0, {at[1]}))))},
      {"scatter_nd",
       CALL(scatter_nd(in[0], in[1], {2, 3})),
       {data({n}), indices({n, 2}, 2)},
       HOST(fold_into({2, 3}, in[0], AT(coordinates(in[1], at[0])), sum_of)),
       widened},
  };
}

#define SUBSCRIPT(...) (matrix()[{__VA_ARGS__}])

Refusals update_refusals() {
  return {
      REFUSAL("masked_select", DTypeError, masked_select(matrix(), matrix()), "float32"),
      REFUSAL("masked_select", ShapeError, masked_select(matrix(), ones({2}) > 0), "(2, 3)", "(2)"),
      REFUSAL("one_hot", IndexError, one_hot(array({0, 3}), 3), "index 3", "3 classes"),
      REFUSAL("one_hot", DTypeError, one_hot(ones({2}), 3), "float32"),
      REFUSAL("subscript", IndexError, SUBSCRIPT(0, -4), "-4", "axis 1", "(2, 3)"),
      REFUSAL("subscript", IndexError, SUBSCRIPT(0, array({3})), "index 3", "axis 1", "(2, 3)"),
      REFUSAL("subscript", IndexError, SUBSCRIPT(Range(0, 0), array({-1})), "-1"),
      REFUSAL("subscript", ShapeError, SUBSCRIPT(0, 0, 0), "3 axes", "(2, 3)"),
      REFUSAL("subscript", ShapeError, SUBSCRIPT(array({0, 1}), array({0, 1, 2})), "(2)", "(3)"),
      REFUSAL("subscript", ShapeError, SUBSCRIPT(ones({3}) > 0), "(3)", "(2, 3)"),
      REFUSAL("subscript", ValueError, SUBSCRIPT(ellipsis, ellipsis), "ellipsis"),
      REFUSAL("subscript", ValueError, SUBSCRIPT(Range(0, 1, 0)), "step"),
      REFUSAL("subscript", DTypeError, SUBSCRIPT(ones({1})), "float32"),
      REFUSAL("put", IndexError, put(matrix(), 2, 0), "index 2"),
      REFUSAL("put", DTypeError, put(arange(3), 0, 0.5), "int64"),
      REFUSAL("put", ValueError, put(ones({2}, DType::uint8), 0, 256), "256", "uint8"),
      REFUSAL("put", ShapeError, put(matrix(), 0, matrix()), "(2, 3)", "(3)"),
      REFUSAL("put_slice", ShapeError, put_slice(matrix(), 1, Range(0, 2), ones({3})), "(3)", "(2, 2)"),
      REFUSAL("put_along_axis", IndexError, put_along_axis(matrix(), array({0, 3}, {2, 1}), ones({}), 1), "index 3"),
      REFUSAL("scatter_nd", IndexError, scatter_nd(matrix(), array({2, 0}), ones({})), "index 2"),
      REFUSAL("scatter_nd", ShapeError, scatter_nd(ones({4}), array({0, 0}, {1, 2}), {2, 3}), "(4)", "(1)"),
  };
}

[[maybe_unused]] const bool update_added = add_to_table(update_rows, update_refusals);

}  // namespace
}  // namespace weft::test
