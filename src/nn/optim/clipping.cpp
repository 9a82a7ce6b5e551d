#include "weft/nn/optim/clipping.hpp"

#include "autodiff/op_call.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "autodiff/recording.hpp"
#include "base/fail.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/joining.hpp"

namespace weft::nn {
namespace {

template <class Change>
Gradients changed(const Gradients& gradients, const Change& change) {
  Arrays arrays;
  for (const Parameter& parameter : gradients.parameters()) arrays.push_back(change(gradients[parameter]));
  return weft::detail::TapeAccess::with_values(gradients, arrays);
}

GpuArray norm_in_double(const GpuArray& x) {
  return add_up(x, {"grad_norm", x.shape(), all_axes(x.ndim())}, false, {Summation::Of::squares, 1, true},
                DType::float64);
}

// The norm in float64, which holds that of any float32 gradients, and the widest dtype among them.
std::pair<GpuArray, DType> total_norm(const Gradients& gradients) {
  Arrays norms;
  DType dtype = DType::float32;
  for (const Parameter& parameter : gradients.parameters()) {
    const GpuArray gradient = gradients[parameter], norm = norm_in_double(gradient);
    norms.push_back(norms.empty() ? norm : norm.to(norms.front().device()));
    dtype = promote_types(dtype, gradient.dtype());
  }
  return {norms.empty() ? zeros({}, DType::float64) : norm_in_double(stack(norms)), dtype};
}

}  // namespace

GpuArray grad_norm(const Gradients& gradients) {
  const OpCall call("grad_norm", Route::composed);
  const auto [norm, dtype] = total_norm(gradients);
  return norm.to(dtype);
}

Gradients clip_grad_norm(const Gradients& gradients, double max_norm) {
  const OpCall call("clip_grad_norm", Route::composed);
  if (!(max_norm >= 0)) fail<ValueError>("clip_grad_norm: max_norm must be at least 0, not {}", max_norm);
  const auto [norm, dtype] = total_norm(gradients);
  const GpuArray scale = minimum(max_norm / (norm + 1e-6), 1).to(dtype);
  return changed(gradients, [&](const GpuArray& gradient) { return gradient * scale.to(gradient.device()); });
}

Gradients clip_grad_value(const Gradients& gradients, double limit) {
  const OpCall call("clip_grad_value", Route::composed);
  if (!(limit >= 0)) fail<ValueError>("clip_grad_value: the limit must be at least 0, not {}", limit);
  return changed(gradients, [&](const GpuArray& gradient) { return minimum(maximum(gradient, -limit), limit); });
}

}  // namespace weft::nn
