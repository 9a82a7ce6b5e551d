// Infinities that have a meaning, as masks and as certainty, must not turn into NaN.
#include <limits>

#include "support/test.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/optim/rmsprop.hpp"
#include "weft/nn/optim/sgd.hpp"
#include "weft/nn/training/losses.hpp"
#include "weft/nn/training/metrics.hpp"

namespace weft::test {
namespace {

constexpr double endless = std::numeric_limits<double>::infinity();

template <class Optimizer, class Options>
void check_mask_survives(Options options) {
  for (const double weight_decay : {0.0, 0.1}) {
    const Parameter mask(make({-endless, 1}, {2}, DType::float32));
    options.weight_decay = weight_decay;
    Optimizer optimizer({mask}, options);
    for (int step = 0; step < 2; ++step) optimizer.step(Gradients({mask}, {array({0.0F, 1.0F})}));
    EXPECT_EQ(values(mask)[0], -endless);
    EXPECT_LT(values(mask)[1], 1);
  }
}

DEVICE_TEST(Infinities, InAParameterSurviveEveryUpdate) {
  check_mask_survives<nn::SGD>(nn::SGDOptions{.lr = 0.1, .momentum = 0.9});
  check_mask_survives<nn::Adam>(nn::AdamOptions{});
  check_mask_survives<nn::AdamW>(nn::AdamWOptions{});
  check_mask_survives<nn::RMSprop>(nn::RMSpropOptions{});

  nn::Linear target(2, 1, {.bias = false}), source(2, 1, {.bias = false});
  target.load_state({{"weight", make({-endless, 0}, {1, 2}, DType::float32)}});
  source.load_state({{"weight", make({-endless, 4}, {1, 2}, DType::float32)}});
  nn::soft_update(target, source, 0.25);
  EXPECT_TRUE(holds(target.state().at("weight"), {1, 2}, {-endless, 1}));
}

DEVICE_TEST(Infinities, PassThroughGatedActivations) {
  for (const DType dtype : float_dtypes) {
    const GpuArray x = make({endless, -endless}, {2}, dtype);
    for (const Route route : both_routes) {
      const OnRoute scope(route);
      for (const auto activation : {gelu, silu}) {
        EXPECT_TRUE(holds(activation(x), {2}, {endless, 0}));
        EXPECT_TRUE(holds(grad([&](const GpuArray& in) { return sum(activation(in)); }, x), {2}, {1, 0}));
      }
    }
  }
}

DEVICE_TEST(Infinities, AreCertainLogits) {
  const GpuArray logits = array({-endless, endless, -endless, endless}), target = array({0.0, 1.0, 1.0, 0.0});
  const auto losses = [&](const GpuArray& x) {
    return nn::binary_cross_entropy_with_logits(x, target, {.reduction = nn::Reduction::none});
  };
  EXPECT_TRUE(holds(losses(logits), {4}, {0, 0, endless, endless}));
  EXPECT_TRUE(holds(grad([&](const GpuArray& x) { return sum(losses(x)); }, logits), {4}, {0, 0, -1, 1}));
}

DEVICE_TEST(Meaningless, TargetsGiveNoLoss) {
  for (const double bad : {2.0, -1.0}) {
    const auto loss = [&] { return nn::binary_cross_entropy_with_logits(array({3.0, 3.0}), array({0.5, bad})); };
    if (on_gpu()) {
      EXPECT_TRUE(std::isnan(loss().item<double>()));
    } else {
      EXPECT_ERROR(ValueError, loss(), "position 1", "from 0 to 1");
    }
  }
}

DEVICE_TEST(Meaningless, ScoresGiveNoMetric) {
  const GpuArray scores = full({3, 2}, std::nan("")), labels = zeros({3}, DType::int64);
  EXPECT_TRUE(std::isnan(nn::accuracy(scores, labels)));
  for (const auto average : {nn::Average::binary, nn::Average::macro, nn::Average::micro}) {
    EXPECT_TRUE(std::isnan(nn::f1_score(scores, labels, average)));
  }
}

// One hit, two misses and one false alarm.
DEVICE_TEST(Meaningless, IntegerMatricesAreNotGuessedToBeMultiLabel) {
  const GpuArray predicted = array({1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}, {3, 4});
  const GpuArray actual = array({1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0}, {3, 4});
  EXPECT_ERROR(ValueError, nn::f1_score(predicted, actual, nn::Average::micro), "multi-label", "!= 0");
  EXPECT_DOUBLE_EQ(nn::f1_score(predicted != 0, actual, nn::Average::micro), 0.4);
}

DEVICE_TEST(Infinities, DoNotAriseInASoftUpdateBetweenFiniteValues) {
  for (const double tau : {0.25, 0.5, 0.75}) {
    nn::Linear target(1, 1, {.bias = false}), source(1, 1, {.bias = false});
    target.load_state({{"weight", full({1, 1}, 3e38)}});
    source.load_state({{"weight", full({1, 1}, -3e38)}});
    nn::soft_update(target, source, tau);
    EXPECT_TRUE(holds(target.state().at("weight"), {1, 1}, {3e38 * (1 - 2 * tau)}, 1e-6));
  }
}

}  // namespace
}  // namespace weft::test
