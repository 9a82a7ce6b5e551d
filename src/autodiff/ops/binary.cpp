#include "weft/autodiff/ops/binary.hpp"

#include <cmath>

#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"

namespace weft {
namespace {

using kernels::First;
using kernels::Second;
using Pair = std::array<Term, 2>;

// The gradient of one operand, before any broadcast is undone, and the operands that it reads.
struct Derivative {
  GpuArray (*apply)(GpuArray&& g, const Pair& operands);
  bool reads_first = false, reads_second = false;
};

constexpr Derivative unchanged{[](GpuArray&& g, const Pair& /*none*/) { return std::move(g); }};

template <class F, class Input>
constexpr Derivative partial_of{
    [](GpuArray&& g, const Pair& operands) { return partial<F, Input>(std::move(g), operands[0], operands[1]); }, true,
    true};

GpuArray binary(const char* op, kernels::FunctionId function, DType dtype, Pair& operands, Derivative first,
                Derivative second) {
  const OpCall call(op);
  for (Term& operand : operands) operand.convert_to(dtype);
  const bool tracks_first = operands[0].needs_record(), tracks_second = operands[1].needs_record();
  if (!tracks_first && !tracks_second) return map_terms(op, function, dtype, dtype, operands);

  const bool keeps_first = (tracks_first && first.reads_first) || (tracks_second && second.reads_first);
  const bool keeps_second = (tracks_first && first.reads_second) || (tracks_second && second.reads_second);
  std::vector<Shape> shapes;  // only if there is a broadcast to undo, which keeps most rules small
  if (!operands[0].number && !operands[1].number && raw::shape(operands[0].array) != raw::shape(operands[1].array)) {
    shapes = {operands[0].array.shape(), operands[1].array.shape()};
  }
  Rule rule = [saved = Pair{keeps_first ? operands[0].saved() : Term(), keeps_second ? operands[1].saved() : Term()},
               shapes = std::move(shapes), first = first.apply, second = second.apply](Step& step) {
    const auto give = [&](std::size_t input, GpuArray gradient) {
      step.give(input, shapes.empty() ? std::move(gradient) : sum_to(std::move(gradient), shapes[input]));
    };
    GpuArray g = step.take();
    if (!step.needs(0)) return give(1, second(std::move(g), saved));
    if (step.needs(1)) give(1, second(GpuArray(g), saved));
    give(0, first(std::move(g), saved));
  };
  const std::array inputs{raw::provenance(operands[0].array), raw::provenance(operands[1].array)};
  GpuArray y = map_terms(op, function, dtype, dtype, operands);
  record(inputs, {&y, 1}, std::move(rule));
  return y;
}

// An integer that is given as a number counts as wide only if float32 would change it.
DType common_working_dtype(DType result, const Pair& operands) {
  constexpr Index most_exact = Index{1} << 24;
  if (result != DType::float32) return result;
  for (const Term& term : operands) {
    const bool is_wide = term.number
                             ? term.number->dtype() == DType::int64 && std::abs(term.number->as<double>()) > most_exact
                             : working_dtype(result, term.array.dtype()) != result;
    if (is_wide) return DType::float64;
  }
  return result;
}

// OnBooleans stands in for F where both operands are booleans.
template <class F, class OnBooleans = F>
GpuArray binary(Pair& operands, Derivative first = partial_of<F, First>, Derivative second = partial_of<F, Second>) {
  const DType dtype = promote(operands[0], operands[1]);
  const auto function = dtype == DType::boolean ? fn::Functions::id<OnBooleans>() : fn::Functions::id<F>();
  const DType result = F::takes_integers ? dtype : floating(dtype), working = common_working_dtype(result, operands);
  if (working == result) [[likely]]
    return binary(F::name, function, result, operands, first, second);
  return binary(F::name, function, working, operands, first, second).to(result);
}

GpuArray add(Pair operands) { return binary<fn::Add, fn::Maximum>(operands, unchanged, unchanged); }

GpuArray subtract(Pair operands) {
  if (promote(operands[0], operands[1]) == DType::boolean) {
    fail<DTypeError>("subtract: cannot subtract bool from bool; for \"xor\", use a != b");
  }
  return binary<fn::Subtract>(operands, unchanged, {[](GpuArray&& g, const Pair& /*none*/) { return -std::move(g); }});
}

GpuArray multiply(Pair operands) {
  return binary<fn::Multiply, fn::Minimum>(operands,
                                           {.apply =
                                                [](GpuArray&& g, const Pair& saved) {
                                                  return multiply({std::move(g), saved[1]});
                                                },
                                            .reads_second = true},
                                           {.apply =
                                                [](GpuArray&& g, const Pair& saved) {
                                                  return multiply({std::move(g), saved[0]});
                                                },
                                            .reads_first = true});
}

GpuArray divide(Pair operands) {
  return binary<fn::Divide>(operands, {.apply =
                                           [](GpuArray&& g, const Pair& saved) {
                                             return divide({std::move(g), saved[1]});
                                           },
                                       .reads_second = true});
}

GpuArray power(Pair operands) {
  const auto& exponent = operands[1].number;
  if (exponent && exponent->as<double>() < 0 && !is_floating(promote(operands[0], operands[1]))) {
    fail<ValueError>("pow: cannot raise {} to the negative power {}", operands[0].array.dtype(), exponent->as<Index>());
  }
  const bool squares = exponent && exponent->as<double>() == 2 && is_floating(operands[0].array.dtype());
  return squares ? square(std::move(operands[0].array)) : binary<fn::Pow>(operands);
}

GpuArray angle(Pair operands) { return binary<fn::Atan2>(operands); }
GpuArray larger(Pair operands) { return binary<fn::Maximum>(operands); }
GpuArray smaller(Pair operands) { return binary<fn::Minimum>(operands); }

template <class F>
GpuArray compare(const char* op, Pair operands, bool swapped = false) {
  const OpCall call(op);
  DType dtype = common_working_dtype(promote(operands[0], operands[1]), operands);
  // Narrowing an integer to fit the other operand would change the answer.
  for (const Term& term : operands) {
    if (is_floating(dtype)) break;
    dtype =
        std::max(dtype, term.number ? (raw::can_hold(dtype, *term.number) ? dtype : DType::int64) : term.array.dtype());
  }
  for (Term& term : operands) {
    if (!term.number) term.array = raw::cast(term.array, dtype);
  }
  if (swapped) std::swap(operands[0], operands[1]);
  return map_terms(op, fn::Functions::id<F>(), dtype, DType::boolean, operands);
}

GpuArray less(Pair operands) { return compare<fn::Less>("less", std::move(operands)); }
GpuArray less_equal(Pair operands) { return compare<fn::LessEqual>("less_equal", std::move(operands)); }
GpuArray greater(Pair operands) { return compare<fn::Less>("greater", std::move(operands), true); }
GpuArray greater_equal(Pair operands) { return compare<fn::LessEqual>("greater_equal", std::move(operands), true); }
GpuArray equal(Pair operands) { return compare<fn::Equal>("equal", std::move(operands)); }
GpuArray not_equal(Pair operands) { return compare<fn::NotEqual>("not_equal", std::move(operands)); }

GpuArray choose(const GpuArray& condition, Pair choices) {
  const char* const op = "where";
  const OpCall call(op);
  if (condition.dtype() != DType::boolean)
    fail<DTypeError>("where: the condition must be bool, not {}", condition.dtype());
  const DType dtype = promote(choices[0], choices[1]);
  Shape shape = condition.shape();
  for (Term& choice : choices) {
    if (choice.number) continue;
    raw::check_same_device(op, condition, choice.array);
    shape = broadcast_shapes(op, shape, choice.array.shape());
    choice.convert_to(dtype);
  }
  const kernels::Operand chosen = choices[0].operand(op, dtype, shape),
                         otherwise = choices[1].operand(op, dtype, shape);
  GpuArray y = raw::empty(op, shape, dtype, condition.device());
  if (y.size() > 0) {
    raw::backend(y).elementwise.where(element_size(dtype), shape, raw::operand(condition, shape), chosen, otherwise,
                                      raw::data(y));
  }
  check_result(y);
  if (!choices[0].needs_record() && !choices[1].needs_record()) return y;
  record(
      std::array{raw::provenance(choices[0].array), raw::provenance(choices[1].array)}, {&y, 1},
      [condition = saved(condition), first = choices[0].array.shape(), second = choices[1].array.shape()](Step& step) {
        const GpuArray g = step.take();
        if (step.needs(0)) step.give(0, sum_to(where(condition, g, 0), first));
        if (step.needs(1)) step.give(1, sum_to(where(condition, 0, g), second));
      });
  return y;
}

// `a` gives up its storage only where the op cannot fail, so an error leaves it as it was.
GpuArray& update(GpuArray& a, Term b, GpuArray (*op)(Pair)) {
  const bool alike =
      b.number || (b.array.shape() == a.shape() && b.array.dtype() == a.dtype() && b.array.device() == a.device());
  const bool in_place = alike && is_floating(a.dtype()) && raw::is_writable(a) && !needs_record(a) &&
                        !b.needs_record() && !results_are_checked();
  return a = op({in_place ? Term(std::move(a)) : Term(a), std::move(b)});
}

}  // namespace

#define WEFT_BINARY_OP(name, implementation)                                                     \
  GpuArray name(GpuArray a, GpuArray b) { return implementation({std::move(a), std::move(b)}); } \
  GpuArray name(GpuArray a, Scalar b) { return implementation({std::move(a), b}); }              \
  GpuArray name(Scalar a, GpuArray b) { return implementation({a, std::move(b)}); }

WEFT_BINARY_OP(operator+, add)
WEFT_BINARY_OP(operator-, subtract)
WEFT_BINARY_OP(operator*, multiply)
WEFT_BINARY_OP(operator/, divide)
WEFT_BINARY_OP(pow, power)
WEFT_BINARY_OP(atan2, angle)
WEFT_BINARY_OP(maximum, larger)
WEFT_BINARY_OP(minimum, smaller)
WEFT_BINARY_OP(operator<, less)
WEFT_BINARY_OP(operator<=, less_equal)
WEFT_BINARY_OP(operator>, greater)
WEFT_BINARY_OP(operator>=, greater_equal)
WEFT_BINARY_OP(operator==, equal)
WEFT_BINARY_OP(operator!=, not_equal)

GpuArray& operator+=(GpuArray& a, GpuArray b) { return update(a, std::move(b), add); }
GpuArray& operator+=(GpuArray& a, Scalar b) { return update(a, b, add); }
GpuArray& operator-=(GpuArray& a, GpuArray b) { return update(a, std::move(b), subtract); }
GpuArray& operator-=(GpuArray& a, Scalar b) { return update(a, b, subtract); }
GpuArray& operator*=(GpuArray& a, GpuArray b) { return update(a, std::move(b), multiply); }
GpuArray& operator*=(GpuArray& a, Scalar b) { return update(a, b, multiply); }
GpuArray& operator/=(GpuArray& a, GpuArray b) { return update(a, std::move(b), divide); }
GpuArray& operator/=(GpuArray& a, Scalar b) { return update(a, b, divide); }

GpuArray leaky_relu(GpuArray x, double slope) {
  if (slope == 0 && is_floating(x.dtype())) return relu(std::move(x));  // 0 times -infinity would be NaN
  Pair operands{std::move(x), Scalar(slope)};
  return binary<fn::LeakyRelu>(operands, partial_of<fn::LeakyRelu, First>, {});
}

GpuArray where(const GpuArray& condition, const GpuArray& chosen, const GpuArray& otherwise) {
  return choose(condition, {chosen, otherwise});
}
GpuArray where(const GpuArray& condition, const GpuArray& chosen, Scalar otherwise) {
  return choose(condition, {chosen, otherwise});
}
GpuArray where(const GpuArray& condition, Scalar chosen, const GpuArray& otherwise) {
  return choose(condition, {chosen, otherwise});
}
GpuArray where(const GpuArray& condition, Scalar chosen, Scalar otherwise) {
  return choose(condition, {chosen, otherwise});
}

bool allclose(const GpuArray& a, const GpuArray& b, double rtol, double atol) {
  raw::check_same_device("allclose", a, b);
  if (!(rtol >= 0 && atol >= 0))
    fail<ValueError>("allclose: the tolerances must be at least 0, not {} and {}", rtol, atol);
  if (size_of(broadcast_shapes("allclose", a.shape(), b.shape())) == 0) return true;
  const GpuArray x = raw::detached(raw::cast(a, DType::float64)), y = raw::detached(raw::cast(b, DType::float64));
  const GpuArray both_finite = isfinite(x) * isfinite(y), finite_y = where(both_finite, y, 0);
  const GpuArray near = abs(where(both_finite, x, 0) - finite_y) <= atol + rtol * abs(finite_y);
  return min(where(both_finite, near, x == y)).item<bool>();
}

}  // namespace weft
