#include "weft/autodiff/ops/updates.hpp"

#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/positions.hpp"
#include "autodiff/ops/slices.hpp"
#include "autodiff/ops/subscripts.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

// The values in the dtype of `x` and the shape of their place.
GpuArray fitted(const char* op, const GpuArray& values, const GpuArray& x, const Shape& place) {
  raw::check_same_device(op, x, values);
  check_fits(op, values.dtype(), x.dtype());
  if (broadcast_shapes(op, values.shape(), place) != place) {
    fail<ShapeError>("{}: values of shape {} do not broadcast to their place, of shape {}", op, values.shape(), place);
  }
  return broadcast_to(values.to(x.dtype()), place);
}

// `x`, seen as `rows` rows, with those at `positions` replaced by the fitted values.
GpuArray replace_rows(const GpuArray& x, Index rows, const GpuArray& positions, const GpuArray& values) {
  const Index count = positions.size(), width = rows == 0 ? 0 : x.size() / rows;
  // For each row, the number from 1 of the last value that names it, or 0.
  const GpuArray numbers = reshape(arange(count, DType::int64, x.device()) + 1, positions.shape());
  const GpuArray winners = known_below(scatter(numbers, positions, rows, Reduce::max), count + 1);
  const GpuArray choices = vcat({zeros({1, width}, x.dtype(), x.device()), reshape(values, {count, width})});
  return reshape(where(unsqueeze(winners > 0, 1), gather(choices, winners), reshape(x, {rows, width})), x.shape());
}

// Its inputs are an array and the values for a slice of it.
struct PutSlice {
  raw::Slice slice;
  static constexpr std::size_t checked_outputs = 0;

  GpuArray run(Inputs in) const {
    GpuArray y = raw::empty_like(in[0]);
    raw::copy_into(y, in[0]);
    raw::copy_into(raw::slice(y, slice), in[1]);
    return y;
  }
  void vjp(Vjp& step) const {
    const GpuArray g = step.take(), of_values = take_slice(g, slice);
    if (step.needs(0)) step.give(0, apply_op(*this, g, ArraySpec::of(of_values).zeros()));
    step.give(1, of_values);
  }
  GpuArray jvp(const Jvp& step) const {
    const GpuArray zeros = step.results[0].zeros();
    return apply_op(*this, step.tangents[0].value_or(zeros), step.tangents[1].value_or(take_slice(zeros, slice)));
  }
  GpuArray batch(const Batch& batch) const {
    return apply_op(PutSlice{behind_batch_axis(slice)}, batch.stacked(0), batch.stacked(1));
  }
};

}  // namespace

GpuArray put(const GpuArray& x, const Subscripts& subscripts, const GpuArray& values) {
  const OpCall call("put", Route::composed);
  // One value for all that a mask selects needs no count of those, so a GPU need not wait and vmap can batch it.
  const auto* mask = subscripts.list.size() == 1 ? std::get_if<GpuArray>(&subscripts.list[0].value) : nullptr;
  if (mask != nullptr && mask->dtype() == DType::boolean && mask->ndim() + values.ndim() <= x.ndim() &&
      mask->shape() == x.shape().part(0, mask->ndim())) {
    Shape rows = mask->shape();
    while (rows.ndim() < x.ndim()) rows.push_back(1);
    return where(reshape(mask->to(x.device()), rows), fitted("put", values, x, x.shape().part(mask->ndim(), x.ndim())),
                 x);
  }
  const GpuArray positions =
      subscripted("put", reshape(arange(x.size(), DType::int64, x.device()), x.shape()), subscripts);
  return replace_rows(x, x.size(), positions, fitted("put", values, x, positions.shape()));
}

GpuArray put(const GpuArray& x, const Subscripts& subscripts, Scalar value) {
  return put(x, subscripts, element_for("put", value, x));
}

GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, Scalar value) {
  return put_slice(x, axis, range, element_for("put_slice", value, x));
}

GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, Scalar value, Axis axis) {
  return put_along_axis(x, index, element_for("put_along_axis", value, x), axis);
}

GpuArray put_slice(const GpuArray& x, Axis axis, const Range& range, const GpuArray& values) {
  const OpCall call("put_slice");
  const raw::Slice slice = checked_slice("put_slice", x.shape(), axis, range);
  return apply_op(PutSlice{slice}, x, fitted("put_slice", values, x, x.shape().with(axis, slice.count)));
}

GpuArray put_along_axis(const GpuArray& x, const GpuArray& index, const GpuArray& values, Axis axis) {
  const OpCall call("put_along_axis", Route::composed);
  const GpuArray positions = positions_along("put_along_axis", x.shape(), index, axis, x.device());
  return replace_rows(x, x.size(), positions, fitted("put_along_axis", values, x, positions.shape()));
}

GpuArray scatter_nd(const GpuArray& x, const GpuArray& index, const GpuArray& values) {
  const OpCall call("scatter_nd", Route::composed);
  const GpuArray positions = positions_at("scatter_nd", x.shape(), index, x.device());
  const int depth = static_cast<int>(index.size(-1));
  return replace_rows(x, size_of(x.shape().part(0, depth)), positions,
                      fitted("scatter_nd", values, x, x.shape().splice(0, depth, positions.shape())));
}

}  // namespace weft
