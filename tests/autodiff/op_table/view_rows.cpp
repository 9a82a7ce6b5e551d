#include <algorithm>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

Host permuted(const Host& x, const Axes& axes) {
  Shape shape;
  for (const int axis : axes) shape.push_back(x.shape[axis]);
  return tabulate(shape, [&](const Position& at) {
    Position source = at;
    for (int i = 0; i < at.ndim(); ++i) source = source.with(axes[i], at[i]);
    return x.at(source);
  });
}

Host stretched_to(const Host& x, const Shape& shape) {
  return tabulate(shape, [&](const Position& at) { return x.at(at); });
}

// `count` positions of `axis`, from `first`.
Host stepped(const Host& x, int axis, Index first, Index count, Index step = 1) {
  return tabulate(x.shape.with(axis, count),
                  [&](const Position& at) { return x.at(at.with(axis, first + step * at[axis])); });
}

Host joined_hosts(const Hosts& parts, int axis) {
  Index extent = 0;
  for (const Host& part : parts) extent += part.shape[axis];
  return tabulate(parts[0].shape.with(axis, extent), [&](Position at) {
    auto part = parts.begin();
    for (; at[axis] >= part->shape[axis]; ++part) at = at.with(axis, at[axis] - part->shape[axis]);
    return part->at(at);
  });
}

Host with_axis(const Host& x, int axis) { return shaped(x, x.shape.splice(axis, 0, {1})); }

Host stacked(const Hosts& parts, int axis) {
  return joined_hosts({with_axis(parts[0], axis), with_axis(parts[1], axis)}, axis);
}

// The pieces of sizes 1, 0, 1 and 2, the last first and the third left out.
GpuArray rotated(const GpuArray& x) {
  const Arrays pieces = split(x, {1, 0, 1, 2}, -1);
  return hcat({pieces[3], pieces[1], pieces[0]});
}

GpuArray spread(const GpuArray& x) { return broadcast_to(x, {2, x.size(0), 3}); }

Rows view_rows() {
  return {
      {"reshape", CALL(reshape(in[0], {-1, 2})), {data({2, n})}, HOST(shaped(in[0], {in[0].shape[1], 2}))},
      {"reshape", CALL(reshape(in[0], {-1, 1, 4})), {data({n, 2, 2})}, HOST(shaped(in[0], {in[0].shape[0], 1, 4}))},
      {"reshape", CALL(reshape(in[0], {})), {data({1, 1})}, HOST(shaped(in[0], {}))},
      {"transpose", CALL(transpose(in[0])), {data({n, 1, 2})}, HOST(permuted(in[0], {2, 1, 0}))},
      {"transpose", CALL(transpose(in[0], {1, -1, 0})), {data({2, n, 2})}, HOST(permuted(in[0], {1, 2, 0}))},
      {"transpose", CALL(transpose(in[0])), {data({})}, HOST(in[0])},
      {"broadcast_to", CALL(spread(in[0])), {data({n, 1})}, HOST(stretched_to(in[0], {2, in[0].shape[0], 3}))},
      {"broadcast_to", CALL(broadcast_to(in[0], {0, 2})), {data({1, 2})}, HOST(stretched_to(in[0], {0, 2}))},
      {"slice", CALL(slice(in[0], 1, 1, 3)), {data({n, 4})}, HOST(stepped(in[0], 1, 1, 2))},
      {"slice", CALL(slice(in[0], -2, -1, -9, -2)), {data({4, n})}, HOST(stepped(in[0], 0, 3, 2, -2))},
      {"slice",
       CALL(slice(in[0], 0, 0, 1 << 30, 2)),
       {data({n})},
       HOST(stepped(in[0], 0, 0, (in[0].shape[0] + 1) / 2, 2))},
      {"select", CALL(select(in[0], 1, -1)), {data({n, 3})}, HOST(shaped(stepped(in[0], 1, 2, 1), {in[0].shape[0]}))},
      {"select", CALL(select(in[0], 0, 1)), {data({3})}, HOST(shaped(stepped(in[0], 0, 1, 1), {}))},
      {"stop_gradient", CALL(stop_gradient(in[0])), {data({n, 2})}, HOST(in[0]), kept, Takes::all, true},

      {"cat",
       CALL(cat({in[0], in[1], in[2]}, -2)),
       {data({2, n, 1}), data({2, 0, 1}), data({2, 1, 1})},
       HOST(joined_hosts(in, 1))},
      {"cat", CALL(cat({in[0]}, 0)), {data({n})}, HOST(in[0])},
      {"vcat", CALL(vcat({in[0], in[1]})), {data({n, 1, 2}), data({1, 1, 2})}, HOST(joined_hosts(in, 0))},
      {"vcat", CALL(vcat({in[0], in[1]})), {data({n}), data({n})}, HOST(joined_hosts(in, 0))},
      {"hcat", CALL(hcat({in[0], in[1]})), {data({n, 2, 1}), data({n, 1, 1})}, HOST(joined_hosts(in, 1))},
      {"hcat",
       CALL(hcat({in[0], in[1]})),
       {data({n}), data({n, 2})},
       HOST(joined_hosts({with_axis(in[0], 1), in[1]}, 1))},
      {"stack", CALL(stack({in[0], in[1]}, -1)), {data({n}), data({n})}, HOST(stacked(in, 1))},
      {"stack", CALL(stack({in[0], in[1]})), {data({}), data({})}, HOST(stacked(in, 0))},
      {"split", CALL(split(in[0], {1, 2})[1]), {data({3, n})}, HOST(stepped(in[0], 0, 1, 2))},
      {"split",
       CALL(rotated(in[0])),
       {data({n, 4})},
       HOST(joined_hosts({stepped(in[0], 1, 2, 2), stepped(in[0], 1, 0, 1)}, 1))},
  };
}

