#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

// Where an element of the gathered array lies in the table.
Position in_table(const Position& at, const Host& index, int axis) {
  const int rank = index.shape.ndim();
  return at.splice(axis, rank, {index.index_at(at.part(axis, axis + rank))});
}

Host gathered(const Hosts& in, int axis) {
  return tabulate(in[0].shape.splice(axis, 1, in[1].shape),
                  [&](const Position& at) { return in[0].at(in_table(at, in[1], axis)); });
}

Host scattered(const Hosts& in, Index size, int axis, Fold fold) {
  const auto slot = [&](const Position& at) { return in_table(at, in[1], axis); };
  return fold_into(in[0].shape.splice(axis, in[1].shape.ndim(), {size}), in[0], slot, fold);
}

Host taken(const Hosts& in, int axis) {
  return tabulate(broadcast(in[0].shape.with(axis, 1), in[1].shape),
                  [&](const Position& at) { return in[0].at(at.with(axis, in[1].index_at(at))); });
}

Host at_coordinates(const Hosts& in) {
  const int rank = in[1].shape.ndim() - 1, depth = static_cast<int>(in[1].shape[-1]);
  return tabulate(in[0].shape.splice(0, depth, in[1].shape.part(0, rank)), [&](const Position& at) {
    Position coordinates;
    for (int i = 0; i < depth; ++i) coordinates.push_back(in[1].index_at(at.part(0, rank).splice(rank, 0, {i})));
    return in[0].at(at.splice(0, rank, coordinates));
  });
}

Host nonzero_positions(const Host& x) {
  Values positions;
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    if (x.values[i] != 0) positions.push_back(static_cast<double>(i));
  }
  return {{positions.size()}, positions};
}

void add_scatter_rows(Rows& rows, Reduce reduce, const std::string& name, Fold fold, const Gives& gives) {
  const auto add = [&](const Shape& source, const Shape& index, int axis) {
    const Call call{name + " along axis " + std::to_string(axis),
                    [=](Operands& in) { return scatter(in[0], in[1], 3, reduce, axis); }};
    const auto reference = [=](const Hosts& in) { return scattered(in, 3, axis, fold); };
    rows.push_back({"scatter", call, {data(source), indices(index, 3)}, reference, gives});
  };
  add({n, 2}, {n}, 0);
  add({n, 2, 2}, {2, 2}, 1);
}

Rows indexing_rows() {
  Rows rows{
      {"gather", CALL(gather(in[0], in[1])), {data({n, 2}), indices({n}, n)}, HOST(gathered(in, 0))},
      {"gather", CALL(gather(in[0], in[1], -2)), {data({2, 3, 1}), indices({n, 2}, 3)}, HOST(gathered(in, 1))},
      {"gather", CALL(gather(in[0], in[1], 1)), {data({n, 3}), indices({}, 3)}, HOST(gathered(in, 1))},
      {"take_along_axis",
       CALL(take_along_axis(in[0], in[1], -1)),
       {data({n, 3}), indices({n, 2}, 3)},
       HOST(taken(in, 1))},
      {"take_along_axis",
       CALL(take_along_axis(in[0], in[1], 0)),
       {data({2, 1, 2}), indices({3, n, 1}, 2)},
       HOST(taken(in, 0))},
      {"gather_nd", CALL(gather_nd(in[0], in[1])), {data({2, 3}), indices({n, 2}, 2)}, HOST(at_coordinates(in))},
      {"gather_nd", CALL(gather_nd(in[0], in[1])), {data({3, n}), indices({2, 2, 1}, 3)}, HOST(at_coordinates(in))},
      {"nonzero", CALL(nonzero(in[0])), {data({n})}, HOST(nonzero_positions(in[0])), always(DType::int64)},
  };
  add_scatter_rows(rows, Reduce::sum, "sum", sum_of, widened);
  add_scatter_rows(rows, Reduce::mean, "mean", mean_or_zero, floating);
  add_scatter_rows(rows, Reduce::max, "max", max_of, kept);
  add_scatter_rows(rows, Reduce::min, "min", min_of, kept);
  return rows;
}

GpuArray table() { return ones({3, 2}); }

