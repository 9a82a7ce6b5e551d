// Bad input, empty input, views, and sizes at which the kernels change course.
#include <cstdlib>

#include "emulator/counters.hpp"
#include "support/test.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/embedding.hpp"
#include "weft/nn/layers/mlp.hpp"
#include "weft/nn/layers/multihead_attention.hpp"
#include "weft/nn/layers/pooling.hpp"

namespace weft::test {
namespace {

// The output, then the gradients of the sum of its sines: the input's, then each parameter's.
Arrays both_passes(const nn::Module& layer, const UnaryFunction& call, const GpuArray& input) {
  Tape tape;
  const GpuArray x = tape.watch(input), y = call(x);
  const Gradients gradients = tape.gradients(sum(sin(y)));
  Arrays results{y, gradients[x]};
  for (const Parameter& parameter : layer.parameters()) results.push_back(gradients[parameter]);
  return results;
}

template <class Layer>
Arrays both_passes(const Layer& layer, const GpuArray& input) {
  return both_passes(layer, std::cref(layer), input);
}

void expect_near(const Arrays& actual, const Arrays& expected, double tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << i;
}

template <class Layer>
void check_against_definition(Layer layer, const char* op, const GpuArray& x) {
  TRACE(op << " of " << x.shape());
  layer.to(DType::float64);
  const Profile profile;
  const Arrays fused = both_passes(layer, x);
  EXPECT_EQ(profile.calls(op, Route::kernel), 1);
  expect_near(both_passes(layer, x), fused, 0);
  const Composed composed;
  expect_near(fused, both_passes(layer, x), 1e-11);
  EXPECT_EQ(profile.calls(op, Route::composed), 1);
}

GpuArray doubles(const Shape& shape) { return randn(shape, DType::float64); }

template <class Layer>
void check_empty(const Layer& layer, const Shape& input, const Shape& output) {
  const Arrays results = both_passes(layer, zeros(input));
  EXPECT_EQ(results[0].shape(), output);
  EXPECT_EQ(results[1].shape(), input);
  for (const GpuArray& result : results) EXPECT_TRUE(same(result, zeros_like(result))) << input;
}

DEVICE_TEST(StandardLayers, TakeAnEmptyBatch) {
  check_empty(nn::LayerNorm(3), {0, 3}, {0, 3});
  check_empty(nn::LayerNorm(0), {2, 0}, {2, 0});
  check_empty(nn::Conv1d(2, 3, 2), {0, 2, 5}, {0, 3, 4});
  check_empty(nn::Conv2d(2, 4, 2, {.groups = 2}), {0, 2, 5, 3}, {0, 4, 4, 2});
  check_empty(nn::MaxPool2d(2), {0, 2, 4, 4}, {0, 2, 2, 2});
  check_empty(nn::AvgPool1d(2, {.ceil_mode = true}), {2, 0, 5}, {2, 0, 3});
  check_empty(nn::MultiheadAttention(4, 2), {3, 0, 4}, {3, 0, 4});
  check_empty(nn::MultiheadAttention(4, 2), {0, 3, 4}, {0, 3, 4});
  const nn::MLP mlp({2, 3, 1}, {.batch_norm = true});
  check_empty(mlp, {0, 2}, {0, 1});
  EXPECT_TRUE(same(mlp.state().at("norms.0.module.running_var"), ones({3})));
  EXPECT_EQ(nn::Embedding(3, 2, {.padding_idx = 0})(zeros({0, 4}, DType::int64)).shape(), Shape({0, 4, 2}));
}

DEVICE_TEST(StandardLayers, PromoteAsLinearDoes) {
  EXPECT_EQ(nn::Conv1d(1, 1, 1)(doubles({1, 2})).dtype(), DType::float64);
  EXPECT_EQ(nn::LayerNorm(2)(doubles({2})).dtype(), DType::float64);
  const nn::BatchNorm norm(1);
  EXPECT_EQ(norm(doubles({2, 1})).dtype(), DType::float64);
  EXPECT_EQ(norm.state().at("running_mean").dtype(), DType::float32);
}

GPU_TEST(StandardLayers, NameBothDevices) {
  const GpuArray x = randn({2, 2, 2}, DType::float32, Device::cpu());
  EXPECT_ERROR(DeviceError, nn::Conv1d(2, 2, 1)(x), "Conv1d", "cpu", "gpu");
  EXPECT_ERROR(DeviceError, nn::LayerNorm(2)(x), "LayerNorm", "cpu", "gpu");
  EXPECT_ERROR(DeviceError, nn::MultiheadAttention(2, 1)(x), "MultiheadAttention", "cpu", "gpu");
  const nn::BatchNorm norm(2);
  EXPECT_ERROR(DeviceError, norm(x), "BatchNorm", "cpu", "gpu");
  EXPECT_TRUE(holds(norm.state().at("num_batches_tracked"), {}, {0}));
}

DEVICE_TEST(Embedding, StartsItsPaddingRowAtZeroUnlessGivenAWeight) {
  const GpuArray ids = array({1, 0}, Device::cpu());
  const nn::Embedding fresh(3, 2, {.padding_idx = 1}), given(Parameter(ones({3, 2})), {.padding_idx = 1});
  EXPECT_TRUE(holds(fresh(ids) == 0, {2, 2}, {1, 1, 0, 0}));
  Tape tape;
  const GpuArray rows = given(ids);
  EXPECT_TRUE(same(rows, ones({2, 2})));
  EXPECT_TRUE(holds(tape.gradients(sum(rows))[given.parameter("weight")], {3, 2}, {1, 1, 0, 0, 0, 0}));
}

DEVICE_TEST(Embedding, RefusesBadInput) {
  const nn::Embedding layer(3, 2);
  EXPECT_ERROR(IndexError, layer(array({0, 3})), "Embedding", "index 3");
  EXPECT_ERROR(IndexError, layer(array({-1})), "Embedding", "index -1");
  EXPECT_ERROR(DTypeError, layer(ones({1})), "Embedding", "float32");
  EXPECT_ERROR(IndexError, nn::Embedding(3, 2, {.padding_idx = 3}), "padding_idx 3", "3 rows");
  EXPECT_ERROR(ValueError, nn::Embedding(-1, 2), "count", "-1");
  EXPECT_ERROR(ShapeError, nn::Embedding(Parameter(ones({3}))), "Embedding", "(3)");
}

DEVICE_TEST(LayerNorm, MatchesItsDefinitionAtEveryLengthAndOnViews) {
  for (const Index length : {1, 9, 130, 600, 2100})
    check_against_definition(nn::LayerNorm(length, {.eps = 0.01}), "layer_norm", doubles({3, length}));
  check_against_definition(nn::LayerNorm(4), "layer_norm", transpose(doubles({4, 300})));
  check_against_definition(nn::LayerNorm(4), "layer_norm", reshape(slice(doubles({13}), 0, 1, 13), {3, 4}));
}

DEVICE_TEST(LayerNorm, MatchesItsDefinitionInFloat32) {
  for (const Index length : {4, 6, 132}) {
    const nn::LayerNorm layer(length);
    for (Parameter parameter : layer.parameters()) parameter.assign(randn({length}));
    const GpuArray x = randn({3, length});
    const Arrays fused = both_passes(layer, x);
    const Composed composed;
    expect_near(fused, both_passes(layer, x), 1e-4);
  }
}

DEVICE_TEST(Norms, AreExactUnderALargeOffset) {
  const GpuArray x = make({1e6 - 1, 1e6 + 1}, {1, 2}, DType::float32);
  EXPECT_TRUE(holds(nn::LayerNorm(2, {.eps = 0})(x), {1, 2}, {-1, 1}, 1e-6));
  EXPECT_TRUE(holds(nn::BatchNorm(1, {.eps = 0})(transpose(x)), {2, 1}, {-1, 1}, 1e-6));
}

DEVICE_TEST(Norms, RefuseBadInput) {
  EXPECT_ERROR(ShapeError, nn::LayerNorm({2, 3})(ones({3, 2})), "LayerNorm", "(3, 2)", "(2, 3)");
  EXPECT_ERROR(ShapeError, nn::LayerNorm({2, 3})(ones({3})), "LayerNorm", "(3)");
  EXPECT_ERROR(DTypeError, nn::LayerNorm(3)(arange(3)), "LayerNorm", "int64");
  EXPECT_ERROR(ValueError, nn::LayerNorm(Shape()), "LayerNorm", "axes");
  EXPECT_ERROR(ValueError, nn::LayerNorm(-2), "LayerNorm", "-2");
  EXPECT_ERROR(ValueError, nn::LayerNorm(3, {.eps = -1}), "LayerNorm", "eps");
  EXPECT_ERROR(ShapeError, nn::BatchNorm(3)(ones({3})), "BatchNorm", "(3)");
  EXPECT_ERROR(ShapeError, nn::BatchNorm(3)(ones({3, 2})), "(3, 2)", "(batch, 3, ...)");
  EXPECT_ERROR(ValueError, nn::BatchNorm(3)(ones({1, 3})), "more than one value", "(1, 3)");
  EXPECT_ERROR(ValueError, nn::BatchNorm(3, {.momentum = 2}), "momentum", "2");
  EXPECT_ERROR(ValueError, nn::BatchNorm(3, {.eps = not_a_number}), "BatchNorm", "eps");
}

DEVICE_TEST(BatchNorm, CountsABatchOnceUnderACheckpointAndNotWhileEvaluating) {
  const nn::BatchNorm plain(2), replayed(2);
  const GpuArray x = randn({4, 2});
  const Function call = [&](const Arrays& in) { return replayed(in[0]); };
  const UnaryFunction checkpointed = [&](const GpuArray& input) { return checkpoint(call, {input}); };
  expect_near(both_passes(replayed, checkpointed, x), both_passes(plain, x), 0);
  {
    const nn::Evaluating scope;
    replayed(slice(x, 0, 0, 1));
  }
  for (const auto& [name, value] : plain.state()) EXPECT_TRUE(same(replayed.state().at(name), value)) << name;
  EXPECT_TRUE(holds(plain.state().at("num_batches_tracked"), {}, {1}));
}

DEVICE_TEST(Convolution, MatchesItsDefinitionOnViews) {
  const auto layer = [] { return nn::Conv2d(2, 2, 2, {.padding = 1}); };
  check_against_definition(layer(), "convolution", transpose(doubles({3, 4, 2, 2})));
  check_against_definition(layer(), "convolution", reshape(slice(doubles({19}), 0, 1, 19), {2, 3, 3}));
}

CPU_TEST(Convolution, MatchesItsDefinitionWhereTilesEndWithinRowsAndImages) {
  check_against_definition(nn::Conv2d(64, 4, 3, {.padding = 1, .groups = 2}), "convolution", doubles({5, 64, 13, 17}));
  check_against_definition(nn::Conv2d(90, 3, {3, 4}, {.stride = {1, 3}, .padding = {0, 5}, .dilation = 2}),
                           "convolution", doubles({3, 90, 25, 23}));
  check_against_definition(nn::Conv1d(100, 2, 9, {.padding = 4}), "convolution", doubles({2, 100, 700}));
}

CPU_TEST(Convolution, NeverHoldsAllItsPatches) {
  const nn::Conv2d layer(8, 1, 5, {.padding = 2});
  const GpuArray x = randn({1, 8, 128, 128});
  const MemoryMeter meter;
  both_passes(layer, x);
  EXPECT_LT(meter.peak_bytes(), 5 * x.size() * 4);  // they are 25 times the input
}

GPU_TEST(Convolution, IsComposedWhereCudnnDeclines) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  nn::Conv1d layer(2, 2, 2, {.dilation = 2});
  const GpuArray x = randn({2, 37});  // a shape of its own, since cuDNN's answers are remembered
  const Profile profile;
  setenv("WEFT_EMULATED_CUDNN_DILATES", "0", 1);
  const Arrays found = both_passes(layer, x);
  unsetenv("WEFT_EMULATED_CUDNN_DILATES");
  EXPECT_EQ(profile.calls("convolution", Route::composed), 1);
  layer.to(Device::cpu());
  const OnCpu scope;
  expect_near(found, both_passes(layer, x.to(Device::cpu())), 1e-5);
}

// The emulated heuristics first offer algorithms that do not repeat, that mix tiles, or that ask for 8 GiB.
GPU_TEST(Convolution, TakesAnAlgorithmWithAModestWorkspace) {
  const nn::Conv2d layer(4, 4, 3);
  const GpuArray x = randn({2, 4, 16, 16});
  const Profile profile;
  const MemoryMeter meter;
  const Arrays first = both_passes(layer, x), again = both_passes(layer, x);
  EXPECT_LT(meter.peak_bytes(), Index{257} << 20);
  EXPECT_EQ(profile.calls("convolution", Route::composed), 0);
  expect_near(again, first, 0);
}

GPU_TEST(Pooling, AnAverageUploadsNothing) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const nn::AvgPool1d layer(3, {.stride = 1, .padding = 1, .count_include_pad = false});
  const GpuArray x = ones({1, 9});
  EXPECT_EQ(emulator::count([&] { layer(x); }).uploads, 0);
}

