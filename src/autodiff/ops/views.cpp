#include "weft/autodiff/ops/views.hpp"

#include <algorithm>
#include <numeric>

#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/slices.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"

namespace weft {
namespace {

// Fills in an extent of -1.
Shape resolved_shape(const GpuArray& x, Shape shape) {
  const Shape asked = shape;
  if (const Index* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
    if (std::count(shape.begin(), shape.end(), -1) > 1)
      fail<ShapeError>("reshape: shape {} has more than one -1", asked);
    const int axis = static_cast<int>(unknown - shape.begin());
    const Index known = checked_size("reshape", shape.with(axis, 1));
    if (known == 0) fail<ShapeError>("reshape: the -1 in {} is ambiguous for an array of shape {}", asked, x.shape());
    shape = shape.with(axis, x.size() / known);
  }
  if (checked_size("reshape", shape) != x.size()) {
    fail<ShapeError>("reshape: the {} elements of shape {} do not fit shape {}", x.size(), x.shape(), asked);
  }
  return shape;
}

}  // namespace

GpuArray reshape(const GpuArray& x, const Shape& shape) {
  const OpCall call("reshape");
  const Shape resolved = resolved_shape(x, shape);
  if (resolved == x.shape()) return passed_through(x);
  return recorded(x, raw::reshape(x, resolved), [from = x.shape()](const GpuArray& g) { return reshape(g, from); });
}

GpuArray transpose(const GpuArray& x) {
  Axes reversed(x.ndim());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transpose(x, reversed);
}

GpuArray transpose(const GpuArray& x, const Axes& permutation) {
  const OpCall call("transpose");
  if (std::ssize(permutation) != x.ndim()) {
    fail<ShapeError>("transpose: shape {} has {} axes, but the permutation has {}", x.shape(), x.ndim(),
                     permutation.size());
  }
  Axes forward(x.ndim()), inverse(x.ndim(), -1);
  for (int i = 0; i < x.ndim(); ++i) {
    forward[i] = checked_axis("transpose", permutation[i], x.shape());
    if (std::exchange(inverse[forward[i]], i) >= 0) {
      fail<ShapeError>("transpose: the permutation names axis {} of shape {} twice", forward[i], x.shape());
    }
  }
  if (std::is_sorted(forward.begin(), forward.end())) return passed_through(x);
  return recorded(x, raw::transpose(x, forward), [inverse](const GpuArray& g) { return transpose(g, inverse); });
}

GpuArray broadcast_to(const GpuArray& x, const Shape& shape) {
  const OpCall call("broadcast_to");
  checked_size("broadcast_to", shape);
  if (broadcast_shapes("broadcast_to", x.shape(), shape) != shape) {
    fail<ShapeError>("broadcast_to: shape {} does not broadcast to {}", x.shape(), shape);
  }
  if (shape == x.shape()) return passed_through(x);
  return recorded(x, raw::view(x, {shape, raw::operand(x, shape).strides, raw::layout(x).offset}),
                  [from = x.shape()](GpuArray g) { return sum_to(std::move(g), from); });
}

raw::Slice checked_slice(const char* op, const Shape& shape, int axis, const Range& range) {
  axis = checked_axis(op, axis, shape);
  const Index step = range.step;
  if (step == 0) fail<ValueError>("{}: the step must not be 0", op);
  const Index extent = shape[axis], before_first = step > 0 ? 0 : -1;
  const auto clamped = [&](Index bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, before_first, extent + before_first);
  };
  const Index start = range.start.value_or(step > 0 ? 0 : -1);
  const Index stop = range.stop.value_or(step > 0 ? INT64_MAX : INT64_MIN);
  const Index first = clamped(start), distance = clamped(stop) - first, direction = step > 0 ? 1 : -1;
  return {axis, first, distance * direction > 0 ? (distance - direction) / step + 1 : 0, step};
}

