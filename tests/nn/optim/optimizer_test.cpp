// What all optimisers share, and what goes with them: freezing, accumulation, clipping and schedules.
#include "emulator/counters.hpp"
#include "support/peers.hpp"
#include "support/test.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/optim/clipping.hpp"
#include "weft/nn/optim/rmsprop.hpp"
#include "weft/nn/optim/schedules.hpp"
#include "weft/nn/optim/sgd.hpp"

namespace weft::test {
namespace {

// As in tests/fixtures/training.py.
std::map<std::string, nn::Optimizer> every_optimizer(const Parameters& p) {
  const auto rmsprop = [&](double momentum, bool centered) {
    return nn::RMSprop(
        p, {.lr = 0.05, .alpha = 0.9, .eps = 1e-2, .weight_decay = 0.05, .momentum = momentum, .centered = centered});
  };
  return {{"sgd_defaults", nn::SGD(p)},
          {"sgd", nn::SGD(p, {.lr = 0.1, .weight_decay = 0.05})},
          {"sgd_dampened", nn::SGD(p, {.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.05})},
          {"sgd_nesterov", nn::SGD(p, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.05, .nesterov = true})},
          {"adam_defaults", nn::Adam(p)},
          {"adam", nn::Adam(p, {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-3, .weight_decay = 0.05})},
          {"adamw_defaults", nn::AdamW(p)},
          {"adamw", nn::AdamW(p, {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-3, .weight_decay = 0.05})},
          {"rmsprop_defaults", nn::RMSprop(p)},
          {"rmsprop_momentum", rmsprop(0.5, false)},
          {"rmsprop_centered", rmsprop(0, true)},
          {"rmsprop_both", rmsprop(0.5, true)}};
}

DEVICE_TEST(Optimizers, MatchPyTorchAcrossASaveOfTheirState) {
  const Fields peers = fixture("training");
  for (const DType dtype : float_dtypes) {
    Parameter weight(zeros({3, 7}, dtype)), bias(zeros({7}, dtype));
    for (auto& [name, optimizer] : every_optimizer({weight})) {
      const Fields peer = under(name, peers);
      const auto after = [&](const char* key, int steps) { return select(peer.at(key), 0, steps); };
      weight.assign(after("weight", 0));
      bias.assign(after("bias", 0));
      optimizer.add_group({bias}, {.lr = 0.02, .weight_decay = 0});
      const nn::Optimizer fresh = optimizer;
      for (int step = 0; step < 8; ++step) {
        TRACE(name << ", " << dtype << ", step " << step);
        optimizer.set_lr_factor(nn::step_schedule(step, 5, 0.5));
        if (step == 1 || step == 6) {
          const Fields state = optimizer.state();
          optimizer = fresh;
          optimizer.load_state(state);
        }
        Tape tape;
        optimizer.step(tape.gradients(sum(sin(step == 0 || step == 3 ? weight.value() : weight * bias))));
        ASSERT_TRUE(near(weight, after("weight", step + 1), tolerance_of(dtype)));
        ASSERT_TRUE(near(bias, after("bias", step + 1), tolerance_of(dtype)));
      }
    }
  }
}

GPU_TEST(Optimizers, StepAllGroupsInOneLaunchAndClipWithoutWaiting) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator counts launches";
  const Parameter first(ones({5})), second(ones({3}));
  const Gradients gradients({first, second}, {ones({5}), ones({3})});
  for (auto& entry : every_optimizer({first})) {
    nn::Optimizer& optimizer = entry.second;
    optimizer.add_group({second}, {.lr = 0.5});
    optimizer.step(gradients);
    EXPECT_EQ(emulator::count([&] { optimizer.step(gradients); }).launches, 1) << entry.first;
    const auto used =
        emulator::count([&] { optimizer.step(nn::clip_grad_norm(nn::clip_grad_value(gradients, 1), 1)); });
    EXPECT_EQ(used.synchronizations + used.uploads, 0) << entry.first;
  }
}

DEVICE_TEST(Optimizers, SetTheRatesOfTheirGroups) {
  const Parameter a(zeros({})), b(zeros({})), c(zeros({}));
  const Gradients gradients({a, b, c}, {ones({}), ones({}), ones({})});
  nn::SGD sgd({a}, {.lr = 1});
  EXPECT_EQ(sgd.add_group({b}), 1);
  sgd.set_lr(4, sgd.add_group({c}, {.lr = 2}));
  sgd.set_lr_factor(0.5);
  sgd.step(gradients);
  EXPECT_TRUE(holds(stack({a, b, c}), {3}, {-0.5, -0.5, -2}));
  sgd.set_lr(8);
  EXPECT_EQ(sgd.lr(2), 8);
  EXPECT_ERROR(IndexError, sgd.set_lr(1, 3), "SGD", "group 3");
  EXPECT_ERROR(ValueError, sgd.add_group({Parameter(ones({})), b}), "SGD", "parameter 1", "another group");
  EXPECT_EQ(sgd.parameters().size(), 3);
}