GpuArray block() { return ones({3, 4, 5}); }
GpuArray of_rank_8() { return ones({1, 1, 1, 1, 1, 1, 1, 1}); }
constexpr Index huge = Index{1} << 62;

Refusals view_refusals() {
  return {
      REFUSAL("reshape", ShapeError, reshape(block(), {7, 2}), "(3, 4, 5)", "(7, 2)"),
      REFUSAL("reshape", ShapeError, reshape(block(), {7, -1}), "(3, 4, 5)", "(7, -1)"),
      REFUSAL("reshape", ShapeError, reshape(block(), {-1, -1}), "(-1, -1)"),
      REFUSAL("reshape", ShapeError, reshape(block(), {-2, -30}), "(-2, -30)"),
      REFUSAL("reshape", ShapeError, reshape(ones({0, 3}), {0, -1}), "(0, -1)"),
      REFUSAL("reshape", ShapeError, reshape(ones({0}), {huge, 4}), "4611686018427387904"),
      REFUSAL("transpose", ShapeError, transpose(block(), {0, 1}), "(3, 4, 5)"),
      REFUSAL("transpose", ShapeError, transpose(block(), {0, 1, -2}), "(3, 4, 5)"),
      REFUSAL("transpose", ShapeError, transpose(block(), {0, 1, 7}), "7", "(3, 4, 5)"),
      REFUSAL("broadcast_to", ShapeError, broadcast_to(block(), {3, 8, 5}), "(3, 4, 5)", "(3, 8, 5)"),
      REFUSAL("broadcast_to", ShapeError, broadcast_to(block(), {3, 1, 5}), "(3, 4, 5)", "(3, 1, 5)"),
      REFUSAL("broadcast_to", ShapeError, broadcast_to(ones({1, 4}), {4}), "(1, 4)", "(4)"),
      REFUSAL("broadcast_to", ShapeError, broadcast_to(ones({1}), {-1}), "(-1)"),
      REFUSAL("broadcast_to", ShapeError, broadcast_to(ones({1}), {huge, 4}), "4611686018427387904"),
      REFUSAL("slice", ShapeError, slice(block(), 3, 0, 1), "axis 3", "(3, 4, 5)"),
      REFUSAL("slice", ValueError, slice(block(), 0, 0, 1, 0), "step"),
      REFUSAL("select", ShapeError, select(block(), -4, 0), "axis -4", "(3, 4, 5)"),
      REFUSAL("select", IndexError, select(block(), 0, 7), "7", "3"),
      REFUSAL("select", IndexError, select(block(), 0, -4), "-4", "3"),
      REFUSAL("select", IndexError, select(ones({0, 2}), 0, 0), "0"),

      REFUSAL("cat", ValueError, cat({}, 0)),
      REFUSAL("cat", ShapeError, cat({ones({2, 2}), ones({2})}, 0), "rank", "(2, 2)", "(2)"),
      REFUSAL("cat", ShapeError, cat({block(), ones({0})}, 0), "(3, 4, 5)", "(0)"),
      REFUSAL("cat", ShapeError, cat({block(), block(), ones({3, 4, 6})}, 1), "(3, 4, 5)", "(3, 4, 6)"),
      REFUSAL("cat", ShapeError, cat({block(), block()}, 3), "axis 3"),
      REFUSAL("cat", ShapeError, cat({ones({}), ones({})}, 0), "()"),
      REFUSAL("cat", ShapeError, cat(Arrays(64, ones({0, huge / 8})), 1)),
      REFUSAL("vcat", ValueError, vcat({})),
      REFUSAL("vcat", ShapeError, vcat({block(), ones({3, 6, 5})}), "(3, 4, 5)", "(3, 6, 5)"),
      REFUSAL("hcat", ValueError, hcat({})),
      REFUSAL("hcat", ShapeError, hcat({block(), ones({2, 4, 5})}), "(3, 4, 5)", "(2, 4, 5)"),
      REFUSAL("stack", ValueError, stack({})),
      REFUSAL("stack", ShapeError, stack({block(), ones({2, 4, 5})}), "(3, 4, 5)", "(2, 4, 5)"),
      REFUSAL("stack", ShapeError, stack({block()}, 4), "axis 4"),
      REFUSAL("stack", ShapeError, stack({of_rank_8()}), "8"),
      REFUSAL("split", ShapeError, split(block(), {1, 1}, 1), "(3, 4, 5)"),
      REFUSAL("split", ShapeError, split(block(), {5, -1}, 1), "-1"),
      REFUSAL("split", ShapeError, split(block(), {huge, huge, huge, huge, 3}), "overflow"),
      REFUSAL("split", ShapeError, split(block(), {3}, 3), "axis 3"),
  };
}

[[maybe_unused]] const bool view_added = add_to_table(view_rows, view_refusals);

}  // namespace
}  // namespace weft::test
