#include "weft/autodiff/ops/rearranging.hpp"

#include <algorithm>

#include "array/index_plan.hpp"
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/slices.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/updates.hpp"

namespace weft {
namespace {

Index modulo(Index value, Index period) { return (value % period + period) % period; }

void check_padding(const GpuArray& x, const Padding& padding) {
  if (std::ssize(padding) != x.ndim()) {
    fail<ShapeError>("pad: shape {} needs a (before, after) pair for each of its {} axes, but {} were given", x.shape(),
                     x.ndim(), padding.size());
  }
  Shape padded;
  for (const auto& [before, after] : padding) {
    if (before < 0 || after < 0) fail<ValueError>("pad: widths must be at least 0, not ({}, {})", before, after);
    padded.push_back(x.size(padded.ndim()) + checked_size("pad", {before}) + checked_size("pad", {after}));
  }
  checked_size("pad", padded);
}

// The position that `mode` reads for one that may lie beyond either end.
Index padded_from(Index position, Index extent, PadMode mode) {
  if (mode == PadMode::wrap) return modulo(position, extent);
  if (mode == PadMode::edge || extent == 1) return std::clamp<Index>(position, 0, extent - 1);
  const Index period = 2 * (extent - 1), within = modulo(position, period);
  return std::min(within, period - within);
}

// The extent of `count` copies of an axis.
Index copied_extent(const char* op, Index extent, Index count) {
  if (count < 0) fail<ValueError>("{}: a count must be at least 0, not {}", op, count);
  return checked_size(op, {extent, count});
}

// `x` where keeps(column - row, diagonal) holds on its last two axes.
GpuArray triangle(const char* op, const GpuArray& x, Index diagonal, GpuArray (*keeps)(GpuArray, Scalar)) {
  const OpCall call(op, Route::composed);
  if (x.ndim() < 2) fail<ShapeError>("{}: the array needs at least 2 axes, but has shape {}", op, x.shape());
  if (x.size() == 0) return passed_through(x);
  // The mask is a view of one flag for each diagonal.
  const Index rows = x.size(-2), columns = x.size(-1);
  const GpuArray flags = keeps(arange(rows + columns - 1, DType::int64, x.device()) - (rows - 1), diagonal);
  return where(raw::view(flags, {{rows, columns}, {-1, 1}, rows - 1}), x, false);
}

}  // namespace

GpuArray roll(const GpuArray& x, Index shift, Axis axis) {
  const OpCall call("roll", Route::composed);
  axis = checked_axis("roll", axis, x.shape());
  if (x.size() == 0) return passed_through(x);
  const Index moved = modulo(shift, x.size(axis));
  const Arrays parts = split(x, {x.size(axis) - moved, moved}, axis);
  return cat({parts[1], parts[0]}, axis);
}

GpuArray pad(const GpuArray& x, const Padding& padding, Scalar value) {
  const OpCall call("pad", Route::composed);
  check_padding(x, padding);
  const GpuArray filler = element_for("pad", value, x);
  GpuArray y = passed_through(x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const auto border = [&](Index width) { return broadcast_to(filler, y.shape().with(axis, width)); };
    if (const auto [before, after] = padding[axis]; before + after > 0)
      y = cat({border(before), y, border(after)}, axis);
  }
  return y;
}

GpuArray pad(const GpuArray& x, const Padding& padding, PadMode mode) {
  const OpCall call("pad", Route::composed);
  check_padding(x, padding);
  GpuArray y = passed_through(x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const auto [before, after] = padding[axis];
    if (before + after == 0) continue;
    const Index extent = x.size(axis);
    if (extent == 0) fail<ShapeError>("pad: axis {} of shape {} has no elements to pad with", axis, x.shape());
    GpuArray from = raw::empty("pad", {before + extent + after}, DType::int64, Device::cpu());
    for (Index i = 0; i < from.size(); ++i) raw::data<Index>(from)[i] = padded_from(i - before, extent, mode);
    y = gather(y, known_below(std::move(from), extent), axis);
  }
  return y;
}

GpuArray tile(const GpuArray& x, const Shape& counts) {
  const OpCall call("tile", Route::composed);
  GpuArray y = passed_through(x);
  while (y.ndim() < counts.ndim()) y = unsqueeze(y, 0);
  const Shape all = with_rank(counts, y.ndim());
  // One copy takes two axes, each behind a broadcast axis for its count. More would leave vmap no room.
  for (int first = 0; first < y.ndim(); first += 2) {
    const int last = std::min(first + 2, y.ndim());
    Shape result = y.shape(), own{size_of(result.part(0, first))}, copies = own;
    for (int axis = first; axis < last; ++axis) {
      own = own.splice(own.ndim(), 0, {1, y.size(axis)});
      copies = copies.splice(copies.ndim(), 0, {all[axis], y.size(axis)});
      result = result.with(axis, copied_extent("tile", y.size(axis), all[axis]));
    }
    checked_size("tile", result);
    for (Shape* shape : {&own, &copies}) shape->push_back(size_of(result.part(last, y.ndim())));
    y = reshape(broadcast_to(reshape(y, own), copies), result);
  }
  return y;
}

GpuArray repeat(const GpuArray& x, Index count, Axis axis) {
  const OpCall call("repeat", Route::composed);
  axis = checked_axis("repeat", axis, x.shape());
  const Shape result = x.shape().with(axis, copied_extent("repeat", x.size(axis), count));
  checked_size("repeat", result);
  const auto [outer, length, inner] = raw::extents(x.shape(), axis);
  return reshape(broadcast_to(reshape(x, {outer * length, 1, inner}), {outer * length, count, inner}), result);
}

GpuArray repeat(const GpuArray& x, const GpuArray& counts, Axis axis) {
  const OpCall call("repeat", Route::composed);
  axis = checked_axis("repeat", axis, x.shape());
  const Index extent = x.size(axis);
  if (counts.shape() != Shape{extent}) {
    fail<ShapeError>("repeat: axis {} of shape {} needs counts of shape ({}), not {}", axis, x.shape(), extent,
                     counts.shape());
  }
  const Index most = INT64_MAX / 16 / std::max<Index>(extent, 1);  // so that their sum cannot overflow
  if (const auto bad = raw::find_bad_index("repeat", "the counts", counts, most)) {
    fail<ValueError>("repeat: the count {} at position {} must be from 0 to {}", bad->value, bad->position, most - 1);
  }
  // An output position comes from the entry whose number is that of the entries that end at or before it.
  const GpuArray ends = cumsum(counts, 0);
  const Index total = sum(counts).item<Index>();
  const GpuArray ending_here = scatter(ones_like(ends), known_below(ends, total + 1), total + 1);
  return gather(x, known_below(cumsum(slice(ending_here, 0, 0, total), 0), extent), axis);
}

GpuArray tril(const GpuArray& x, Index diagonal) { return triangle("tril", x, diagonal, operator<=); }
GpuArray triu(const GpuArray& x, Index diagonal) { return triangle("triu", x, diagonal, operator>=); }

GpuArray diagonal(const GpuArray& x, Index offset, Axis row_axis, Axis column_axis) {
  const OpCall call("diagonal", Route::composed);
  const ReducedAxes both("diagonal", x.shape(), {row_axis, column_axis});
  const Index rows = x.size(row_axis), columns = x.size(column_axis);
  offset = std::clamp(offset, -rows, columns);
  const Index row = std::max<Index>(-offset, 0), column = std::max<Index>(offset, 0);
  const Index count = std::min(rows - row, columns - column);
  // The two axes become one, in which the earlier is the outer.
  const bool rows_first = both.axes.front() == checked_axis("diagonal", row_axis, x.shape());
  const Index start = rows_first ? row * columns + column : column * rows + row;
  const int last = x.ndim() - 2;
  const GpuArray matrices = both.axes.front() == last ? x : transpose(x, both.last_in_order());
  return take_slice(reshape(matrices, both.dropped_shape.splice(last, 0, Shape::vector(both.count))),
                    {last, start, count, (rows_first ? columns : rows) + 1});
}

GpuArray diag(const GpuArray& x, Index offset) {
  const OpCall call("diag", Route::composed);
  if (x.ndim() == 2) return diagonal(x, offset);
  if (x.ndim() != 1) fail<ShapeError>("diag: the array must be a vector or a matrix, but has shape {}", x.shape());
  const Index distance = checked_size("diag", {offset < 0 ? -std::max(offset, -INT64_MAX) : offset});
  const Index side = x.size() + distance, size = checked_size("diag", {side, side});
  GpuArray flat = zeros({size}, x.dtype(), x.device());
  const Index first = offset < 0 ? distance * side : distance;
  return reshape(put_slice(std::move(flat), 0, {first, first + x.size() * (side + 1), side + 1}, x), {side, side});
}

Arrays meshgrid(const Arrays& vectors, Indexing indexing) {
  const OpCall call("meshgrid", Route::composed);
  const int count = static_cast<int>(vectors.size());
  const auto axis_of = [&](int i) { return indexing == Indexing::xy && count > 1 && i < 2 ? 1 - i : i; };
  Shape grid, ones;
  for (int axis = 0; axis < count; ++axis) {
    const GpuArray& vector = vectors[axis_of(axis)];
    if (vector.ndim() != 1)
      fail<ShapeError>("meshgrid: array {} must be a vector, not {}", axis_of(axis), vector.shape());
    raw::check_same_device("meshgrid", vectors.front(), vector);
    grid = checked_splice("meshgrid", grid, axis, 0, vector.shape());
    ones.push_back(1);
  }
  checked_size("meshgrid", grid);
  Arrays views;
  for (int i = 0; i < count; ++i)
    views.push_back(broadcast_to(reshape(vectors[i], ones.with(axis_of(i), vectors[i].size())), grid));
  return views;
}

}  // namespace weft
