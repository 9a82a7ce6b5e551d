// Against what PyTorch computed (see fixtures/layers.py), and against finite differences.
#include <algorithm>
#include <cmath>

#include "support/layer_gradchecks.hpp"
#include "support/peers.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/embedding.hpp"
#include "weft/nn/layers/mlp.hpp"
#include "weft/nn/layers/multihead_attention.hpp"
#include "weft/nn/layers/pooling.hpp"

namespace weft::test {
namespace {

// Also checks the buffers that one call leaves.
void check_case(const std::string& name, nn::Module& layer, const std::function<GpuArray(const Fields&)>& forward) {
  SCOPED_TRACE(name);
  const Fields peer = peer_case("layers", name);
  check_against_peer(peer, layer, forward);
  for (const auto& [slot, value] : layer.state()) {
    const GpuArray& expected = peer.at((peer.contains("gradient." + slot) ? "state." : "after.") + slot);
    EXPECT_EQ(value.dtype(), expected.dtype()) << slot;
    EXPECT_TRUE(near(value, expected, tolerance_of(DType::float64))) << slot;
  }
}

template <class Layer>
void check_case(const std::string& name, Layer layer) {
  check_case(name, layer, [&](const Fields& in) { return layer(in.at("x")); });
}

nn::BatchNorm evaluating(nn::BatchNorm layer) {
  layer.eval();
  return layer;
}

DEVICE_TEST(Embedding, MatchesPyTorch) {
  check_case("embedding", nn::Embedding(5, 3));
  check_case("embedding_padded", nn::Embedding(5, 3, {.padding_idx = 2}));
}

DEVICE_TEST(Embedding, TiedToALinearMatchesPyTorch) {
  nn::ModuleList<> model;
  const nn::Embedding& embedding = model.append(nn::Embedding(5, 3));
  const nn::Linear& head = model.append(nn::Linear(embedding.parameter("weight")));
  EXPECT_EQ(model.parameters().size(), 2);
  check_against_peer(peer_case("layers", "tied"), model, [&](const Fields& in) { return head(embedding(in.at("x"))); });
}

DEVICE_TEST(LayerNorm, MatchesPyTorch) {
  check_case("layer_norm", nn::LayerNorm(37));
  check_case("layer_norm_2d", nn::LayerNorm({2, 3}, {.eps = 0.1, .bias = false}));
  check_case("layer_norm_plain", nn::LayerNorm(5, {.affine = false}));
}

DEVICE_TEST(BatchNorm, MatchesPyTorch) {
  check_case("batch_norm_2d", nn::BatchNorm(3));
  check_case("batch_norm_3d", nn::BatchNorm(2, {.eps = 0.1, .momentum = 0.3, .affine = false}));
  check_case("batch_norm_4d", nn::BatchNorm(2, {.momentum = std::nullopt}));
  check_case("batch_norm_eval", evaluating(nn::BatchNorm(2)));
  check_case("batch_norm_untracked", evaluating(nn::BatchNorm(2, {.track_running_stats = false})));
}

DEVICE_TEST(Convolution, MatchesPyTorch) {
  check_case("conv1d", nn::Conv1d(2, 3, 3));
  check_case("conv1d_options",
             nn::Conv1d(4, 6, 3, {.stride = 2, .padding = 3, .dilation = 2, .groups = 2, .bias = false}));
  check_case("conv2d", nn::Conv2d(2, 3, 3, {.padding = 1}));
  check_case("conv2d_options",
             nn::Conv2d(4, 2, {2, 3}, {.stride = {3, 2}, .padding = {2, 1}, .dilation = {1, 2}, .groups = 2}));
  check_case("conv2d_depthwise", nn::Conv2d(2, 4, {3, 1}, {.stride = 2, .groups = 2, .bias = false}));
  check_case("conv2d_pointwise", nn::Conv2d(3, 2, 1, {.padding = {0, 2}}));
}

DEVICE_TEST(Pooling, MatchesPyTorch) {
  check_case("max_pool1d", nn::MaxPool1d(2));
  check_case("max_pool1d_options", nn::MaxPool1d(3, {.stride = 2, .padding = 1, .dilation = 2, .ceil_mode = true}));
  check_case("max_pool2d", nn::MaxPool2d({2, 3}));
  check_case("max_pool2d_ties", nn::MaxPool2d(3, {.stride = {2, 1}, .padding = 1}));
  check_case("max_pool2d_ceil", nn::MaxPool2d(2, {.padding = {1, 0}, .ceil_mode = true}));
  check_case("avg_pool1d", nn::AvgPool1d(3, {.stride = 2, .padding = 1}));
  check_case("avg_pool1d_options", nn::AvgPool1d(3, {.padding = 1, .ceil_mode = true, .count_include_pad = false}));
  check_case("avg_pool2d", nn::AvgPool2d(2));
  check_case("avg_pool2d_ceil", nn::AvgPool2d(3, {.stride = 2, .padding = {1, 0}, .ceil_mode = true}));
  check_case("avg_pool2d_unpadded", nn::AvgPool2d({2, 3}, {.stride = 1, .padding = 1, .count_include_pad = false}));
}

void check_attention(const std::string& name, nn::MultiheadAttention layer) {
  const GpuArray weights = peer_case("layers", name).at("weights");
  check_case(name, layer, [&](const Fields& in) {
    nn::AttentionMasks masks;
    if (in.contains("attn_mask")) masks = {in.at("key_padding_mask"), in.at("attn_mask")};
    const nn::MultiheadAttended attended = layer.attend(in.at("query"), in.at("key"), in.at("value"), masks);
    EXPECT_TRUE(near(attended.attention, weights, tolerance_of(attended.attention.dtype())));
    return attended.output;
  });
}

DEVICE_TEST(MultiheadAttention, MatchesPyTorch) {
  check_attention("attention", nn::MultiheadAttention(4, 2));
  check_attention("attention_boolean", nn::MultiheadAttention(4, 2));
  check_attention("attention_float",
                  nn::MultiheadAttention(6, 3, {.bias = false, .kdim = 2, .vdim = 3, .batch_first = true}));
  check_attention("attention_unbatched", nn::MultiheadAttention(4, 2, {.vdim = 1}));
  nn::MultiheadAttention layer(4, 2, {.batch_first = true});
  check_case("attention_causal", layer, [&](const Fields& in) { return layer(in.at("x"), {.causal = true}); });
}

DEVICE_TEST(Mlp, MatchesPyG) {
  check_case("mlp", nn::MLP({3, 4, 4, 2}));
  check_case("mlp_normed", nn::MLP({3, 4, 2}, {.activation = weft::tanh, .batch_norm = true, .bias = false}));
  check_case("mlp_not_plain", nn::MLP({3, 2}, {.activation = weft::tanh, .batch_norm = true, .plain_last = false}));
}

// A random entry has at least 400 elements, so the bounds are four standard errors of the difference or more.
void check_initial(const std::string& name, const nn::Module& layer) {
  const Fields peer = peer_case("layers", "initial_" + name), state = layer.state();
  ASSERT_EQ(state.size(), peer.size()) << name;
  for (const auto& [slot, value] : state) {
    TRACE(name << ", " << slot);
    const GpuArray x = value.to(DType::float64);
    const Values expected = values(peer.at(slot));
    const double spread = expected[1];
    EXPECT_NEAR(mean(x).item<double>(), expected[0], 0.3 * spread);
    EXPECT_NEAR(weft::std(x).item<double>(), spread, 0.13 * spread);
    // A uniform distribution ends at 1.73 standard deviations. How far a normal one reaches is chance.
    const double tail = std::abs(expected[0]) + 2.5 * spread;
    EXPECT_NEAR(std::min(max(abs(x)).item<double>(), tail), std::min(expected[2], tail), 0.05 * spread);
  }
}

DEVICE_TEST(StandardLayers, StartFromPyTorchsDistributions) {
  check_initial("embedding", nn::Embedding(50, 20));
  check_initial("layer_norm", nn::LayerNorm(3));
  check_initial("batch_norm", nn::BatchNorm(3));
  check_initial("conv1d", nn::Conv1d(4, 400, 3, {.groups = 2}));
  check_initial("conv2d", nn::Conv2d(2, 400, {2, 3}));
  check_initial("attention", nn::MultiheadAttention(24, 2));
  check_initial("attention_apart", nn::MultiheadAttention(24, 2, {.kdim = 60, .vdim = 20}));
  check_initial("mlp", nn::MLP({5, 400}));
}

bool add_standard_layers() noexcept {
  LAYER(Embedding, (3, 2), layer(array({2, 0, 2})) * in[0], {2});
  LAYER(LayerNorm, (3), layer(in[0]), {2, 3});
  LAYER(BatchNorm, (2), layer(in[0]), {2, 2, 2});
  LAYER(Conv1d, (1, 2, 2, {.stride = 2, .padding = 1, .dilation = 2}), layer(in[0]), {2, 1, 3});
  LAYER(Conv2d, (2, 2, 2, {.padding = {0, 1}, .groups = 2}), layer(in[0]), {1, 2, 2, 2});
  LAYER(MaxPool1d, (2, {.stride = 1}), layer(in[0]), {1, 4});
  LAYER(MaxPool2d, (2, {.padding = 1}), layer(in[0]), {1, 3, 2});
  LAYER(AvgPool1d, (2, {.ceil_mode = true}), layer(in[0]), {1, 3});
  LAYER(AvgPool2d, (2, {.stride = 1}), layer(in[0]), {1, 2, 3});
  LAYER(MultiheadAttention, (2, 2, {.dropout = 0.2, .bias = false}), layer(in[0], {.causal = true}), {2, 1, 2});
  LAYER(MLP, ({1, 2, 1}, {.activation = gelu, .dropout = 0.2, .batch_norm = true}), layer(in[0]), {3, 1});
  return true;
}
[[maybe_unused]] const bool standard_layers_added = add_standard_layers();

}  // namespace
}  // namespace weft::test
