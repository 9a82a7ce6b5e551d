#include <algorithm>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

// The entries of `axis` at these positions, with 1 for a position of -1.
Host picked(const Host& x, int axis, const std::vector<Index>& positions) {
  return tabulate(x.shape.with(axis, std::ssize(positions)), [&](const Position& at) {
    return positions[at[axis]] < 0 ? 1 : x.at(at.with(axis, positions[at[axis]]));
  });
}

Host reversed(const Host& x, int axis) {
  return tabulate(x.shape, [&](const Position& at) { return x.at(at.with(axis, x.shape[axis] - 1 - at[axis])); });
}

Host triangle(const Host& x, Index lowest, Index highest) {
  return tabulate(x.shape, [&](const Position& at) {
    return at[-1] - at[-2] >= lowest && at[-1] - at[-2] <= highest ? x.at(at) : 0;
  });
}

// Of a 3-d array, with the middle axis kept.
Host along_diagonal(const Host& x, Index offset, int row_axis, int column_axis) {
  std::vector<Position> cells;
  for (Index row = 0; row < x.shape[row_axis]; ++row) {
    if (row + offset < 0 || row + offset >= x.shape[column_axis]) continue;
    cells.push_back(Position{0, 0, 0}.with(row_axis, row).with(column_axis, row + offset));
  }
  return tabulate({x.shape[1], cells.size()}, [&](const Position& at) { return x.at(cells[at[1]].with(1, at[0])); });
}

Host repeated(const Host& x, const Host& counts) {
  std::vector<Index> positions;
  for (Index i = 0; i < counts.shape[0]; ++i) positions.insert(positions.end(), counts.index_at({i}), i);
  return picked(x, 0, positions);
}

#define PADDED(mode, ...) \
  { "pad", CALL(pad(in[0], {{0, 0}, {4, 3}}, mode)), {data({n, 3})}, HOST(picked(in[0], 1, {__VA_ARGS__})) }

constexpr Index far = 1'000'000;

Rows rearranging_rows() {
  return {
      {"squeeze", CALL(squeeze(in[0], -2)), {data({n, 1, 2})}, HOST(shaped(in[0], {in[0].shape[0], 2}))},
      {"squeeze", CALL(squeeze(in[0])), {data({1, 3, 1, 2})}, HOST(shaped(in[0], {3, 2}))},
      {"unsqueeze", CALL(unsqueeze(in[0], -1)), {data({2, n})}, HOST(shaped(in[0], {2, in[0].shape[1], 1}))},
      {"flatten", CALL(flatten(in[0])), {data({n, 2})}, HOST(shaped(in[0], {in[0].values.size()}))},
      {"flatten", CALL(flatten(in[0], 1)), {data({n, 2, 2})}, HOST(shaped(in[0], {in[0].shape[0], 4}))},
      {"flatten", CALL(flatten(in[0])), {data({})}, HOST(shaped(in[0], {1}))},
      {"copy", CALL(copy(in[0])), {data({n, 2})}, HOST(in[0])},
      {"contiguous", CALL(contiguous(flip(in[0], 0))), {data({n, 2})}, HOST(reversed(in[0], 0))},
      {"flip", CALL(flip(in[0], -1)), {data({2, n})}, HOST(reversed(in[0], 1))},
      {"flip", CALL(flip(in[0], {2, 0})), {data({n, 1, 2})}, HOST(reversed(reversed(in[0], 0), 2))},
      {"roll", CALL(roll(in[0], 7, 1)), {data({n, 3})}, HOST(picked(in[0], 1, {2, 0, 1}))},
      {"roll", CALL(roll(in[0], -1, 0)), {data({3, n})}, HOST(picked(in[0], 0, {1, 2, 0}))},

      // The positions are those that NumPy's pad gives for [0, 1, 2].
      PADDED(1, -1, -1, -1, -1, 0, 1, 2, -1, -1, -1),
      PADDED(PadMode::edge, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2),
      PADDED(PadMode::reflect, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1),
      PADDED(PadMode::wrap, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2),
      {"pad",
       CALL(pad(in[0], {{1, 0}, {0, 1}}, 1)),
       {data({2, 1})},
       HOST(picked(picked(in[0], 0, {-1, 0, 1}), 1, {0, -1}))},

      {"tile", CALL(tile(in[0], {2})), {data({n, 2})}, HOST(picked(in[0], 1, {0, 1, 0, 1}))},
      {"tile", CALL(tile(in[0], {2, 1})), {data({n})}, HOST(picked(shaped(in[0], {1, in[0].shape[0]}), 0, {0, 0}))},
      {"repeat", CALL(repeat(in[0], 2, 0)), {data({2, n})}, HOST(picked(in[0], 0, {0, 0, 1, 1}))},
      {"repeat", CALL(repeat(in[0], 0, -1)), {data({n, 2})}, HOST(picked(in[0], 1, {}))},
      {"repeat", CALL(repeat(in[0], in[1], 0)), {data({n, 2}), indices({n}, 3)}, HOST(repeated(in[0], in[1]))},
      {"tril", CALL(tril(in[0])), {data({n, 3})}, HOST(triangle(in[0], -far, 0))},
      {"tril", CALL(tril(in[0], -1)), {data({n, 2, 2})}, HOST(triangle(in[0], -far, -1))},
      {"triu", CALL(triu(in[0], 1)), {data({2, n})}, HOST(triangle(in[0], 1, far))},
      {"diagonal", CALL(diagonal(in[0], 1, 0, 2)), {data({2, 1, n})}, HOST(along_diagonal(in[0], 1, 0, 2))},
      {"diagonal", CALL(diagonal(in[0], -1, -1, 0)), {data({n, 2, 3})}, HOST(along_diagonal(in[0], -1, 2, 0))},
      {"diagonal", CALL(diagonal(in[0], 9, 0, 2)), {data({2, n, 2})}, HOST(along_diagonal(in[0], 9, 0, 2))},
  };
}

