#include "weft/nn/convolution.hpp"

#include <array>
#include <cstdint>

#include "autodiff/op_call.hpp"
#include "autodiff/parameter_access.hpp"
#include "autodiff/record.hpp"
#include "base/shapes.hpp"
#include "nn/init.hpp"
#include "nn/windows.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {
namespace {

using kernels::Convolution;
using kernels::Tensor;

struct Tensors {
  GpuArray input = {}, weight = {}, output = {};

  GpuArray& operator[](Tensor tensor) {
    return tensor == Tensor::input ? input : tensor == Tensor::weight ? weight : output;
  }
};

GpuArray kernel_operand(const GpuArray& x) {
  if (raw::is_dense(x) && reinterpret_cast<std::uintptr_t>(raw::data(x)) % Convolution::alignment == 0) return x;
  GpuArray copy = raw::empty_like(x);
  raw::copy_into(copy, x);
  return copy;
}

// One tensor from the other two. The gradient in either of those is the same op, with the cotangent in the place of the
// result, so derivatives of every order run on the kernels.
GpuArray fused(const Convolution& convolution, Tensor wanted, Tensors tensors) {
  const std::array<Tensor, 2> given = kernels::others_than(wanted);
  const GpuArray &first = tensors[given[0]], &second = tensors[given[1]];
  GpuArray result = raw::empty("convolution", convolution.shape_of(wanted), first.dtype(), first.device());
  raw::backend(result).convolution.convolve(result.dtype(), convolution, wanted, raw::data(kernel_operand(first)),
                                            raw::data(kernel_operand(second)), raw::data(result));
  check_result(result);
  if (!needs_record(first) && !needs_record(second)) return result;

  Tensors saved;
  if (needs_record(second)) saved[given[0]] = weft::saved(first);
  if (needs_record(first)) saved[given[1]] = weft::saved(second);
  record(std::array{raw::provenance(first), raw::provenance(second)}, {&result, 1},
         [convolution, wanted, given, saved](Step& step) {
           Tensors known = saved;
           known[wanted] = step.take();
           for (std::size_t i = 0; i < given.size(); ++i) {
             if (step.needs(i)) step.give(i, fused(convolution, given[i], known));
           }
         });
  return result;
}

// The definition. Its patches are as many times the size of the input as the kernel has taps.
GpuArray composed(const Convolution& convolution, const GpuArray& images, const GpuArray& weight) {
  const Index groups = convolution.groups, depth = convolution.in / groups * convolution.window.taps();
  const GpuArray patches = reshape(unfold(images, convolution.window, 0),
                                   {convolution.batch, groups, depth, convolution.window.positions()});
  return reshape(matmul(reshape(weight, {groups, convolution.out / groups, depth}), patches),
                 convolution.shape_of(Tensor::output));
}

GpuArray convolve(const Convolution& convolution, const GpuArray& images, const GpuArray& weight) {
  const bool accepted = checked_size("convolution", convolution.shape_of(Tensor::output)) > 0 &&
                        raw::backend(images).convolution.accepts(images.dtype(), convolution);
  const OpCall call("convolution", choose_route(accepted));
  return call.uses_kernel() ? fused(convolution, Tensor::output, {images, weight})
                            : composed(convolution, images, weight);
}

WindowSettings window_settings(const Shape& weight, const Conv2dOptions& options) {
  const int dimensions = weight.ndim() - 2;
  const Size2d kernel(dimensions == 1 ? 1 : weight[2], weight[-1]);
  return {dimensions == 1 ? "Conv1d" : "Conv2d", dimensions, kernel, options.stride, options.padding, options.dilation};
}

// The shape of the weight, if the arguments are good.
Shape checked_shape(Index in, Index out, const Shape& kernel, const Conv2dOptions& options) {
  const Shape ungrouped = kernel.splice(0, 0, {out, in});
  const WindowSettings settings = window_settings(ungrouped, options);
  check_settings(settings);
  const Index groups = at_least(1, settings.layer, "groups", options.groups);
  if (at_least(1, settings.layer, "in", in) % groups != 0 || at_least(1, settings.layer, "out", out) % groups != 0) {
    fail<ValueError>("{}: {} groups must divide both the {} input and the {} output channels", settings.layer, groups,
                     in, out);
  }
  checked_size(settings.layer, ungrouped.with(1, in / groups));
  return ungrouped.with(1, in / groups);
}

// PyTorch's initial values for the weight, and for the bias.
GpuArray initial_weight(const Shape& shape) { return fan_in_uniform(shape, size_of(shape.with(0, 1))); }
GpuArray initial_bias(const Parameter& weight) {
  const Shape shape = stored_value(weight).shape();
  return fan_in_uniform({shape[0]}, size_of(shape.with(0, 1)));
}

GpuArray run_layer(const GpuArray& x, const GpuArray& weight, const std::optional<Parameter>& bias,
                   const Conv2dOptions& options) {
  const WindowSettings settings = window_settings(weight.shape(), options);
  const Images images(settings, x);
  raw::check_same_device(settings.layer, x, weight);
  const Convolution convolution{images.array.size(0), weight.size(1) * options.groups, weight.size(0), options.groups,
                                images.window};
  if (images.array.size(1) != convolution.in) {
    fail<ShapeError>("{}: the input has shape {}, with {} channels, but the layer takes {}", settings.layer, x.shape(),
                     images.array.size(1), convolution.in);
  }
  const DType dtype = std::max(x.dtype(), weight.dtype());
  GpuArray y =
      convolve(convolution, images.array.to(dtype), reshape(weight.to(dtype), convolution.shape_of(Tensor::weight)));
  if (bias) y = std::move(y) + reshape(*bias, {convolution.out, 1, 1});
  return images.as_output(y, convolution.out);
}

}  // namespace

Conv1d::Conv1d(Index in, Index out, Index kernel, const Conv1dOptions& options)
    : options_{{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups, options.bias},
      weight_(add_parameter("weight", initial_weight(checked_shape(in, out, {kernel}, options_)))) {
  if (options.bias) bias_ = add_parameter("bias", initial_bias(weight_));
}

GpuArray Conv1d::operator()(const GpuArray& x) const { return run_layer(x, weight_, bias_, options_); }

Conv2d::Conv2d(Index in, Index out, Size2d kernel, const Conv2dOptions& options)
    : options_(options),
      weight_(add_parameter("weight", initial_weight(checked_shape(in, out, {kernel.height, kernel.width}, options)))) {
  if (options.bias) bias_ = add_parameter("bias", initial_bias(weight_));
}

GpuArray Conv2d::operator()(const GpuArray& x) const { return run_layer(x, weight_, bias_, options_); }

}  // namespace weft::nn
