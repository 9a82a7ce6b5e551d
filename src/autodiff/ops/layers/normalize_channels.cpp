#include "autodiff/ops/layers/normalize_channels.hpp"

#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "kernels/normalization.hpp"

namespace weft {
namespace {

// The kernels, on a dense float32 array and a centre for each of its channels.
class ChannelKernels {
 public:
  ChannelKernels(const GpuArray& x, const GpuArray& centre) : x_(raw::dense(x)), centre_(as_factor(centre)) {}

  // Each channel's mean of the terms, and of the terms times the deviations, in float64.
  std::pair<GpuArray, GpuArray> means(const GpuArray& terms) const {
    const GpuArray sums = raw::empty("batch_norm", {2, x_.size(1)}, DType::float64, x_.device());
    raw::backend(x_).normalization.sum_channels(channels(), raw::data<float>(terms), raw::data<double>(sums));
    const GpuArray means = sums / count();
    return {select(means, 0, 0), select(means, 0, 1)};
  }

  // The factors are those of kernels::ChannelFactors, in order.
  GpuArray map(Arrays factors) const {
    std::array<const float*, 5> data = {};
    for (std::size_t i = 0; i < factors.size(); ++i) data.at(i) = raw::data<float>(factors[i] = as_factor(factors[i]));
    GpuArray y = raw::empty_like(x_);
    raw::backend(y).normalization.map_channels(channels(), {data[0], data[1], data[2], data[3], data[4]},
                                               raw::data<float>(y));
    return y;
  }

  Index count() const { return x_.size(0) * x_.size(2); }

 private:
  static GpuArray as_factor(const GpuArray& values) { return raw::dense(raw::cast(values, DType::float32)); }
  kernels::Channels channels() const {
    return {raw::extents(x_.shape(), 1), raw::data<float>(x_), raw::data<float>(centre_)};
  }

  GpuArray x_, centre_;
};

// Its inputs are x, the weight and the bias, then perhaps a mean and a variance, which are constants. Its results are
// the output and the statistics, in float64.
struct NormalizeChannels {
  double eps;

  static Specs infer(Inputs in) {
    const ArraySpec statistic{in[1].shape(), DType::float64, in[0].device()};
    return {ArraySpec::of(in[0]), statistic, statistic};
  }

  Arrays definition(const Arrays& in) const {
    const auto column = [](const GpuArray& vector) { return unsqueeze(vector, 1); };
    Moments moments = in.size() > 3
                          ? Moments{in[3], in[4], (in[0] / 2 - column(in[3]) / 2) * (2 * rsqrt(column(in[4]) + eps))}
                          : moments_of(in[0], {0, 2}, eps);
    return {std::move(moments.normalized) * column(in[1]) + column(in[2]), constant(moments.mean),
            constant(moments.variance)};
  }

  Arrays run(Inputs in) const {
    const auto [mean, variance] = in.size() > 3 ? ChannelStatistics{wide(in[3]), wide(in[4])} : statistics_of(in[0]);
    return {ChannelKernels(in[0], mean).map({rsqrt(variance + eps), in[1], in[2]}), mean, variance};
  }

  static Positions saves(Positions /*differentiated*/) { return all_inputs | later_outputs; }

  void backward(Vjp& step) const {
    const GpuArray g = raw::dense(step.take()), scale = rsqrt(wide(step.outputs[2]) + eps),
                   gain = scale * step.inputs[1];
    const ChannelKernels kernels(step.inputs[0], step.outputs[1]);
    const auto [offset, covariance] = kernels.means(g);
    const GpuArray slope = covariance * scale;
    step.give(1, (slope * kernels.count()).to(g.dtype()));
    step.give(2, (offset * kernels.count()).to(g.dtype()));
    if (!step.needs(0)) return;
    GpuArray d_x =
        step.inputs.size() > 3 ? g * unsqueeze(gain.to(g.dtype()), 1) : kernels.map({scale, slope, offset, g, gain});
    check_result(d_x);
    step.give(0, std::move(d_x));
  }

  static GpuArray wide(const GpuArray& x) { return raw::detached(raw::cast(x, DType::float64)); }
  static GpuArray constant(const GpuArray& x) { return flatten(stop_gradient(x)).to(DType::float64); }

  // In one pass, about each channel's first value. A double has the digits that the subtraction then loses.
  static ChannelStatistics statistics_of(const GpuArray& x) {
    const GpuArray first = raw::reshape(raw::slice(raw::slice(x, {0, 0, 1}), {2, 0, 1}), {x.size(1)});
    const auto [shift, mean_square] = ChannelKernels(x, first).means({});
    return {first + shift, maximum(mean_square - square(shift), 0)};
  }
};

}  // namespace

NormalizedChannels normalize_channels(const GpuArray& x, const GpuArray& weight, const GpuArray& bias,
                                      const std::optional<ChannelStatistics>& given, double eps) {
  Arrays inputs{x, weight, bias};
  if (given) inputs.insert(inputs.end(), {given->mean, given->variance});
  const auto is_float32 = [](const GpuArray& input) { return input.dtype() == DType::float32; };
  const OpCall call("batch_norm", choose_route(x.size() > 0 && std::ranges::all_of(inputs, is_float32)));
  const Arrays results =
      call.uses_kernel() ? apply_to(NormalizeChannels{eps}, inputs) : NormalizeChannels{eps}.definition(inputs);
  return {results[0], {stop_gradient(results[1]), stop_gradient(results[2])}};
}

}  // namespace weft
