#include "autodiff/ops/layers/normalize_rows.hpp"

#include "autodiff/fusion/lazy.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "autodiff/primitive.hpp"
#include "kernels/layers/normalization.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/unary.hpp"

namespace weft {
namespace {

enum Input : std::size_t { rows, weight, bias };

// The op saves nothing but its inputs: a row's statistics are found again while the row is in the cache.
struct NormalizeRows {
  double eps;

  GpuArray definition(const Arrays& inputs) const {
    GpuArray y = moments_of(inputs[rows], {1}, eps).normalized;
    if (inputs.size() > weight) y = std::move(y) * inputs[weight];
    return inputs.size() > bias ? std::move(y) + inputs[bias] : y;
  }

  GpuArray run(Inputs inputs) const {
    GpuArray y = raw::empty_like(inputs[rows]);
    raw::backend(y).normalization.normalize(y.dtype(), operands(inputs), raw::data(y));
    return y;
  }

  void backward(Vjp& step) const {
    const auto needs = [&](Input input) { return step.inputs.size() > input && step.needs(input); };
    const GpuArray g = raw::dense(step.take());
    const GpuArray d_affine = ArraySpec::like(g, {needs(weight) || needs(bias) ? 2 : 0, g.size(1)}).empty("layer_norm");
    GpuArray d_rows = raw::empty_like(g);
    raw::backend(g).normalization.normalize_backward(g.dtype(), operands(step.inputs), raw::data(g), raw::data(d_rows),
                                                     raw::data(d_affine));
    check_result(d_rows);
    check_result(d_affine);
    step.give(rows, std::move(d_rows));
    if (needs(weight)) step.give(weight, select(d_affine, 0, 0));
    if (needs(bias)) step.give(bias, select(d_affine, 0, 1));
  }

  // The pointers are into `inputs`, which are made dense.
  kernels::NormalizedRows operands(Inputs inputs) const {
    const auto data_of = [&](Input input) {
      return inputs.size() > input ? raw::data(inputs[input] = raw::dense(inputs[input])) : nullptr;
    };
    return {inputs[rows].size(0), inputs[rows].size(1), eps, data_of(rows), data_of(weight), data_of(bias)};
  }
};

}  // namespace

GpuArray normalize_rows(Arrays inputs, double eps) {
  const DType dtype = autocast(Precision::wide, inputs[rows].dtype());
  for (GpuArray& x : inputs) x = upcast(std::move(x));
  const OpCall call("layer_norm", choose_route(inputs[rows].size() > 0 && !is_deferred(inputs[rows])));
  const NormalizeRows op{eps};
  return converted(call.uses_kernel() ? apply_to(op, inputs) : op.definition(inputs), dtype);
}

}  // namespace weft
