#include "nn/normalize_rows.hpp"

#include "autodiff/fused.hpp"
#include "autodiff/ops/sums.hpp"
#include "kernels/normalization.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/unary.hpp"

namespace weft::nn {
namespace {

enum Input : std::size_t { rows, weight, bias };

GpuArray composed_norm(const Arrays& inputs, double eps) {
  const Moments moments = moments_of(inputs[rows], {1}, eps);
  GpuArray y = moments.deviations * moments.scale;
  if (inputs.size() > weight) y = std::move(y) * inputs[weight];
  return inputs.size() > bias ? std::move(y) + inputs[bias] : y;
}

// It holds nothing but its inputs: a row's statistics are found again while the row is in the cache.
class Fused {
 public:
  Fused(Arrays inputs, double eps) : dense_(std::move(inputs)), eps_(eps) {
    for (GpuArray& input : dense_) input = raw::dense(input);
  }

  GpuArray forward() const {
    GpuArray y = raw::empty_like(dense_[rows]);
    raw::backend(y).normalization.normalize(y.dtype(), operands(), raw::data(y));
    return y;
  }

  void backward(const GpuArray& d_out, Step& step) const {
    const bool needs_weight = dense_.size() > weight && step.needs(weight);
    const GpuArray g = raw::dense(d_out), weight_terms = needs_weight ? raw::empty_like(g) : GpuArray();
    GpuArray d_rows = raw::empty_like(g);
    raw::backend(g).normalization.normalize_backward(g.dtype(), operands(), raw::data(g), raw::data(d_rows),
                                                     raw::data(weight_terms));
    check_result(d_rows);
    step.give(rows, std::move(d_rows));
    if (needs_weight) step.give(weight, sum(weight_terms, 0));
    if (dense_.size() > bias && step.needs(bias)) step.give(bias, sum(g, 0));
  }

 private:
  kernels::NormalizedRows operands() const {
    const auto data_of = [&](Input input) { return dense_.size() > input ? raw::data(dense_[input]) : nullptr; };
    return {dense_[rows].size(0), dense_[rows].size(1), eps_, data_of(rows), data_of(weight), data_of(bias)};
  }

  Arrays dense_;
  double eps_;
};

}  // namespace

GpuArray normalize_rows(Arrays inputs, double eps) {
  const OpCall call("layer_norm", choose_route(inputs[rows].size() > 0));
  if (!call.uses_kernel()) return composed_norm(inputs, eps);

  inputs = saved_if_needed(std::move(inputs));
  const Fused fused(inputs, eps);
  GpuArray y = fused.forward();
  check_result(y);
  record_fused(
      "layer_norm_backward", inputs, y, [eps](const Arrays& at) { return composed_norm(at, eps); },
      [fused](const GpuArray& g, Step& step) { fused.backward(g, step); });
  return y;
}

}  // namespace weft::nn
