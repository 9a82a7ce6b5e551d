#include "weft/autodiff/ops/reductions.hpp"

#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/sums.hpp"
#include "kernels/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

using kernels::Reduction;

DType sum_dtype(DType dtype) { return is_floating(dtype) ? dtype : DType::int64; }

// The max or min, or the sum of integers.
GpuArray reduce(const char* op, Reduction reduction, const GpuArray& x, const ReducedAxes& over, bool keepdims) {
  const DType dtype = reduction == Reduction::sum ? DType::int64 : x.dtype();
  if (x.size() == 0) return zeros(over.result_shape(keepdims), dtype, x.device());
  GpuArray y = x;
  for (const kernels::Extents& run : over.runs(x.shape())) {
    const GpuArray from = raw::dense(y);
    y = raw::empty(op, {run.outer, run.inner}, dtype, x.device());
    raw::backend(x).reductions.reduce(reduction, from.dtype(), run, raw::data(from), raw::data(y));
  }
  y = raw::reshape(raw::cast(y, dtype), over.result_shape(keepdims));
  check_result(y);
  return y;
}

void check_not_empty(const char* op, const GpuArray& x, const ReducedAxes& over) {
  for (const int axis : over.axes) {
    if (x.size(axis) == 0)
      fail<ShapeError>("{}: axis {} of shape {} is empty, so it has no extreme", op, axis, x.shape());
  }
}

GpuArray extreme(const char* op, Reduction reduction, const GpuArray& x, const Axes& axes, bool keepdims) {
  const OpCall call(op);
  const ReducedAxes over(op, x.shape(), axes);
  check_not_empty(op, x, over);
  if (!needs_record(x)) return reduce(op, reduction, x, over, keepdims);
  const GpuArray values = saved(x), y = reduce(op, reduction, values, over, keepdims);
  return recorded(x, y, [x = values, y, over](const GpuArray& g) {
    const GpuArray winners = (x == raw::reshape(y, over.kept_shape)).to(g.dtype());
    return winners * (reshape(g, over.kept_shape) / sum(winners, over.axes, true));
  });
}

GpuArray locate(const char* op, Reduction extreme, const GpuArray& x, int axis, bool keepdims) {
  const OpCall call(op);
  const ReducedAxes over(op, x.shape(), {axis});
  check_not_empty(op, x, over);
  GpuArray positions = raw::empty(op, over.result_shape(keepdims), DType::int64, x.device());
  if (positions.size() == 0) return positions;
  raw::backend(x).reductions.locate(extreme, x.dtype(), raw::extents(x.shape(), over.axes.front()),
                                    raw::data(raw::dense(x)), raw::data<Index>(positions));
  raw::set_bounds(positions, raw::Bounds{0, over.count - 1});
  return positions;
}

}  // namespace

GpuArray sum(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("sum");
  const ReducedAxes over("sum", x.shape(), axes);
  return is_floating(x.dtype()) ? add_up(x, over, keepdims, {}, x.dtype())
                                : reduce("sum", Reduction::sum, x, over, keepdims);
}

GpuArray mean(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("mean");
  const ReducedAxes over("mean", x.shape(), axes);
  return add_up(converted(x, working_dtype(x.dtype())), over, keepdims, {.divisor = static_cast<double>(over.count)},
                floating(x.dtype()));
}

GpuArray max(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  return extreme("max", Reduction::max, x, axes, keepdims);
}
GpuArray min(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  return extreme("min", Reduction::min, x, axes, keepdims);
}

GpuArray sum(const GpuArray& x) { return sum(x, all_axes(x.ndim())); }
GpuArray mean(const GpuArray& x) { return mean(x, all_axes(x.ndim())); }
GpuArray max(const GpuArray& x) { return max(x, all_axes(x.ndim())); }
GpuArray min(const GpuArray& x) { return min(x, all_axes(x.ndim())); }

GpuArray argmax(const GpuArray& x, Axis axis, Keepdims keepdims) {
  return locate("argmax", Reduction::max, x, axis, keepdims);
}
GpuArray argmin(const GpuArray& x, Axis axis, Keepdims keepdims) {
  return locate("argmin", Reduction::min, x, axis, keepdims);
}

GpuArray argmax(const GpuArray& x) { return argmax(flatten(x), 0); }
GpuArray argmin(const GpuArray& x) { return argmin(flatten(x), 0); }

GpuArray cumsum(const GpuArray& x, Axis axis) {
  const OpCall call("cumsum");
  axis = checked_axis("cumsum", axis, x.shape());
  const GpuArray from = raw::dense(raw::cast(x, sum_dtype(x.dtype())));
  GpuArray y = raw::empty_like(from);
  if (y.size() > 0)
    raw::backend(x).reductions.cumsum(y.dtype(), raw::extents(x.shape(), axis), raw::data(from), raw::data(y));
  check_result(y);
  return recorded(x, std::move(y), [axis](const GpuArray& g) { return flip(cumsum(flip(g, axis), axis), axis); });
}

}  // namespace weft
