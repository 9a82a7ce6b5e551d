// What the elementwise ops share: their operands, dtype promotion, and the call of an element function.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "autodiff/op_call.hpp"
#include "autodiff/record.hpp"
#include "kernels/element_functions.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/unary.hpp"

namespace weft {

namespace fn = kernels::fn;

// An operand: an array, or a number that reaches the kernel as it is, with no allocation and no launch of its own.
struct Term {
  Term() = default;
  Term(GpuArray&& x) : array(std::move(x)) {}
  Term(const GpuArray& x) : array(x) {}
  Term(Scalar value) : number(value) {}

  bool is_tracked() const { return !number && weft::is_tracked(array); }
  bool needs_record() const { return !number && weft::needs_record(array); }
  Term saved() const { return number ? *this : Term(weft::saved(array)); }
  // Differentiably. A number is converted when it is used.
  void convert_to(DType dtype) {
    if (!number && array.dtype() != dtype) array = array.to(dtype);
  }
  GpuArray as_array(const GpuArray& model) const {
    return number ? full({}, *number, model.dtype(), model.device()) : array;
  }
  kernels::Operand operand(const char* op, DType dtype, const Shape& shape) const {
    return number ? raw::constant(op, *number, dtype) : raw::operand(array, shape);
  }

  GpuArray array;
  std::optional<Scalar> number;
};

// The dtype in which two operands meet, by PyTorch's rules.
DType promote(const Term& a, const Term& b);

// What an op that computes in floats makes of a dtype.
constexpr DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::float32; }

// What a sum of products makes of a dtype. Integers widen, so that it cannot wrap, and a sum of booleans is their "or".
constexpr DType product_dtype(DType dtype) { return dtype == DType::boolean ? dtype : std::max(dtype, DType::int64); }

// The dtype in which to compute a `result` from an operand of `dtype`. float32 cannot hold every int32 or int64, so
// those go through float64, and only the result is rounded.
constexpr DType working_dtype(DType result, DType dtype) {
  return result == DType::float32 && (dtype == DType::int32 || dtype == DType::int64) ? DType::float64 : result;
}
constexpr DType working_dtype(DType dtype) { return working_dtype(floating(dtype), dtype); }

// `x` as `dtype`, which costs nothing if it is that already.
inline GpuArray converted(GpuArray x, DType dtype) { return x.dtype() == dtype ? std::move(x) : x.to(dtype); }

// Runs an element function on terms of one dtype, which broadcast. It records nothing, and the result may take over
// the storage of a term.
GpuArray map_terms(const char* op, kernels::FunctionId function, DType dtype, DType result, std::span<Term> terms);

// F's derivative in one input: a single kernel, or, when a tape must see it, the same formula in public ops.
template <class F, class Input, class... Saved>
GpuArray partial(GpuArray gradient, const Saved&... saved) {
  if (composed_is_forced() || is_tracked(gradient) || (saved.is_tracked() || ...)) {
    return F::partial(Input{}, gradient, saved.as_array(gradient)...);
  }
  const DType dtype = gradient.dtype();
  std::array<Term, F::arity + 1> terms{std::move(gradient), saved...};
  return map_terms(F::name, fn::Functions::id<F>(Input::value), dtype, dtype, terms);
}

// DTypeError for floats that are to be stored among integers.
void check_fits(const char* op, DType values, DType target);
// A number that is to be stored in `x`, as an array without axes.
GpuArray element_for(const char* op, Scalar value, const GpuArray& x);

// The gradient of an operand of `shape`, from that of its broadcast form.
GpuArray sum_to(GpuArray gradient, const Shape& shape);

}  // namespace weft
