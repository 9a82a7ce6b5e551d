#include "weft/autodiff/ops/statistics.hpp"

#include <cmath>

#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "weft/autodiff/ops/joining.hpp"

namespace weft {
namespace {

// The root of values that are at least 0, with a gradient of 0 rather than infinity at 0.
GpuArray root(const GpuArray& x, double degree) {
  const GpuArray is_zero = x == 0, positive = where(is_zero, 1, x);
  return where(is_zero, 0, degree == 2 ? sqrt(positive) : pow(positive, 1 / degree));
}

GpuArray variance(const char* op, const GpuArray& x, const Axes& axes, bool keepdims, int ddof) {
  const ReducedAxes over(op, x.shape(), axes);
  if (ddof < 0) fail<ValueError>("{}: ddof must be at least 0, not {}", op, ddof);
  const GpuArray values = x.to(working_dtype(x.dtype()));
  const GpuArray squares = sum(square(values - mean(values, axes, true)), axes, keepdims);
  return converted(squares / std::max<Index>(over.count - ddof, 0), floating(x.dtype()));
}

}  // namespace

// Multiplying halves, again and again, gives exact derivatives of every order even where some factors are 0.
GpuArray prod(const GpuArray& x, const Axes& axes, bool keepdims) {
  const OpCall call("prod", Route::composed);
  const ReducedAxes over("prod", x.shape(), axes);
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  if (x.size() == 0) return sum(x, axes, keepdims) + 1;
  GpuArray factors = as_rows(x.to(dtype), over);
  for (Index count = over.count; count > 1; count = factors.size(1)) {
    const Arrays parts = split(factors, {count / 2, count / 2, count % 2}, 1);
    factors = count % 2 == 0 ? parts[0] * parts[1] : hcat({parts[0] * parts[1], parts[2]});
  }
  return reshape(factors, over.result_shape(keepdims));
}

GpuArray var(const GpuArray& x, const Axes& axes, bool keepdims, int ddof) {
  const OpCall call("var", Route::composed);
  return variance("var", x, axes, keepdims, ddof);
}

GpuArray std(const GpuArray& x, const Axes& axes, bool keepdims, int ddof) {
  const OpCall call("std", Route::composed);
  return root(variance("std", x, axes, keepdims, ddof), 2);
}

GpuArray norm(const GpuArray& x, const Axes& axes, bool keepdims, double p) {
  const OpCall call("norm", Route::composed);
  const ReducedAxes over("norm", x.shape(), axes);
  if (!(p >= 1)) fail<ValueError>("norm: p must be at least 1, not {}", p);
  const GpuArray values = x.to(floating(x.dtype()));
  if (p == 1 || x.size() == 0) return sum(abs(values), axes, keepdims);
  if (std::isinf(p)) return max(abs(values), axes, keepdims);
  // Dividing by the largest element keeps the powers from overflowing or vanishing.
  const GpuArray largest = max(abs(stop_gradient(values)), axes, true);
  const GpuArray scale = where((largest > 0) * (largest < INFINITY), largest, 1), scaled = values / scale;
  const GpuArray powers = p == 2 ? square(scaled) : pow(abs(scaled), p);
  return reshape(root(sum(powers, axes, true), p) * scale, over.result_shape(keepdims));
}

GpuArray any(const GpuArray& x, const Axes& axes, bool keepdims) {
  const OpCall call("any", Route::composed);
  return sum(x.to(DType::boolean), ReducedAxes("any", x.shape(), axes).axes, keepdims) > 0;
}

GpuArray all(const GpuArray& x, const Axes& axes, bool keepdims) {
  const OpCall call("all", Route::composed);
  const ReducedAxes over("all", x.shape(), axes);
  return sum(x.to(DType::boolean), axes, keepdims) == over.count;
}

#define WEFT_REDUCTION_FORMS_WITH(name, Option, option)                                             \
  GpuArray name(const GpuArray& x) { return name(x, all_axes(x.ndim())); }                          \
  GpuArray name(const GpuArray& x, int axis, bool keepdims, Option option) {                        \
    return name(x, Axes{axis}, keepdims, option);                                                   \
  }                                                                                                 \
  GpuArray name(const GpuArray& x, std::initializer_list<int> axes, bool keepdims, Option option) { \
    return name(x, Axes(axes), keepdims, option);                                                   \
  }

WEFT_REDUCTION_FORMS(prod)
WEFT_REDUCTION_FORMS_WITH(var, int, ddof)
WEFT_REDUCTION_FORMS_WITH(std, int, ddof)
WEFT_REDUCTION_FORMS_WITH(norm, double, p)
WEFT_REDUCTION_FORMS(any)
WEFT_REDUCTION_FORMS(all)

}  // namespace weft
