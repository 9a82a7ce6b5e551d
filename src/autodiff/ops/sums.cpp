#include "autodiff/ops/sums.hpp"

#include <cmath>

#include "autodiff/ops/elementwise.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"

namespace weft {
namespace {

// The runs before the last leave float64. Under a divisor they leave means, which fit where their sums may not.
GpuArray run_summation(const GpuArray& x, const ReducedAxes& over, Summation summation, DType dtype) {
  if (x.size() == 0) return full(over.kept_shape, summation.finish(0, 1), dtype, x.device());
  std::vector<kernels::Extents> runs = over.runs(x.shape());
  if (runs.empty()) runs.push_back({1, 1, x.size()});
  GpuArray y = x;
  for (const kernels::Extents& run : runs) {
    Summation step = summation;
    if (&run != &runs.back() && summation.divisor != 1) {
      step.divisor = static_cast<double>(run.length);
      summation.divisor /= step.divisor;
    }
    if (!summation.root) summation.terms = Summation::Of::values;
    const GpuArray from = raw::dense(y);
    y = &run == &runs.back() ? raw::empty("sum", over.kept_shape, dtype, x.device())
                             : raw::empty("sum", {run.outer, run.inner}, DType::float64, x.device());
    raw::backend(x).reductions.sum(step, from.dtype(), run, raw::data(from), y.dtype(), raw::data(y));
  }
  return y;
}

// `g`, whose derivative is NaN where `y` is 0, for the tapes that differentiate in `y` too.
GpuArray undefined_at_zero(const GpuArray& g, const GpuArray& y) {
  if (!is_tracked(g)) return g;
  GpuArray same = raw::detached(g);
  record(Arrays{g, y}, {&same, 1}, [y](Step& step) {
    step.give(0, step.needs(1) ? where(y == 0, std::nan(""), step.take()) : undefined_at_zero(step.take(), y));
  });
  return same;
}

}  // namespace

GpuArray add_up(const GpuArray& x, const ReducedAxes& over, bool keepdims, Summation summation, DType dtype) {
  const bool of_values = summation.terms == Summation::Of::values;
  const bool is_view = of_values && over.count == 1 && summation.divisor == 1 && dtype == x.dtype();
  GpuArray y = raw::reshape(is_view ? x : run_summation(x, over, summation, dtype), over.result_shape(keepdims));
  check_result(y);
  if (!needs_record(x)) return y;
  const double divisor = summation.divisor;
  if (of_values) {
    return recorded(x, std::move(y),
                    [kept = over.kept_shape, whole = x.shape(), from = x.dtype(), divisor](GpuArray g) {
                      return broadcast_to(
                          reshape(converted(divisor == 1 ? std::move(g) : std::move(g) / divisor, from), kept), whole);
                    });
  }
  const std::optional<GpuArray> root = summation.root ? std::optional(y) : std::nullopt;
  return recorded(x, y, [x = saved(x), root, kept = over.kept_shape, divisor](const GpuArray& g) {
    const auto as_x = [&](const GpuArray& each) { return reshape(each.to(x.dtype()), kept); };
    return root ? x / as_x(where(*root == 0, INFINITY, *root)) * as_x(g / divisor) : x * as_x(g * (2 / divisor));
  });
}

GpuArray with_kink_at_zero(const GpuArray& y) {
  return recorded(y, raw::detached(y), [y](const GpuArray& g) { return undefined_at_zero(g, y); });
}

Moments moments_of(const GpuArray& x, const Axes& axes, double eps) {
  const ReducedAxes over("var", x.shape(), axes);
  const auto mean_square = [&](const GpuArray& values) {
    return add_up(values, over, true, {Summation::Of::squares, static_cast<double>(over.count)}, DType::float64);
  };
  GpuArray centre = mean(x, axes, true), deviations = x - centre;
  if (x.dtype() != DType::float64) {
    const GpuArray variance = mean_square(deviations);
    return {centre, variance, deviations, rsqrt(variance + eps).to(x.dtype())};
  }
  // Doubles have no wider type. So the rounding of their mean is undone, and large ones are scaled.
  const GpuArray correction = mean(deviations, axes, true);
  deviations = std::move(deviations) - correction;
  const GpuArray variance = mean_square(stop_gradient(deviations));
  const GpuArray factor =
      where(variance > kernels::large_double * kernels::large_double, kernels::double_shrink, ones_like(variance));
  const GpuArray scale = factor * rsqrt(mean_square(deviations * factor) + eps * square(factor));
  return {centre + correction, variance, deviations, scale};
}

}  // namespace weft