template <class Group>
constexpr bool names_a_group = requires(nn::SGD sgd, Group group) {
  sgd.set_lr(1, group);
};
static_assert(names_a_group<int> && names_a_group<std::size_t> && !names_a_group<double>);

CPU_TEST(Optimizers, RefuseBadOptions) {
  const Parameters p{Parameter(ones({1}))};
  EXPECT_ERROR(ValueError, nn::SGD(p, {.momentum = -1}), "SGD", "momentum");
  EXPECT_ERROR(ValueError, nn::SGD(p, {.dampening = 2}), "SGD", "dampening");
  EXPECT_ERROR(ValueError, nn::SGD(p, {.nesterov = true}), "SGD", "nesterov");
  EXPECT_ERROR(ValueError, nn::SGD(p, {.momentum = 0.9, .dampening = 0.1, .nesterov = true}), "SGD", "nesterov");
  EXPECT_ERROR(ValueError, nn::AdamW(p, {.beta2 = 1}), "AdamW", "beta2");
  EXPECT_ERROR(ValueError, nn::RMSprop(p, {.alpha = 1.5}), "RMSprop", "alpha");
  EXPECT_ERROR(ValueError, nn::RMSprop(p).add_group({}, {.weight_decay = -1}), "RMSprop", "weight_decay");
  EXPECT_ERROR(ValueError, nn::RMSprop(p).set_lr_factor(inf), "RMSprop", "factor");
}

CPU_TEST(Optimizers, StayFiniteWhenACenteredVarianceIsRoundingAlone) {
  const Parameter w(zeros({64}));
  const Gradients steady({w}, {linspace(0.1, 3, 64)});
  nn::RMSprop rmsprop({w}, {.alpha = 0.3, .centered = true});
  for (int step = 0; step < 40; ++step) rmsprop.step(steady);
  EXPECT_TRUE(all(isfinite(w)).item<bool>());
}

DEVICE_TEST(Optimizers, ChangeNothingInAStepThatFails) {
  const Parameter good(ones({1})), bad(ones({1}));
  nn::SGD sgd({good, bad}, {.lr = 0.25, .momentum = 0.5});
  const Gradients fine({good, bad}, {ones({1}), ones({1})}), broken({good, bad}, {ones({1}), full({1}, not_a_number)});
  const CheckFinite checking;
  sgd.step(fine);
  EXPECT_ERROR(ValueError, sgd.step(broken), "sgd", "NaN");
  EXPECT_TRUE(holds(vcat({good, bad}), {2}, {0.75, 0.75}));
  sgd.step(fine);
  EXPECT_TRUE(holds(vcat({good, bad}), {2}, {0.375, 0.375}));
}

DEVICE_TEST(Optimizers, RefuseAStateThatDoesNotMatch) {
  const Parameter w(ones({2}));
  nn::Adam adam({w}, {.lr = 0.5});
  adam.step({{w}, {ones({2})}});
  Fields state = adam.state();
  nn::RMSprop rmsprop({w});
  EXPECT_ERROR(KeyError, rmsprop.load_state(state), "missing: '0.square_avg'", "unexpected: '0.exp_avg'");
  nn::Adam wider({Parameter(ones({3}))});
  EXPECT_ERROR(ShapeError, wider.load_state(state), "'0.exp_avg' is (2), but should be (3)");
  EXPECT_EQ(wider.lr(), 1e-3);
  state["0.step"] = full({}, -1);
  EXPECT_ERROR(ValueError, adam.load_state(state), "Adam", "'0.step'", "-1");
}

DEVICE_TEST(Frozen, ParametersAreNeitherWatchedNorMoved) {
  Parameter w(array({2.0}));
  const Parameter bias(array({3.0}));
  const auto gradients = [&] {
    Tape tape;
    return tape.gradients(w * bias + checkpoint(Function([&](const Arrays& in) { return in[0] * w; }), {bias}));
  };
  nn::SGD sgd({w, bias}, {.lr = 0.25});
  const Gradients before = gradients();
  Parameter(w).freeze();
  EXPECT_TRUE(w.frozen());
  EXPECT_FALSE(gradients().contains(w));
  EXPECT_TRUE(holds(gradients()[bias], {1}, {4}));
  EXPECT_ERROR(TapeError, nn::SGD({w}).step(gradients()), "SGD", "unfrozen");
  sgd.step(before);
  EXPECT_TRUE(holds(vcat({w, bias}), {2}, {2, 2}));
  w.unfreeze();
  sgd.step(gradients());
  EXPECT_TRUE(holds(vcat({w, bias}), {2}, {1, 1}));
}