Refusals indexing_refusals() {
  return {
      REFUSAL("gather", IndexError, gather(table(), array({0, 7})),
              "gather: index 7 at position 1 is out of range for axis 0 of size 3 (source shape (3, 2))"),
      REFUSAL("gather", IndexError, gather(table(), array({-1})), "-1"),
      REFUSAL("gather", IndexError, gather(table(), array({2}), 1), "index 2", "axis 1"),
      REFUSAL("gather", IndexError, gather(table(), arange(3) + 1), "index 3"),
      REFUSAL("gather", IndexError, gather(table(), array({Index{1} << 32})), "4294967296"),
      REFUSAL("gather", IndexError, gather(table(), array({7}, Device::cpu())), "7"),
      REFUSAL("gather", IndexError, gather(ones({3, 0}), array({7})), "7"),
      REFUSAL("gather", IndexError, gather(ones({0, 2}), array({0})), "index 0", "size 0"),
      REFUSAL("gather", DTypeError, gather(table(), ones({2})), "float32"),
      REFUSAL("gather", DTypeError, gather(table(), array({true})), "bool"),
      REFUSAL("gather", DTypeError, gather(table(), zeros({0}, DType::uint8)), "uint8"),
      REFUSAL("gather", ShapeError, gather(table(), array({0}), 2), "axis 2", "(3, 2)"),
      REFUSAL("gather", ShapeError, gather(ones({}), array({0})), "()"),
      REFUSAL("gather", ShapeError, gather(table(), zeros({1, 1, 1, 1, 1, 1, 1, 1}, DType::int64)), "8"),

      REFUSAL("scatter", IndexError, scatter(table(), array({0, 1, 5}), 2), "5", "2"),
      REFUSAL("scatter", IndexError, scatter(table(), array({0, -4, 1}), 2, Reduce::max), "-4"),
      REFUSAL("scatter", IndexError, scatter(ones({1, 0}), array({7}), 2), "7"),
      REFUSAL("scatter", IndexError, scatter(ones({1}), array({0}), 0), "0"),
      REFUSAL("scatter", ShapeError, scatter(table(), array({0, 1}), 2), "(3, 2)", "(2)"),
      REFUSAL("scatter", ShapeError, scatter(table(), zeros({2, 1}, DType::int64), 2, Reduce::sum, 1), "(3, 2)",
              "(2, 1)"),
      REFUSAL("scatter", ShapeError, scatter(table(), arange(3), 3, Reduce::sum, -3), "axis -3"),
      REFUSAL("scatter", ShapeError, scatter(ones({0}), arange(0), -5), "-5"),
      REFUSAL("scatter", DTypeError, scatter(table(), zeros({3}), 2), "float32"),

      REFUSAL("take_along_axis", IndexError, take_along_axis(table(), array({0, 2, 0}, {3, 1}), 1), "index 2"),
      REFUSAL("take_along_axis", IndexError, take_along_axis(table(), array({0, -1, 0}, {3, 1}), 1), "-1"),
      REFUSAL("take_along_axis", IndexError, take_along_axis(ones({0, 2}), array({7}, {1, 1}), 1), "7"),
      REFUSAL("take_along_axis", ShapeError, take_along_axis(table(), array({0}), 0), "(3, 2)", "(1)"),
      REFUSAL("take_along_axis", ShapeError, take_along_axis(table(), array({0, 0}, {2, 1}), 1), "(2, 1)"),
      REFUSAL("take_along_axis", DTypeError, take_along_axis(table(), zeros({3, 2}), 0), "float32"),

      REFUSAL("gather_nd", IndexError, gather_nd(table(), array({0, 2}, {1, 2})), "2"),
      REFUSAL("gather_nd", IndexError, gather_nd(table(), array({1, -1}, {1, 2})), "-1"),
      REFUSAL("gather_nd", IndexError, gather_nd(ones({3, 0}), array({7}, {1, 1})), "7"),
      REFUSAL("gather_nd", ShapeError, gather_nd(table(), array({0, 0, 0}, {1, 3})), "(3, 2)"),
      REFUSAL("gather_nd", ShapeError, gather_nd(table(), zeros({}, DType::int64)), "()"),
      REFUSAL("gather_nd", DTypeError, gather_nd(table(), zeros({1, 2})), "float32"),

      REFUSAL("nonzero", ShapeError, nonzero(table()), "(3, 2)"),
      REFUSAL("nonzero", ShapeError, nonzero(ones({})), "()"),
  };
}

[[maybe_unused]] const bool indexing_added = add_to_table(indexing_rows, indexing_refusals);

}  // namespace
}  // namespace weft::test