DEVICE_TEST(Convolution, KeepsANanToItsWindows) {
  const nn::Conv2d layer(32, 32, 3);
  const GpuArray pixel = reshape(arange(16 * 16) == 8 * 16 + 8, {16, 16});
  const GpuArray y = layer(where(pixel, std::nan(""), ones({2, 32, 16, 16})));
  EXPECT_EQ(sum(isnan(y)).item<Index>(), 2 * 32 * 3 * 3);
}

DEVICE_TEST(Convolution, KeepsTheBitsThatTf32Drops) {
  const double fine = 1 + 0x1p-15;
  nn::Conv1d layer(32, 32, 1, {.bias = false});
  layer.load_state({{"weight", ones({32, 32, 1})}});
  EXPECT_TRUE(same(layer(full({32, 32}, fine)), full({32, 32}, 32 * fine)));
}

// A row of one element always normalises to 0, however the cotangent's product with the weight is rounded.
DEVICE_TEST(LayerNorm, HasNoGradientInARowOfOne) {
  nn::LayerNorm layer(1);
  layer.load_state({{"weight", full({1}, 0.3)}, {"bias", zeros({1})}});
  const GpuArray x = randn({8, 1}), cotangent = randn({8, 1}) * 1e4;
  EXPECT_TRUE(same(grad([&](const GpuArray& in) { return sum(layer(in) * cotangent); }, x), zeros({8, 1})));
}

