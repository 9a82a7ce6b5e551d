#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "kernels/reductions.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft {
namespace {

// A product's factors are float64, whose exponents are kept within `safe_reach` by steps that are counted beside them.
constexpr int safe_reach = 374, widest_reach = 1000;
constexpr double exponent_step = kernels::ScaledProduct::step, step_threshold = kernels::ScaledProduct::threshold;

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

// The kernel takes floats.
struct Prod {
  ReducedAxes over;

  ArraySpec infer(Inputs in) const { return ArraySpec::like(in[0], over.kept_shape); }
  GpuArray definition(const Arrays& in) const {
    const GpuArray& x = in[0];
    const bool of_floats = is_floating(x.dtype());
    const int reach = !of_floats ? 0 : x.dtype() == DType::float32 ? 149 : 1074;  // the largest exponent of a factor
    const GpuArray product = multiply_columns(as_rows(x.to(of_floats ? DType::float64 : DType::int64), over), reach);
    return reshape(of_floats ? product.to(x.dtype()) : product, over.kept_shape);
  }
  GpuArray run(Inputs in) const { return raw::cast(in_double(in[0]), in[0].dtype()); }
  // The product of the others is a quotient, once the zeros are counted apart. That needs a wider type, and finite
  // factors, which a GPU would have to wait to know of.
  void backward(Vjp& step) const {
    if (const GpuArray& x = step.inputs[0];
        x.dtype() != DType::float32 || x.device().is_gpu() || !std::isfinite(mean(x).item<double>()))
      return vjp_of([this](const Arrays& in) { return Arrays{definition(in)}; }, step);
    const GpuArray is_zero = step.inputs[0] == 0, factors = step.inputs[0] + is_zero;
    const GpuArray zeros = minimum(sum(is_zero, over.axes, true), 2).to(DType::uint8);
    const GpuArray others = in_double(factors) * step.take() / factors;
    step.give(0, where(zeros == is_zero, others.to(DType::float32), 0));
  }

  GpuArray in_double(const GpuArray& factors) const {
    return in_memory_order(factors, over, [](GpuArray x, const ReducedAxes& axes) {
      std::vector<kernels::Extents> runs = axes.runs(x.shape());
      if (runs.size() != 1) {
        x = raw::transpose(x, axes.last_in_order());
        runs = {{x.size() / axes.count, axes.count, 1}};
      }
      GpuArray y = raw::empty("prod", axes.kept_shape, DType::float64, x.device());
      raw::backend(y).reductions.product(x.dtype(), runs.front(), raw::data(raw::dense(x)), raw::data<double>(y));
      return y;
    });
  }
};

}  // namespace

GpuArray prod(const GpuArray& x, const AxisList& axes, Keepdims keepdims) {
  const OpCall call("prod", choose_route(is_floating(x.dtype())));
  const Prod op{{"prod", x.shape(), axes}};
  if (x.size() == 0) return sum(x, axes, keepdims) + 1;
  return reshape(call.uses_kernel() ? apply_op(op, x) : op.definition({x}), op.over.result_shape(keepdims));
}

GpuArray prod(const GpuArray& x) { return prod(x, all_axes(x.ndim())); }

}  // namespace weft
