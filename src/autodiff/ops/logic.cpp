#include "weft/autodiff/ops/logic.hpp"

#include <limits>

#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"

namespace weft {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Checks the operands in the caller's name, so that no error speaks of the ops that it is made of.
void check_together(const char* op, std::initializer_list<GpuArray> operands) {
  Shape shape;
  for (const GpuArray& operand : operands) {
    raw::check_same_device(op, *operands.begin(), operand);
    shape = broadcast_shapes(op, shape, operand.shape());
  }
}

GpuArray on_truths(const char* op, GpuArray (*combine)(GpuArray, GpuArray), const GpuArray& a, const GpuArray& b) {
  const OpCall call(op, Route::composed);
  check_together(op, {a, b});
  return combine(a.to(DType::boolean), b.to(DType::boolean));
}

// For bounds that are constants.
GpuArray clamp_derivative(GpuArray&& g, const Elementwise& op, std::span<const GpuArray> inputs, const GpuArray& y) {
  const GpuArray& x = inputs[0];
  if (composed_is_forced() || is_tracked(g) || is_tracked(x)) return fn::ClampGradient::apply(g, x, y);
  return apply_op(Elementwise{op.op, fn::Functions::id<fn::ClampGradient>()}, std::move(g), x, y);
}
constexpr Derivatives of_clamp{{{clamp_derivative, input_at(0) | first_output}}};

}  // namespace

GpuArray isnan(const GpuArray& x) {
  const OpCall call("isnan", Route::composed);
  return x != x;  // NOLINT(misc-redundant-expression): only NaN differs from itself
}

GpuArray isinf(const GpuArray& x) {
  const OpCall call("isinf", Route::composed);
  return (x == infinity) + (x == -infinity);
}

GpuArray isfinite(const GpuArray& x) {
  const OpCall call("isfinite", Route::composed);
  return (x < infinity) * (x > -infinity);
}

GpuArray logical_not(const GpuArray& x) {
  const OpCall call("logical_not", Route::composed);
  return x == false;
}

GpuArray logical_and(const GpuArray& a, const GpuArray& b) { return on_truths("logical_and", operator*, a, b); }
GpuArray logical_or(const GpuArray& a, const GpuArray& b) { return on_truths("logical_or", operator+, a, b); }
GpuArray logical_xor(const GpuArray& a, const GpuArray& b) { return on_truths("logical_xor", operator!=, a, b); }

GpuArray clamp(const GpuArray& x, Scalar low, Scalar high) {
  if (!(low.as<double>() <= high.as<double>())) {
    fail<ValueError>("clamp: low must be at most high, but they are {} and {}", low.as<double>(), high.as<double>());
  }
  const DType dtype = promote_types(promote(x, low), promote(x, high));
  const OpCall call("clamp");
  const GpuArray values = converted(x, dtype);
  return apply_op(Elementwise{"clamp", fn::Functions::id<fn::Clamp>(), &of_clamp}, values,
                  element_for("clamp", low, values), element_for("clamp", high, values));
}

GpuArray clamp(const GpuArray& x, const GpuArray& low, const GpuArray& high) {
  check_together("clamp", {x, low, high});
  const OpCall call("clamp", Route::composed);
  const GpuArray raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

}  // namespace weft
