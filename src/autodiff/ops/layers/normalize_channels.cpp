#include "autodiff/ops/layers/normalize_channels.hpp"

#include <cmath>

#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/reductions/sums.hpp"
#include "kernels/layers/normalization.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft {
namespace {

GpuArray row_of(const GpuArray& factors, Index number) {
  return raw::reshape(raw::slice(factors, {0, number, 1}), {factors.size(1)});
}

// The kernels, on one array. All that they are given besides is dense.
class ChannelKernels {
 public:
  explicit ChannelKernels(const GpuArray& x) : x_(raw::dense(x)), kernels_(raw::backend(x).normalization) {}

  // (2, channels), in float64: each channel's sum of the terms, and of the terms times the deviations.
  GpuArray sums(const GpuArray& centre, const GpuArray& terms = {}) const {
    GpuArray sums = empty({2, x_.size(1)}, DType::float64);
    kernels_.sum_channels(about(centre), raw::data(terms), raw::data<double>(sums));
    return sums;
  }

  // The mean, the variance and the factors of kernels::FinishStatistics. It takes either sums or a variance.
  Arrays statistics(const GpuArray& centre, const GpuArray& sums, const GpuArray& given_variance, double eps) const {
    const Index channels = x_.size(1);
    Arrays found{empty({channels}, DType::float64), empty({channels}, DType::float64),
                 empty({2, channels}, x_.dtype())};
    kernels_.for_each_channel(
        x_.dtype(), channels,
        kernels::FinishStatistics{raw::data(centre), raw::data(given_variance), raw::data<double>(sums), count(), eps,
                                  raw::data<double>(found[0]), raw::data<double>(found[1]), raw::data(found[2])});
    return found;
  }

  // The weight's gradient, the bias's and the factors of kernels::FinishGradients.
  Arrays gradients(const GpuArray& sums, const GpuArray& variance, const GpuArray& weight, double eps) const {
    Arrays found{raw::empty_like(weight), raw::empty_like(weight), empty({3, x_.size(1)}, x_.dtype())};
    kernels_.for_each_channel(
        x_.dtype(), x_.size(1),
        kernels::FinishGradients{raw::data<double>(sums), raw::data<double>(variance), raw::data(weight), count(), eps,
                                 raw::data(found[0]), raw::data(found[1]), raw::data(found[2])});
    return found;
  }

  // The factors are those of kernels::ChannelFactors, in order.
  GpuArray map(const GpuArray& centre, const Arrays& factors) const {
    std::array<const void*, 5> data = {};
    std::ranges::transform(factors, data.begin(), raw::data<const void>);
    GpuArray y = raw::empty_like(x_);
    kernels_.map_channels(about(centre), {data[0], data[1], data[2], data[3], data[4]}, raw::data(y));
    return y;
  }

  // In one pass, about each channel's first value. A double has the digits that a float's subtraction then loses.
  // Doubles take a second pass, about the mean.
  Arrays statistics(double eps) const {
    GpuArray centre = raw::dense(raw::reshape(raw::slice(raw::slice(x_, {0, 0, 1}), {2, 0, 1}), {x_.size(1)}));
    if (x_.dtype() == DType::float64) centre = statistics(centre, sums(centre), {}, eps).front();
    return statistics(centre, sums(centre), {}, eps);
  }

 private:
  double count() const { return static_cast<double>(x_.size(0) * x_.size(2)); }
  GpuArray empty(const Shape& shape, DType dtype) const { return raw::empty("batch_norm", shape, dtype, x_.device()); }
  kernels::Channels about(const GpuArray& centre) const {
    return {x_.dtype(), raw::extents(x_.shape(), 1), raw::data(x_), raw::data(centre)};
  }