Refusals rearranging_refusals() {
  return {
      REFUSAL("squeeze", ShapeError, squeeze(matrix(), 1), "axis 1", "(2, 3)"),
      REFUSAL("unsqueeze", ShapeError, unsqueeze(matrix(), 3), "axis 3", "-3 to 2"),
      REFUSAL("unsqueeze", ShapeError, unsqueeze(ones({1, 1, 1, 1, 1, 1, 1, 1}), 0), "8"),
      REFUSAL("flatten", ShapeError, flatten(matrix(), 1, 0), "(2, 3)"),
      REFUSAL("flip", ShapeError, flip(matrix(), {1, -1}), "twice"),
      REFUSAL("roll", ShapeError, roll(matrix(), 1, 2), "axis 2"),
      REFUSAL("pad", ShapeError, pad(matrix(), {{1, 1}}), "(2, 3)", "2 axes"),
      REFUSAL("pad", ValueError, pad(matrix(), {{0, 0}, {1, -1}}), "(1, -1)"),
      REFUSAL("pad", ValueError, pad(ones({1}, DType::uint8), {{1, 1}}, 300), "300", "uint8"),
      REFUSAL("pad", ShapeError, pad(ones({0}), {{1, 1}}, PadMode::edge), "(0)"),
      REFUSAL("pad", ShapeError, pad(ones({1}), {{INT64_MAX, 1}}), "too many"),
      REFUSAL("tile", ValueError, tile(matrix(), {-2}), "-2"),
      REFUSAL("tile", ShapeError, tile(matrix(), {INT64_MAX}), "too many"),
      REFUSAL("repeat", ValueError, repeat(matrix(), array({1, -1}), 0), "-1", "position 1"),
      REFUSAL("repeat", ShapeError, repeat(matrix(), array({1, 1}), 1), "(3)", "(2)"),
      REFUSAL("tril", ShapeError, tril(ones({4})), "(4)"),
      REFUSAL("diagonal", ShapeError, diagonal(matrix(), 0, 1, -1), "twice"),
  };
}

[[maybe_unused]] const bool rearranging_added = add_to_table(rearranging_rows, rearranging_refusals);

}  // namespace
}  // namespace weft::test
