// What is masked or ignored never counts, even if it is NaN.

#include "emulator/counters.hpp"
#include "support/test.hpp"
#include "weft/nn/layers/multihead_attention.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/optim/clipping.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

// The result, and the gradients in the input and in any parameters, are those of `clean`.
void expect_no_effect(const UnaryFunction& function, const GpuArray& clean, const Subscripts& hidden) {
  const auto run = [&](const GpuArray& input) {
    Tape tape;
    const GpuArray x = tape.watch(input), y = function(x);
    const Gradients gradients = tape.gradients(sum(sin(y)));
    Arrays all{y, gradients[x]};
    for (const Parameter& parameter : gradients.parameters()) all.push_back(gradients[parameter]);
    return all;
  };
  const Arrays expected = run(clean);
  for (const double bad : {not_a_number, inf, -inf}) {
    const Arrays found = run(put(clean, hidden, bad));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(near(found.at(i), expected[i], 1e-6)) << bad << ", array " << i;
      EXPECT_TRUE(all(isfinite(found[i])).item<bool>());
    }
  }
}

DEVICE_TEST(Masked, KeysOfAttention) {
  for (const bool batch_first : {false, true}) {
    const nn::MultiheadAttention attention(4, 2, {.batch_first = batch_first});
    const auto ordered = [&](const GpuArray& x) { return batch_first ? x : transpose(x, {1, 0, 2}); };
    const GpuArray x = randn({2, 3, 4}), query = ordered(randn({2, 3, 4})), padding = reshape(arange(6) == 5, {2, 3});
    const auto across = [&](const nn::AttentionMasks& masks) {
      return [&, masks](const GpuArray& in) { return attention(query, ordered(in), ordered(in), masks); };
    };
    const auto first_two = [&](const nn::AttentionMasks& masks) {
      return [&, masks](const GpuArray& in) { return ordered(attention(ordered(in), masks))[{Range(), Range(0, 2)}]; };
    };
    expect_no_effect(across({.key_padding_mask = padding}), x, {1, 2});
    expect_no_effect(across({.key_padding_mask = where(padding, -inf, 0.0)}), x, {1, 2});
    expect_no_effect(across({.attn_mask = broadcast_to(arange(3) == 2, {3, 3})}), x, {1, 2});
    expect_no_effect(first_two({.key_padding_mask = padding}), x, {1, 2});
    expect_no_effect(first_two({.causal = true}), x, {1, 2});

    const GpuArray spoilt = ordered(put(x, {1, 1, 0}, not_a_number));
    const auto [output, weights] = attention.attend(query, spoilt, spoilt, {.causal = true});
    EXPECT_TRUE(holds(all(isnan(ordered(output)), 2), {2, 3}, {0, 0, 0, 0, 1, 1})) << "a NaN that is seen shows";
    EXPECT_TRUE(holds(any(isnan(weights), {1, 3}), {2, 3}, {0, 0, 0, 0, 1, 1}));
  }
}

DEVICE_TEST(Masked, SamplesOfLosses) {
  const GpuArray logits = randn({3, 2}), weight = array({1.0F, 0.0F});
  for (const auto loss : {nn::cross_entropy, nn::nll_loss}) {
    for (const double smoothing : {0.0, 0.1}) {
      expect_no_effect(
          [&](const GpuArray& x) {
            return loss(x, array({0, -1, 1}), {.ignore_index = -1, .label_smoothing = smoothing});
          },
          logits, 1);
    }
    expect_no_effect([&](const GpuArray& x) { return loss(x, array({0, 1, 0}), {.weight = weight}); }, logits, 1);
  }
  const auto binary = [&](const GpuArray& x, const GpuArray& y) {
    return nn::binary_cross_entropy_with_logits(x, y, {.weight = weight});
  };
  const GpuArray targets = rand({3, 2});
  expect_no_effect([&](const GpuArray& x) { return binary(x, targets); }, logits, {Range(), 1});
  expect_no_effect([&](const GpuArray& y) { return binary(logits, y); }, targets, {Range(), 1});
  EXPECT_TRUE(same(binary(logits, put(targets, {0, 1}, -1)), binary(logits, targets)));
}

DEVICE_TEST(Masked, ABatchWithNaNLeavesTheRunningStatistics) {
  for (const std::optional<double> momentum : {std::optional(0.1), std::optional<double>()}) {
    const nn::BatchNorm disturbed(2, {.momentum = momentum}), plain(2, {.momentum = momentum});
    const GpuArray x = randn({5, 2});
    EXPECT_TRUE(any(isnan(disturbed(put(x, {0, 0}, not_a_number)))).item<bool>());
    disturbed(x);
    plain(x);
    for (const auto& [name, value] : plain.state()) EXPECT_TRUE(same(disturbed.state().at(name), value)) << name;
  }
}

GPU_TEST(Masked, NoCheckWaitsForTheGpu) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const nn::MultiheadAttention attention(4, 2);
  const nn::BatchNorm norm(4);
  const GpuArray x = randn({3, 4}), padding = arange(3) == 2, labels = array({0, 1, -1}), weight = rand({4});
  const auto step = [&] {
    Tape tape;
    const GpuArray y = norm(attention(x, {.key_padding_mask = padding, .causal = true}));
    const GpuArray loss = nn::cross_entropy(y, labels, {.weight = weight, .ignore_index = -1}) + prod(y) + weft::std(y);
    return nn::clip_grad_norm(
        tape.gradients(loss + nn::binary_cross_entropy_with_logits(y, sigmoid(x), {.weight = weight})), 1);
  };
  step();
  const emulator::Counters steady = emulator::count(step);
  EXPECT_EQ(steady.synchronizations + steady.downloads + steady.uploads, 0);
}

}  // namespace
}  // namespace weft::test