  GpuArray x_;
  const kernels::NormalizationKernels& kernels_;
};

// Its inputs are x, the weight and the bias, then perhaps a mean and a variance, which are constants. Its results are
// the output and the statistics, in float64. The kernels add their factors, for the backward pass.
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
    const ChannelKernels kernels(in[0]);
    const Arrays found =
        in.size() > 3 ? kernels.statistics(raw::dense(in[3]), {}, raw::dense(in[4]), eps) : kernels.statistics(eps);
    const GpuArray &variance = found[1], &factors = found[2];
    if (in.size() == 3 && is_out_of_range(in[0], variance)) {
      return definition({raw::detached(in[0]), raw::detached(in[1]), raw::detached(in[2])});
    }
    return {kernels.map(row_of(factors, 0), {row_of(factors, 1), raw::dense(in[1]), raw::dense(in[2])}), found[0],
            variance, factors};
  }

  static Positions saves(Positions /*differentiated*/) { return all_inputs | later_outputs; }

  void backward(Vjp& step) const {
    const GpuArray* cotangent = step.cotangent(0);
    if (cotangent == nullptr) return;
    const auto by_definition = [&] { vjp_of([this](const Arrays& in) { return definition(in); }, step); };
    if (step.outputs.size() < 4) return by_definition();
    const GpuArray g = raw::dense(*cotangent), centre = row_of(step.outputs[3], 0), scale = row_of(step.outputs[3], 1);
    const ChannelKernels kernels(step.inputs[0]);
    const GpuArray sums = kernels.sums(centre, g);
    if (is_out_of_range(g, step.outputs[2]) || is_out_of_range(g, row_of(sums, 1))) return by_definition();
    Arrays found = kernels.gradients(sums, step.outputs[2], raw::dense(step.inputs[1]), eps);
    const GpuArray slope = row_of(found[2], 0), offset = row_of(found[2], 1), gain = row_of(found[2], 2);
    for (const std::size_t input : {1, 2}) {
      check_result(found[input - 1]);
      step.give(input, std::move(found[input - 1]));
    }
    if (!step.needs(0)) return;
    GpuArray d_x =
        step.inputs.size() > 3 ? g * unsqueeze(gain, 1) : kernels.map(centre, {scale, slope, offset, g, gain});
    check_result(d_x);
    step.give(0, std::move(d_x));
  }

  static GpuArray constant(const GpuArray& x) { return flatten(stop_gradient(x)).to(DType::float64); }

  // The kernels' sums of doubles can overflow, and then the definition takes over. A GPU would have to wait to know.
  static bool is_out_of_range(const GpuArray& x, const GpuArray& statistic) {
    return x.dtype() == DType::float64 && !std::isfinite(mean(raw::detached(statistic)).item<double>());
  }
};

// Its inputs are the running mean, variance and count of batches, which are its results too, and then the batch's mean
// and variance.
struct BlendStatistics {
  double unbiasing;
  std::optional<double> momentum;

  static Specs infer(Inputs in) { return specs_of(in.first(3)); }

  Arrays definition(const Arrays& in) const {
    const GpuArray unbiased = (in[4] * unbiasing).to(in[1].dtype());
    const GpuArray counts = all(isfinite(unbiased)), batches = in[2] + counts;
    const auto blended = [&](const GpuArray& before, const GpuArray& now) {
      GpuArray change = where(counts, now - before, 0);
      return (before + (momentum ? std::move(change) * *momentum : std::move(change) / maximum(batches, 1)))
          .to(before.dtype());
    };
    return {blended(in[0], in[3]), blended(in[1], unbiased), batches};
  }

  Arrays run(Inputs in) const {
    for (GpuArray& input : in) input = raw::dense(input);
    Arrays out{raw::empty_like(in[0]), raw::empty_like(in[1]), raw::empty_like(in[2])};
    raw::backend(in[0]).normalization.update_running(
        in[0].dtype(), {in[0].size(), unbiasing, momentum.value_or(-1), raw::data<double>(in[3]),
                        raw::data<double>(in[4]), raw::data(in[0]), raw::data(in[1]), raw::data<Index>(in[2]),
                        raw::data(out[0]), raw::data(out[1]), raw::data<Index>(out[2])});
    return out;
  }
};

}  // namespace

NormalizedChannels normalize_channels(const GpuArray& x, const GpuArray& weight, const GpuArray& bias,
                                      const std::optional<ChannelStatistics>& given, double eps) {
  Arrays inputs{x, weight, bias};
  if (given) inputs.insert(inputs.end(), {given->mean, given->variance});
  for (GpuArray& input : inputs) input = upcast(std::move(input));
  const DType result = autocast(Precision::wide, promote_types(x.dtype(), weight.dtype()));
  const DType dtype = x.dtype() == DType::float64 && !x.device().is_gpu() ? DType::float64 : DType::float32;
  const auto suits_kernels = [&](const GpuArray& input) { return input.dtype() == dtype; };
  const OpCall call("batch_norm", choose_route(x.size() > 0 && std::ranges::all_of(inputs, suits_kernels)));
  const Arrays results =
      call.uses_kernel() ? apply_to(NormalizeChannels{eps}, inputs) : NormalizeChannels{eps}.definition(inputs);
  return {is_half(result) ? results[0].to(result) : results[0], {stop_gradient(results[1]), stop_gradient(results[2])}};
}

RunningStatistics blend_statistics(const RunningStatistics& running, const ChannelStatistics& batch, Index count,
                                   std::optional<double> momentum) {
  Arrays inputs{running.mean, running.variance, running.batches, batch.mean, batch.variance};
  const DType dtype = running.mean.dtype();
  const OpCall call("batch_norm statistics",
                    choose_route(running.mean.size() > 0 && (dtype == DType::float32 || dtype == DType::float64)));
  const BlendStatistics op{static_cast<double>(count) / static_cast<double>(count - 1), momentum};
  const Arrays results = call.uses_kernel() ? apply_to(op, inputs) : op.definition(inputs);
  return {results[0], results[1], results[2]};
}

}  // namespace weft