DEVICE_TEST(Convolution, RefusesBadInput) {
  const nn::Conv2d layer(2, 3, 3, {.dilation = {1, 2}});
  EXPECT_ERROR(ShapeError, layer(ones({5, 5})), "Conv2d", "(5, 5)", "height, width");
  EXPECT_ERROR(ShapeError, layer(ones({1, 3, 5, 5})), "(1, 3, 5, 5)", "3 channels", "takes 2");
  EXPECT_ERROR(ShapeError, layer(ones({2, 5, 4})), "spans 5", "(2, 5, 4)", "only 4");
  EXPECT_ERROR(DTypeError, layer(ones({2, 5, 5}, DType::uint8)), "Conv2d", "uint8");
  EXPECT_ERROR(ShapeError, nn::Conv1d(1, 1, 1, {.padding = 1})(ones({1, 0})), "Conv1d", "empty");
  EXPECT_ERROR(ShapeError, nn::Conv2d(1, 1, 1, {.padding = INT32_MAX})(ones({1, 1, 1})), "Conv2d");
  EXPECT_ERROR(ValueError, nn::Conv1d(4, 3, 1, {.groups = 2}), "Conv1d", "2 groups", "3 output");
  EXPECT_ERROR(ValueError, nn::Conv1d(1, 1, 1, {.groups = 0}), "groups", "0");
  EXPECT_ERROR(ValueError, nn::Conv1d(0, 1, 1), "in must", "0");
  EXPECT_ERROR(ValueError, nn::Conv2d(1, 1, {1, 0}), "kernel", "0");
  EXPECT_ERROR(ValueError, nn::Conv2d(1, 1, 1, {.stride = {0, 1}}), "stride", "0");
  EXPECT_ERROR(ValueError, nn::Conv1d(1, 1, 1, {.padding = -1}), "padding", "-1");
  EXPECT_ERROR(ValueError, nn::Conv1d(1, 1, 3, {.dilation = INT64_MAX}), "dilation", "at most");
}

