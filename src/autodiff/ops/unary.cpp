#include "weft/autodiff/ops/unary.hpp"

#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"

namespace weft {
namespace {

template <class F>
GpuArray compute(GpuArray&& x) {
  const DType result = F::takes_integers ? x.dtype() : floating(x.dtype()), dtype = working_dtype(result, x.dtype());
  Term term(std::move(x));
  term.convert_to(dtype);
  GpuArray y = map_terms(F::name, fn::Functions::id<F>(), dtype, dtype, {&term, 1});
  if (dtype != result) y = y.to(result);
  return y;
}

template <class F>
GpuArray unary(GpuArray&& x) {
  const OpCall call(F::name);
  if (!needs_record(x)) return compute<F>(std::move(x));
  const raw::Provenance input = raw::provenance(x);
  Term saved = F::saves == kernels::Saves::input ? Term(weft::saved(x)) : Term();
  GpuArray y = compute<F>(std::move(x));
  if (F::saves == kernels::Saves::output) saved.array = y;
  record(input, y, [saved = std::move(saved)](GpuArray g) { return partial<F, kernels::First>(std::move(g), saved); });
  return y;
}

template <class F>
GpuArray step_function(GpuArray&& x) {
  const OpCall call(F::name);
  if (!F::takes_integers && !is_floating(x.dtype())) return std::move(x);
  const raw::Identity input = raw::identity(x);
  return constant_in(input, compute<F>(std::move(x)));
}

}  // namespace

GpuArray operator-(GpuArray x) {
  if (x.dtype() == DType::boolean) fail<DTypeError>("negate: cannot negate bool; for \"not\", use x == false");
  const OpCall call(fn::Negate::name);
  const raw::Provenance input = raw::provenance(x);
  GpuArray y = compute<fn::Negate>(std::move(x));
  record(input, y, [](GpuArray g) { return -std::move(g); });
  return y;
}

GpuArray abs(GpuArray x) { return unary<fn::Abs>(std::move(x)); }
GpuArray relu(GpuArray x) { return unary<fn::Relu>(std::move(x)); }
GpuArray exp(GpuArray x) { return unary<fn::Exp>(std::move(x)); }
GpuArray log(GpuArray x) { return unary<fn::Log>(std::move(x)); }
GpuArray sqrt(GpuArray x) { return unary<fn::Sqrt>(std::move(x)); }
GpuArray sin(GpuArray x) { return unary<fn::Sin>(std::move(x)); }
GpuArray cos(GpuArray x) { return unary<fn::Cos>(std::move(x)); }
GpuArray tanh(GpuArray x) { return unary<fn::Tanh>(std::move(x)); }
GpuArray sigmoid(GpuArray x) { return unary<fn::Sigmoid>(std::move(x)); }
GpuArray elu(GpuArray x) { return unary<fn::Elu>(std::move(x)); }
GpuArray square(GpuArray x) { return unary<fn::Square>(std::move(x)); }
GpuArray rsqrt(GpuArray x) { return unary<fn::Rsqrt>(std::move(x)); }
GpuArray log1p(GpuArray x) { return unary<fn::Log1p>(std::move(x)); }
GpuArray expm1(GpuArray x) { return unary<fn::Expm1>(std::move(x)); }
GpuArray erf(GpuArray x) { return unary<fn::Erf>(std::move(x)); }
GpuArray gelu(GpuArray x) { return unary<fn::Gelu>(std::move(x)); }
GpuArray silu(GpuArray x) { return unary<fn::Silu>(std::move(x)); }
GpuArray softplus(GpuArray x) { return unary<fn::Softplus>(std::move(x)); }

GpuArray sign(GpuArray x) { return step_function<fn::Sign>(std::move(x)); }
GpuArray floor(GpuArray x) { return step_function<fn::Floor>(std::move(x)); }
GpuArray ceil(GpuArray x) { return step_function<fn::Ceil>(std::move(x)); }
GpuArray round(GpuArray x) { return step_function<fn::Round>(std::move(x)); }

}  // namespace weft
