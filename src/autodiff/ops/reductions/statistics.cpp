#include "weft/autodiff/ops/statistics.hpp"

#include <cmath>

#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "weft/autodiff/ops/joining.hpp"

namespace weft {
namespace {

GpuArray variance(const char* op, const GpuArray& x, const Axes& axes, bool keepdims, int ddof, bool takes_root) {
  const ReducedAxes over(op, x.shape(), axes);
  if (ddof < 0) fail<ValueError>("{}: ddof must be at least 0, not {}", op, ddof);
  // A deviation can be twice the largest float while its root mean square fits, so that is taken of halves.
  const double part = takes_root ? 0.5 : 1;
  GpuArray deviations = x.to(working_dtype(x.dtype()));
  if (takes_root) deviations = std::move(deviations) * part;
  deviations -= mean(stop_gradient(deviations), axes, true);
  deviations -= mean(deviations, axes, true);  // what the rounding of the first mean left
  const auto divisor = static_cast<double>(std::max<Index>(over.count - ddof, 0)) * part * part;
  return add_up(deviations, over, keepdims, {Summation::Of::squares, divisor, takes_root}, floating(x.dtype()));
}

// A product's factors are float64, whose exponents are kept within `safe_reach` by steps that are counted beside them.
constexpr int safe_reach = 374, widest_reach = 1000;
constexpr double exponent_step = 0x1p700, step_threshold = 0x1p350;

// `x` times exponent_step to the power of `steps`, which are from -1 to 1.
GpuArray stepped(const GpuArray& x, const GpuArray& steps) {
  const GpuArray one = ones({}, DType::float64, x.device());
  return x * where(steps > 0, exponent_step, where(steps < 0, 1 / exponent_step, one));
}

// Multiplying halves, again and again, gives exact derivatives of every order even where some factors are 0.
GpuArray multiply_columns(GpuArray factors, int reach) {
  std::optional<GpuArray> steps;
  for (Index count = factors.size(1); count > 1; count = factors.size(1), reach *= 2) {
    if (is_floating(factors.dtype()) && 2 * reach > widest_reach) {
      const GpuArray size = abs(stop_gradient(factors));
      const GpuArray up = ((size > 0) * (size < 1 / step_threshold)).to(DType::int32) - (size > step_threshold);
      factors = stepped(factors, up);
      steps = steps ? *steps - sum(up, 1, true) : -sum(up, 1, true);
      reach = safe_reach;
    }
    const Arrays parts = split(factors, {count / 2, count / 2, count % 2}, 1);
    factors = count % 2 == 0 ? parts[0] * parts[1] : hcat({parts[0] * parts[1], parts[2]});
  }
  // Three steps take any product out of the range of a double.
  for (int i = 0; steps && i < 3; ++i) {
    factors = stepped(factors, *steps);
    *steps -= sign(*steps);
  }
  return factors;
}

}  // namespace

GpuArray prod(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("prod", Route::composed);
  const ReducedAxes over("prod", x.shape(), axes);
  if (x.size() == 0) return sum(x, axes, keepdims) + 1;
  const bool of_floats = is_floating(x.dtype());
  const int reach = !of_floats ? 0 : x.dtype() == DType::float32 ? 149 : 1074;  // the largest exponent of a factor
  const GpuArray product = multiply_columns(as_rows(x.to(of_floats ? DType::float64 : DType::int64), over), reach);
  return reshape(of_floats ? product.to(x.dtype()) : product, over.result_shape(keepdims));
}

GpuArray var(const GpuArray& x, const AxisList& axes, Keepdims keepdims, int ddof) {
  const OpCall call("var", Route::composed);
  return variance("var", x, axes, keepdims, ddof, false);
}

GpuArray std(const GpuArray& x, const AxisList& axes, Keepdims keepdims, int ddof) {
  const OpCall call("std", Route::composed);
  return with_kink_at_zero(variance("std", x, axes, keepdims, ddof, true));
}

GpuArray norm(const GpuArray& x, const AxisList& axes, Keepdims keepdims, double p) {
  const OpCall call("norm", Route::composed);
  const ReducedAxes over("norm", x.shape(), axes);
  if (!(p >= 1)) fail<ValueError>("norm: p must be at least 1, not {}", p);
  const GpuArray values = x.to(floating(x.dtype()));
  if (p == 2)
    return with_kink_at_zero(add_up(values, over, keepdims, {Summation::Of::squares, 1, true}, values.dtype()));
  // The derivative of abs would hide the kink's NaN at 0, and that of a product passes it on.
  const GpuArray sizes = is_tracked(values) ? sign(values) * values : abs(values);
  if (p == 1 || x.size() == 0) return with_kink_at_zero(sum(sizes, axes, keepdims));
  if (std::isinf(p)) return with_kink_at_zero(max(sizes, axes, keepdims));
  // Dividing by the largest element keeps the powers from overflowing or vanishing.
  const GpuArray largest = max(stop_gradient(sizes), axes, true), is_zero = largest == 0;
  const GpuArray scale = where((largest > 0) * (largest < INFINITY), largest, 1);
  const GpuArray root = pow(where(is_zero, 1, sum(pow(sizes / scale, p), axes, true)), 1 / p) * scale;
  return with_kink_at_zero(reshape(where(is_zero, sum(sizes, axes, true), root), over.result_shape(keepdims)));
}

GpuArray any(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("any", Route::composed);
  return sum(x.to(DType::boolean), ReducedAxes("any", x.shape(), axes).axes, keepdims) > 0;
}

GpuArray all(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("all", Route::composed);
  const ReducedAxes over("all", x.shape(), axes);
  return sum(x.to(DType::boolean), axes, keepdims) == over.count;
}

GpuArray prod(const GpuArray& x) { return prod(x, all_axes(x.ndim())); }
GpuArray var(const GpuArray& x) { return var(x, all_axes(x.ndim())); }
GpuArray std(const GpuArray& x) { return std(x, all_axes(x.ndim())); }
GpuArray norm(const GpuArray& x) { return norm(x, all_axes(x.ndim())); }
GpuArray any(const GpuArray& x) { return any(x, all_axes(x.ndim())); }
GpuArray all(const GpuArray& x) { return all(x, all_axes(x.ndim())); }

}  // namespace weft