DEVICE_TEST(Pooling, LetsNanWinAndPassesItsGradientToOneElement) {
  Tape tape;
  const GpuArray x = tape.watch(make({1, not_a_number, -inf, -inf, 2, 2}, {1, 6})), y = nn::MaxPool1d(2)(x);
  EXPECT_TRUE(holds(y, {1, 3}, {not_a_number, -inf, 2}));
  EXPECT_TRUE(holds(tape.gradients(sum(y))[x], {1, 6}, {0, 1, 1, 0, 1, 0}));
}

DEVICE_TEST(Pooling, TakesAViewAndAWindowOfOne) {
  const GpuArray x = transpose(doubles({4, 3, 2}));
  expect_near(both_passes(nn::MaxPool2d(1), x), {x, cos(x)}, 1e-15);
  expect_near(both_passes(nn::AvgPool2d(1), x), {x, cos(x)}, 1e-15);
}

DEVICE_TEST(Pooling, RefusesBadInput) {
  EXPECT_ERROR(ValueError, nn::MaxPool1d(0), "MaxPool1d", "kernel");
  EXPECT_ERROR(ValueError, nn::AvgPool1d(2, {.stride = -1}), "AvgPool1d", "stride");
  EXPECT_ERROR(ValueError, nn::MaxPool2d(3, {.padding = {0, 2}}), "MaxPool2d", "half the kernel");
  EXPECT_ERROR(ShapeError, nn::AvgPool2d(3)(ones({1, 2, 3})), "AvgPool2d", "spans 3", "only 2");
  EXPECT_ERROR(ShapeError, nn::MaxPool1d(1)(ones({3})), "(3)", "(channels, length)");
}