GpuArray take_slice(const GpuArray& x, const raw::Slice& slice) {
  if (slice.count == x.size(slice.axis) && slice.step == 1) return passed_through(x);
  GpuArray y = raw::slice(x, slice);
  if (needs_record(x)) {
    record({&x, 1}, {&y, 1}, [whole = x.shape(), slice](Step& step) { step.give_slice(0, whole, slice, step.take()); });
  }
  return y;
}

GpuArray sum_of_slices(const Shape& whole, const std::vector<raw::Slice>& slices, const Arrays& parts) {
  const OpCall call("sum_of_slices");
  GpuArray total = zeros(whole, parts.front().dtype(), parts.front().device());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const GpuArray place = raw::slice(total, slices[i]);
    raw::copy_into(place, i == 0 ? parts[i] : place + raw::detached(parts[i]));
  }
  if (any_needs_record(parts)) {
    record(parts, {&total, 1}, [slices](Step& step) {
      const GpuArray g = step.take();
      for (std::size_t i = 0; i < slices.size(); ++i) {
        if (step.needs(i)) step.give(i, take_slice(g, slices[i]));
      }
    });
  }
  return total;
}

GpuArray slice(const GpuArray& x, Axis axis, std::optional<Index> start, std::optional<Index> stop, Index step) {
  const OpCall call("slice");
  return take_slice(x, checked_slice("slice", x.shape(), axis, {start, stop, step}));
}

GpuArray select(const GpuArray& x, Axis axis, Index position) {
  const OpCall call("select");
  axis = checked_axis("select", axis, x.shape());
  const Index extent = x.size(axis);
  if (position < -extent || position >= extent) {
    fail<IndexError>("select: position {} is out of range for axis {} of size {} (shape {})", position, axis, extent,
                     x.shape());
  }
  return reshape(take_slice(x, {axis, position < 0 ? position + extent : position, 1}), x.shape().splice(axis, 1, {}));
}

GpuArray squeeze(const GpuArray& x) {
  Shape shape;
  for (const Index extent : raw::shape(x)) {
    if (extent != 1) shape.push_back(extent);
  }
  return reshape(x, shape);
}

GpuArray squeeze(const GpuArray& x, Axis axis) {
  axis = checked_axis("squeeze", axis, x.shape());
  if (x.size(axis) != 1) fail<ShapeError>("squeeze: axis {} of shape {} must have size 1", axis, x.shape());
  return reshape(x, x.shape().splice(axis, 1, {}));
}

GpuArray unsqueeze(const GpuArray& x, Axis axis) {
  return reshape(x, checked_splice("unsqueeze", x.shape(), checked_axis("unsqueeze", axis, x.shape(), 1), 0, {1}));
}

GpuArray flatten(const GpuArray& x, Axis first, Axis last) {
  const Shape shape = x.ndim() == 0 ? Shape{1} : x.shape();
  first = checked_axis("flatten", first, shape);
  last = checked_axis("flatten", last, shape);
  if (first > last) fail<ShapeError>("flatten: axis {} of shape {} comes after axis {}", first, shape, last);
  return reshape(x, shape.splice(first, last - first + 1, {size_of(shape.part(first, last + 1))}));
}

GpuArray flip(const GpuArray& x, const AxisList& axes) {
  const OpCall call("flip");
  const ReducedAxes flipped("flip", x.shape(), axes);
  GpuArray y = passed_through(x);
  for (const int axis : flipped.axes) y = take_slice(y, {axis, x.size(axis) - 1, x.size(axis), -1});
  return y;
}

GpuArray contiguous(const GpuArray& x) {
  if (raw::is_dense(x)) return passed_through(x);
  const OpCall call("contiguous");
  return recorded(x, raw::dense(x), [](GpuArray g) { return g; });
}

GpuArray stop_gradient(const GpuArray& x) {
  const OpCall call("stop_gradient");
  return raw::detached(x);
}

}  // namespace weft
