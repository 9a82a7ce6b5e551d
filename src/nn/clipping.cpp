#include "weft/nn/clipping.hpp"

#include "autodiff/op_call.hpp"
#include "base/fail.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/unary.hpp"

namespace weft::nn {
namespace {

template <class Change>
Gradients changed(const Gradients& gradients, const Change& change) {
  const Parameters parameters = gradients.parameters();
  Arrays arrays;
  for (const Parameter& parameter : parameters) arrays.push_back(change(gradients[parameter]));
  return {parameters, arrays};
}

}  // namespace

GpuArray grad_norm(const Gradients& gradients) {
  const OpCall call("grad_norm", Route::composed);
  Arrays totals;
  for (const Parameter& parameter : gradients.parameters()) {
    const GpuArray total = sum(square(gradients[parameter]));
    totals.push_back(totals.empty() ? total : total.to(totals.front().device()));
  }
  return totals.empty() ? zeros({}) : sqrt(sum(stack(totals)));
}

Gradients clip_grad_norm(const Gradients& gradients, double max_norm) {
  const OpCall call("clip_grad_norm", Route::composed);
  if (!(max_norm >= 0)) fail<ValueError>("clip_grad_norm: max_norm must be at least 0, not {}", max_norm);
  const GpuArray scale = minimum(max_norm / (grad_norm(gradients) + 1e-6), 1);
  return changed(gradients, [&](const GpuArray& gradient) { return gradient * scale.to(gradient.device()); });
}

Gradients clip_grad_value(const Gradients& gradients, double limit) {
  const OpCall call("clip_grad_value", Route::composed);
  if (!(limit >= 0)) fail<ValueError>("clip_grad_value: the limit must be at least 0, not {}", limit);
  return changed(gradients, [&](const GpuArray& gradient) { return minimum(maximum(gradient, -limit), limit); });
}

}  // namespace weft::nn