DEVICE_TEST(MultiheadAttention, GivesNoNanToAQueryThatSeesNothing) {
  const nn::MultiheadAttention layer(2, 2, {.batch_first = true});
  layer.parameter("out_proj.bias").assign(array({3.0F, 4.0F}));
  const GpuArray x = randn({1, 2, 2});
  for (const GpuArray& mask : {array({true, false}, {1, 2}, Device::cpu()), make({-inf, 0}, {1, 2})}) {
    for (const Route route : both_routes) {
      const OnRoute scope(route);
      const nn::AttentionMasks masks{.key_padding_mask = mask, .causal = true};
      EXPECT_TRUE(holds(layer.attend(x, x, x, masks).attention, {1, 2, 2, 2}, {0, 0, 0, 1, 0, 0, 0, 1}));
      const Arrays results = both_passes(
          layer, [&](const GpuArray& input) { return layer(input, masks); }, x);
      EXPECT_TRUE(holds(select(results[0], 1, 0), {1, 2}, {3, 4}));
      for (const GpuArray& result : results) EXPECT_TRUE(all(isfinite(result)).item<bool>());
    }
  }
  const GpuArray no_keys = zeros({1, 0, 2});
  EXPECT_TRUE(holds(layer(x, no_keys, no_keys), {1, 2, 2}, {3, 4, 3, 4}));
}

