#include "autodiff/ops/elementwise.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

int kind_of(DType dtype) { return dtype == DType::boolean ? 0 : is_floating(dtype) ? 2 : 1; }

// An array with axes outranks one without, which outranks a number.
int precedence_of(const Term& term) { return term.number ? 0 : term.array.ndim() == 0 ? 1 : 2; }

DType dtype_of(const Term& term) {
  if (!term.number) return term.array.dtype();
  return is_floating(term.number->dtype()) ? DType::float32 : term.number->dtype();
}

}  // namespace

DType promote(const Term& a, const Term& b) {
  const DType of_a = dtype_of(a), of_b = dtype_of(b);
  if (of_a == of_b) return of_a;
  if (kind_of(of_a) != kind_of(of_b) || precedence_of(a) == precedence_of(b)) return std::max(of_a, of_b);
  return precedence_of(a) > precedence_of(b) ? of_a : of_b;
}

GpuArray map_terms(const char* op, kernels::FunctionId function, DType dtype, DType result, std::span<Term> terms) {
  const GpuArray& first =
      std::find_if(terms.begin(), terms.end(), [](const Term& term) { return !term.number; })->array;
  const Device device = first.device();
  Shape shape = raw::shape(first);
  for (const Term& term : terms) {
    if (term.number || &term.array == &first) continue;
    raw::check_same_device(op, first, term.array);
    if (raw::shape(term.array) != shape) shape = broadcast_shapes(op, shape, raw::shape(term.array));
  }
  // The operands are taken first, since the result may then empty a term.
  const auto run = [&](const auto&... each) {
    const std::array operands{each.operand(op, dtype, shape)...};
    const auto spare = std::find_if(terms.begin(), terms.end(), [&](const Term& term) {
      return !term.number && dtype == result && raw::is_writable(term.array) && raw::shape(term.array) == shape;
    });
    GpuArray out = spare != terms.end() ? raw::reuse_or_allocate(spare->array) : raw::empty(op, shape, result, device);
    if (out.size() > 0) raw::backend(out).elementwise.map(function, dtype, shape, operands, raw::data(out));
    return out;
  };
  static_assert(kernels::max_arity == 3);
  GpuArray out = terms.size() == 1   ? run(terms[0])
                 : terms.size() == 2 ? run(terms[0], terms[1])
                                     : run(terms[0], terms[1], terms[2]);
  check_result(out);
  return out;
}

void check_fits(const char* op, DType values, DType target) {
  if (is_floating(values) && !is_floating(target)) {
    fail<DTypeError>("{}: {} values would lose their fractions in {}; convert one of them", op, values, target);
  }
}

GpuArray element_for(const char* op, Scalar value, const GpuArray& x) {
  check_fits(op, value.dtype(), x.dtype());
  raw::constant(op, value, x.dtype());
  return full({}, value, x.dtype(), x.device());
}

GpuArray sum_to(GpuArray gradient, const Shape& shape) {
  if (raw::shape(gradient) == shape) return gradient;
  const int added = gradient.ndim() - shape.ndim();
  Axes axes;
  for (int axis = 0; axis < gradient.ndim(); ++axis) {
    if (gradient.size(axis) != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshape(sum(gradient, axes), shape);
}

}  // namespace weft
