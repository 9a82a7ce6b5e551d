#include "weft/autodiff/transforms.hpp"

#include "autodiff/pullback.hpp"
#include "autodiff/recording.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

// Starts a transform: its tape watches `at` alone.
GpuArray watch_argument(const char* op, Tape& tape, const UnaryFunction& function, const GpuArray& at) {
  if (!function) fail<ValueError>("{}: the function is empty", op);
  if (!is_floating(at.dtype())) fail<DTypeError>("{}: the argument must be float32 or float64, not {}", op, at.dtype());
  return watch_floats(tape, {at}).front();
}

GpuArray checked_output(const char* op, GpuArray output) {
  if (!is_floating(output.dtype()))
    fail<DTypeError>("{}: the result must be float32 or float64, not {}", op, output.dtype());
  return output;
}

void check_direction(const char* op, const char* name, const GpuArray& direction, const GpuArray& at) {
  raw::check_same_device(op, at, direction);
  if (direction.shape() != at.shape()) {
    fail<ShapeError>("{}: the {} has shape {}, but the argument has shape {}", op, name, direction.shape(), at.shape());
  }
}

ValueAndGradient differentiate(const char* op, const UnaryFunction& function, const GpuArray& at) {
  Tape tape;
  const GpuArray x = watch_argument(op, tape, function, at), value = checked_output(op, function(x));
  if (value.size() != 1) fail<ShapeError>("{}: the result must have one element, but has shape {}", op, value.shape());
  return {value, tape.gradients(value)[x]};
}

GpuArray rows_of_jacobian(const char* op, const UnaryFunction& function, const GpuArray& at) {
  Tape tape({.persistent = true});
  const GpuArray x = watch_argument(op, tape, function, at), y = checked_output(op, function(x));
  const Shape shape = checked_splice(op, y.shape(), y.ndim(), 0, x.shape());
  if (checked_size(op, shape) == 0) return zeros(shape, x.dtype(), x.device());
  const GpuArray positions = reshape(arange(y.size(), DType::int64, y.device()), y.shape());
  Arrays rows;
  for (Index row = 0; row < y.size(); ++row) rows.push_back(flatten(tape.pullback({y}, {positions == row})[x]));
  return reshape(vcat(rows), shape);
}

}  // namespace

Arrays watch_floats(Tape& tape, const Arrays& inputs) {
  detail::TapeAccess::use_for_transform(tape);
  Arrays watched;
  for (const GpuArray& input : inputs) watched.push_back(is_floating(input.dtype()) ? tape.watch(input) : input);
  return watched;
}

Arrays pullback_of(const Function& function, const Arrays& inputs, const GpuArray& cotangent) {
  Tape tape;
  Arrays watched = watch_floats(tape, inputs);
  const Gradients gradients = tape.pullback({function(watched)}, {cotangent});
  for (GpuArray& input : watched) input = is_floating(input.dtype()) ? gradients[input] : zeros_like(input);
  return watched;
}

GpuArray grad(const UnaryFunction& function, const GpuArray& at) {
  return differentiate("grad", function, at).gradient;
}

ValueAndGradient value_and_grad(const UnaryFunction& function, const GpuArray& at) {
  return differentiate("value_and_grad", function, at);
}

// A pullback is linear in its cotangent, so its own pullback is the pushforward.
GpuArray jvp(const UnaryFunction& function, const GpuArray& at, const GpuArray& tangent) {
  check_direction("jvp", "tangent", tangent, at);
  Tape tape;
  const GpuArray x = watch_argument("jvp", tape, function, at), y = checked_output("jvp", function(x));
  return pullback_of([&](const Arrays& cotangents) { return tape.pullback({y}, cotangents)[x]; }, {ones_like(y)},
                     tangent)
      .front();
}

GpuArray hvp(const UnaryFunction& function, const GpuArray& at, const GpuArray& vector) {
  check_direction("hvp", "vector", vector, at);
  Tape tape;
  const GpuArray x = watch_argument("hvp", tape, function, at);
  return tape.pullback({differentiate("hvp", function, x).gradient}, {vector})[x];
}

GpuArray jacobian(const UnaryFunction& function, const GpuArray& at) {
  return rows_of_jacobian("jacobian", function, at);
}

GpuArray hessian(const UnaryFunction& function, const GpuArray& at) {
  return rows_of_jacobian(
      "hessian", [&](const GpuArray& x) { return differentiate("hessian", function, x).gradient; }, at);
}

}  // namespace weft