DEVICE_TEST(MultiheadAttention, DropsWeightsOnlyInTraining) {
  nn::MultiheadAttention layer(2, 1, {.dropout = 0.5});
  const GpuArray x = randn({12, 2}), dropped = layer.attend(x, x, x).attention;
  layer.eval();
  EXPECT_TRUE(same(dropped, where(dropped == 0, 0, layer.attend(x, x, x).attention * 2)));
  EXPECT_NEAR(mean(dropped == 0).item<double>(), 0.5, 0.2);
}

DEVICE_TEST(MultiheadAttention, RefusesBadInput) {
  EXPECT_ERROR(ValueError, nn::MultiheadAttention(5, 2), "2 heads", "5");
  EXPECT_ERROR(ValueError, nn::MultiheadAttention(4, 0), "heads", "0");
  EXPECT_ERROR(ValueError, nn::MultiheadAttention(4, 2, {.dropout = 2}), "dropout");
  const nn::MultiheadAttention layer(4, 2);
  const GpuArray x = ones({3, 2, 4});
  EXPECT_ERROR(ShapeError, layer(ones({4})), "(4)", "(queries, batch, 4)");
  EXPECT_ERROR(ShapeError, layer(ones({3, 2, 5})), "(3, 2, 5)");
  EXPECT_ERROR(ShapeError, layer(x, x, ones({2, 2, 4})), "(2, 2, 4)", "(keys, batch, 4)");
  EXPECT_ERROR(ShapeError, layer(ones({3, 1, 4}), x, x), "(3, 1, 4)");
  EXPECT_ERROR(ShapeError, layer(x, {.key_padding_mask = ones({3, 2})}), "key_padding_mask", "(3, 2)", "(2, 3)");
  EXPECT_ERROR(ShapeError, layer(x, {.attn_mask = ones({2, 3, 3})}), "attn_mask", "(3, 3) or (4, 3, 3)");
  EXPECT_ERROR(DTypeError, layer(x, {.attn_mask = ones({3, 3}, DType::int64)}), "attn_mask", "int64");
}

DEVICE_TEST(Mlp, DropsHiddenUnitsOnlyInTraining) {
  nn::MLP layer({2, 8, 1}, {.dropout = 1});
  const GpuArray x = randn({3, 2}), only_bias = broadcast_to(layer.parameter("lins.1.bias"), {3, 1});
  EXPECT_TRUE(same(layer(x), only_bias));
  layer.eval();
  nn::MLP without_dropout({2, 8, 1});
  without_dropout.load_state(layer.state());
  EXPECT_TRUE(same(layer(x), without_dropout(x)));
}

DEVICE_TEST(Mlp, NormalisesOverAllLeadingAxes) {
  const nn::MLP layer({2, 3, 1}, {.batch_norm = true});
  const GpuArray x = randn({6, 2});
  EXPECT_TRUE(same(layer(reshape(x, {2, 3, 2})), reshape(layer(x), {2, 3, 1})));
}

DEVICE_TEST(Mlp, RefusesBadSettings) {
  EXPECT_ERROR(ValueError, nn::MLP(std::vector<Index>{3}), "MLP", "widths", "at least 2");
  EXPECT_ERROR(ValueError, nn::MLP({3, -1}), "MLP", "-1");
  EXPECT_ERROR(ValueError, nn::MLP({3, 2}, {.activation = nullptr}), "MLP", "activation");
  EXPECT_ERROR(ValueError, nn::MLP({3, 2}, {.dropout = -1}), "MLP", "dropout");
}

}  // namespace
}  // namespace weft::test
