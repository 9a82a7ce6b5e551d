#include "support/test.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/gradcheck.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

struct Model {
  nn::Chain block{nn::Linear(3, 3), nn::Dropout(0.5), weft::tanh};
  Model() { block.to(DType::float64); }

  GpuArray run(const GpuArray& x, bool checkpointed) const {
    return checkpointed ? checkpoint([this](const Arrays& in) { return block(in[0]); }, {x}) : block(x);
  }
};

// The loss, the gradients, and the next random number. `meanwhile` comes between the two passes.
Arrays outcome(bool checkpointed, const std::function<void(Model&)>& meanwhile) {
  seed(3);
  Model model;
  Tape tape;
  const GpuArray x = tape.watch(randn({4, 3}, DType::float64));
  const GpuArray loss = sum(model.run(model.run(x, checkpointed), checkpointed));
  meanwhile(model);
  const Gradients gradients = tape.gradients(loss);
  const Parameters weights = model.block.parameters();
  return {loss, gradients[x], gradients[weights[0]], gradients[weights[1]], rand({2})};
}

void expect_the_plain_outcome(const std::function<void(Model&)>& meanwhile) {
  const Arrays expected = outcome(false, meanwhile), found = outcome(true, meanwhile);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(found[i], expected[i], 1e-14)) << "array " << i;
}

DEVICE_TEST(Checkpoint, ReplaysRandomNumbersAndReachesParameters) {
  expect_the_plain_outcome([](Model& /*model*/) { rand({5}); });
}

DEVICE_TEST(Checkpoint, ReplaysTheModeAndTheValuesOfParameters) {
  expect_the_plain_outcome([](Model& model) {
    model.block.eval();
    model.block.parameter("0.weight").assign(zeros({3, 3}));
  });
}

DEVICE_TEST(Checkpoint, ReachesCapturedArraysNestsAndHasHigherOrders) {
  const Function function = [](const Arrays& in) {
    const MultiFunction outer = [captured = in[1] * in[0]](const Arrays& at) {
      const GpuArray inner =
          checkpoint([=](const Arrays& /*none*/) { return dropout(-sin(at[0] * captured), 0.3); }, {});
      return Arrays{exp(inner), captured, argmax(inner, 0), inner};
    };
    const Arrays outputs = checkpoint(outer, {in[0]});
    return outputs[0] * outputs[1];
  };
  EXPECT_TRUE(passed(gradcheck(function, {randn({3}, DType::float64), randn({3}, DType::float64)}, {.order = 2})));
}

DEVICE_TEST(Checkpoint, KeepsSubstitutesAndInnerDerivatives) {
  const Model model;
  const Function function = [&](const Arrays& in) {
    const UnaryFunction total = [&](const GpuArray& x) { return sum(model.block(x)); };
    return checkpoint([total](const Arrays& at) { return grad(total, at[0]); }, in);
  };
  EXPECT_TRUE(passed(gradcheck(model.block, function, {randn({1, 3}, DType::float64)})));
}

DEVICE_TEST(Checkpoint, LeavesOutAParameterThatTheResultDoesNotUse) {
  const Parameter used(array({2.0})), unused(array({3.0}));
  Tape tape;
  const Arrays outputs = checkpoint([&](const Arrays& /*none*/) { return Arrays{used * used, exp(unused)}; }, {});
  const Gradients gradients = tape.gradients(outputs[0]);
  EXPECT_TRUE(holds(gradients[used], {1}, {4}));
  EXPECT_FALSE(gradients.contains(unused));
}

DEVICE_TEST(Checkpoint, TakesAnArrayThatIsOnlyComparedOrHidden) {
  Tape tape;
  const GpuArray x = tape.watch(array({-1.0, 2.0})), gate = tape.watch(array({1.0, -1.0}));
  const Function function = [gate](const Arrays& in) {
    const GpuArray constant = [&] {
      const NoTape scope;
      return reshape(in[0], {2});
    }();
    return (reshape(gate, {2}) > 0) * in[0] * constant;
  };
  EXPECT_TRUE(holds(tape.gradients(sum(checkpoint(function, {x})))[x], {2}, {-1, 0}));
}

DEVICE_TEST(Checkpoint, SeesCapturesAsTheyWereAndCallsItsFunctionOnce) {
  Tape tape;
  const GpuArray x = tape.watch(array({1.0}));
  GpuArray y = x;
  int calls = 0;
  double scale = 0;
  for (const double next : {2, 3, 4}) {
    scale = next;
    y = checkpoint([&](const Arrays& /*none*/) { return ++calls, exp(log(y * scale)); }, {});
  }
  EXPECT_TRUE(holds(tape.gradients(y)[x], {1}, {24}, 1e-14));
  EXPECT_EQ(calls, 3);
}

DEVICE_TEST(Checkpoint, GivesGradientsOfWhatEscapesAndReplaysNoCustomForward) {
  int forwards = 0;
  const MultiFunction doubled = [&](const Arrays& in) { return ++forwards, Arrays{2 * in[0]}; };
  const Backward rule = [](const Arrays&, const Arrays&, const Arrays& g) { return Arrays{2 * g[0]}; };
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({3.0}));
  GpuArray escaped;
  const GpuArray y = checkpoint(
      [&](const Arrays& in) { return square(escaped = square(custom_op("twice", in, doubled, rule)[0])); }, {x});
  EXPECT_TRUE(holds(tape.gradients(escaped)[x], {1}, {24}));
  EXPECT_TRUE(holds(tape.gradients(y)[x], {1}, {64 * 27}));
  EXPECT_EQ(forwards, 1);
}

DEVICE_TEST(Checkpoint, LowersThePeakOfMemory) {
  const Function eight_steps = [](const Arrays& in) {
    GpuArray y = in[0];
    for (int step = 0; step < 8; ++step) y = sin(y);
    return y;
  };
  const GpuArray start = randn({4096});
  const auto arrays_at_peak = [&](bool checkpointed) {
    reset_peak_memory(default_device());
    const Index before = memory_stats(default_device()).live_bytes;
    grad(
        [&](GpuArray y) {
          for (int block = 0; block < 8; ++block) y = checkpointed ? checkpoint(eight_steps, {y}) : eight_steps({y});
          return sum(y);
        },
        start);
    return (memory_stats(default_device()).peak_bytes - before) / (start.size() * 4);
  };
  EXPECT_GE(arrays_at_peak(false), 64);
  EXPECT_LE(arrays_at_peak(true), 8 + 8 + 2);  // each block's input, one block's steps, and gradients
}

DEVICE_TEST(Checkpoint, KeepsNoIndexNoFilledArrayAndNoCopyOfWrappedMemory) {
  constexpr Index length = 1 << 13;
  const GpuArray start = randn({length}), table = randn({4 * length}), wrapped = wrap(buffer_of(table));
  const Function steps = [&](const Arrays& in) {
    GpuArray h = in[0];
    for (int step = 0; step < 3; ++step)
      h = tanh(sort(put(h, {array({1})}, 0)) + ones_like(h) * gather(wrapped, array({2})));
    return h;
  };
  Tape tape;
  const GpuArray x = tape.watch(start);
  const MemoryMeter meter;
  const GpuArray y = checkpoint(steps, {x});
  EXPECT_LT(meter.live_bytes(), 4 * length * 3 / 2);
  EXPECT_TRUE(same(tape.gradients(sum(y))[x], grad([&](const GpuArray& at) { return sum(steps({at})); }, start)));
}

}  // namespace
}  // namespace weft::test