DEVICE_TEST(Accumulation, OverBatchesGivesTheGradientOfTheWhole) {
  const Parameter w(array({1.0, -2.0})), rare(array({3.0}));
  const GpuArray x = array({1.0, 2.0, 3.0, 4.0}, {2, 2});
  Gradients total, first;
  for (int row = 0; row < 2; ++row) {
    Tape tape;
    const GpuArray loss = square(sum(select(x, 0, row) * w));
    total += tape.gradients(row == 0 ? loss : loss + 5 * rare);
    if (row == 0) first = total;
  }
  EXPECT_TRUE(holds((total / 2)[w], {2}, {-18, -26}));
  EXPECT_TRUE(holds((2 * total + total * -1)[rare], {1}, {5}));
  EXPECT_EQ((total + total).parameters().size(), 2);
  EXPECT_TRUE(holds(first[w], {2}, {-6, -12}));
  EXPECT_FALSE(first.contains(rare));
  EXPECT_ERROR(TapeError, total + Gradients(), "never assigned");
  EXPECT_ERROR(ValueError, total / 0, "divisor");
}

DEVICE_TEST(Accumulation, KeepsWatchedArraysAndChosenSources) {
  const Parameter w(array({2.0})), other(array({1.0}));
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({3.0})), y = x * w * other;
  const Gradients total = tape.gradients(y, {x}) + tape.gradients(y, {x, w});
  EXPECT_TRUE(holds(vcat({total[x], total[w]}), {2}, {4, 3}));
  EXPECT_ERROR(TapeError, total[other], "not among the sources");
}

DEVICE_TEST(Accumulation, StartsFromArraysThatSuitTheirParameters) {
  const Parameter w(ones({2}));
  EXPECT_TRUE(same(Gradients({w}, {array({1, 2}, Device::cpu())})[w] + w, array({2.0F, 3.0F})));
  EXPECT_ERROR(ValueError, Gradients({w}, {}), "Gradients", "1 parameter but", "0 arrays");
  EXPECT_ERROR(ShapeError, Gradients({w}, {ones({3})}), "Gradients", "(2)", "(3)");
  EXPECT_ERROR(ValueError, Gradients({w, w}, {ones({2}), ones({2})}), "Gradients", "parameter 1");
}

DEVICE_TEST(Clipping, MatchesPyTorchAcrossDtypesAndDevices) {
  const Fields peer = under("clipping", fixture("training"));
  const Parameter first(zeros({2, 3})), second(zeros({4}, DType::float64, Device::cpu()));
  const Gradients gradients({first, second}, {peer.at("first"), peer.at("second")});
  const auto flat = [&](const Gradients& all) { return vcat({flatten(all[first]), all[second].to(default_device())}); };
  const double tolerance = rounding(DType::float32);
  EXPECT_TRUE(near(nn::grad_norm(gradients), peer.at("norm"), tolerance));
  EXPECT_TRUE(near(flat(nn::clip_grad_norm(gradients, 0.5)), peer.at("by_norm"), tolerance));
  EXPECT_TRUE(near(flat(nn::clip_grad_value(gradients, 0.5)), peer.at("by_value"), tolerance));
  EXPECT_TRUE(same(flat(nn::clip_grad_norm(gradients, inf)), flat(gradients)));
  EXPECT_TRUE(holds(nn::clip_grad_norm({{first}, {zeros({2, 3})}}, 1)[first], {2, 3}, Values(6)));
  EXPECT_TRUE(holds(nn::grad_norm({{}, {}}), {}, {0}));
  EXPECT_ERROR(ValueError, nn::clip_grad_norm(gradients, -1), "clip_grad_norm", "-1");
  EXPECT_ERROR(ValueError, nn::clip_grad_value(gradients, not_a_number), "clip_grad_value", "nan");
}

CPU_TEST(Schedules, MatchPyTorch) {
  std::map<std::string, Values> factors;
  for (Index t = 0; t < 13; ++t) {
    factors["step"].push_back(nn::step_schedule(t, 4));
    factors["cosine"].push_back(nn::cosine_schedule(t, 12, 0.1));
    factors["warmup"].push_back(nn::warmup_schedule(t, 4));
    factors["both"].push_back(nn::warmup_schedule(t, 4) * nn::cosine_schedule(t - 4, 8));
  }
  for (const auto& [name, expected] : under("schedules", fixture("training"))) {
    EXPECT_TRUE(holds(expected, {13}, factors[name], 1e-14)) << name;
  }
  EXPECT_EQ(nn::cosine_schedule(100, 12, 0.25), 0.25);
  EXPECT_EQ(nn::step_schedule(-9, 4) * nn::warmup_schedule(0, 0), 1);
  EXPECT_ERROR(ValueError, nn::step_schedule(0, 0), "step_schedule", "period");
  EXPECT_ERROR(ValueError, nn::cosine_schedule(0, 0), "cosine_schedule", "length");
  EXPECT_ERROR(ValueError, nn::warmup_schedule(0, -1), "warmup_schedule", "length");
}

}  // namespace
}  // namespace weft::test
