// softmax, log_softmax and logsumexp.
#include "weft/autodiff/ops/softmax.hpp"

#include <limits>

#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "kernels/reductions.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

using kernels::Softmax;
constexpr double inf = std::numeric_limits<double>::infinity();

// These two work along the last axis, which logsumexp keeps with an extent of 1.

GpuArray composed_rows(Softmax form, const GpuArray& x) {
  const GpuArray peak = max(stop_gradient(x), -1, true);
  const GpuArray shift = where(form == Softmax::logsumexp ? abs(peak) == inf : peak == -inf, 0, peak);
  const GpuArray powers = exp(x - shift), total = sum(powers, -1, true);
  const GpuArray is_void = total == 0, divisor = where(is_void, 1, total);
  if (form == Softmax::softmax) return powers / divisor;
  if (form == Softmax::log_softmax) return (x - shift) - log(divisor);
  return where(is_void, -inf, shift + log(divisor));
}

struct SoftmaxRows {
  Softmax form;

  ArraySpec infer(Inputs in) const {
    return ArraySpec::like(in[0], form == Softmax::logsumexp ? in[0].shape().with(-1, 1) : in[0].shape());
  }
  GpuArray run(Inputs in) const {
    const GpuArray& x = in[0];
    GpuArray y = infer(in).empty("softmax");
    if (y.size() > 0)
      raw::backend(x).reductions.softmax(form, x.dtype(), x.size() / x.size(-1), x.size(-1), raw::data(raw::dense(x)),
                                         raw::data(y));
    return y;
  }
  Positions saves(Positions /*differentiated*/) const { return form == Softmax::logsumexp ? all_inputs : first_output; }
  void vjp(Vjp& step) const {
    const GpuArray g = step.take(), &y = step.outputs[0];
    step.give(0, form == Softmax::softmax       ? y * (g - sum(g * y, -1, true))
                 : form == Softmax::log_softmax ? g - exp(y) * sum(g, -1, true)
                                                : g * softmax(step.inputs[0]));
  }
  GpuArray jvp(const Jvp& step) const {
    const GpuArray tangent = step.tangent(0), &y = step.outputs[0];
    const GpuArray weights = form == Softmax::softmax       ? y
                             : form == Softmax::log_softmax ? exp(y)
                                                            : softmax(step.inputs[0]);
    GpuArray average = sum(weights * tangent, -1, true);
    if (form == Softmax::logsumexp) return average;
    return form == Softmax::softmax ? y * (tangent - average) : tangent - average;
  }
  GpuArray batch(const Batch& batch) const { return apply_op(*this, batch.inputs[0]); }
};

GpuArray normalise(const char* op, Softmax form, const GpuArray& x, int axis) {
  const OpCall call(op, choose_route());
  axis = checked_axis(op, axis, x.shape());
  const int last = x.ndim() - 1;
  GpuArray y = transpose(x.to(working_dtype(x.dtype())), raw::moving_axes(x.ndim(), axis, last));
  if (y.size() > 0) y = call.uses_kernel() ? apply_op(SoftmaxRows{form}, y) : composed_rows(form, y);
  return transpose(converted(y, floating(x.dtype())), raw::moving_axes(x.ndim(), last, axis));
}

}  // namespace

GpuArray softmax(const GpuArray& x, Axis axis) { return normalise("softmax", Softmax::softmax, x, axis); }
GpuArray log_softmax(const GpuArray& x, Axis axis) { return normalise("log_softmax", Softmax::log_softmax, x, axis); }

GpuArray logsumexp(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("logsumexp", choose_route());
  const ReducedAxes over("logsumexp", x.shape(), axes);
  if (x.size() == 0) return sum(x.to(floating(x.dtype())), axes, keepdims) - inf;
  const GpuArray rows = as_rows(x.to(working_dtype(x.dtype())), over);
  GpuArray y =
      call.uses_kernel() ? apply_op(SoftmaxRows{Softmax::logsumexp}, rows) : composed_rows(Softmax::logsumexp, rows);
  return reshape(converted(std::move(y), floating(x.dtype())), over.result_shape(keepdims));
}

GpuArray logsumexp(const GpuArray& x) { return logsumexp(x, all_axes(x.ndim())); }

}  // namespace weft
