// What a tape holds, and what its walk costs, by bytes and counts.
#include "emulator/counters.hpp"
#include "support/heap_bytes.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

constexpr Index length = 1024, bytes = 4 * length;

DEVICE_TEST(TapeMemory, HoldsNothingOutsideATape) {
  const Parameter w(ones({length}));
  const MemoryMeter meter;
  GpuArray x = w;
  for (int step = 0; step < 20; ++step) x = sin(x * w);
  EXPECT_LE(meter.peak_bytes(), 2 * bytes);
}

DEVICE_TEST(TapeMemory, HoldsOnlyWhatEachRuleNeeds) {
  Tape tape;
  GpuArray x = tape.watch(ones({length}));
  const GpuArray constant = ones({length}), index = arange(length);
  const MemoryMeter meter;
  for (int step = 0; step < 10; ++step) x = gather(-(x + x) * 0.5 - constant, index) * constant;
  EXPECT_LE(meter.live_bytes(), bytes) << "linear ops need no tracked value";
  for (int step = 0; step < 10; ++step) x = tanh(x + 1);
  EXPECT_LE(meter.live_bytes(), 11 * bytes) << "tanh needs one array";
}

DEVICE_TEST(TapeMemory, HoldsNothingOfOpsOnConstants) {
  const Tape tape;
  const MemoryMeter meter;
  GpuArray x = ones({length});
  for (int step = 0; step < 20; ++step) x = sin(x);
  EXPECT_LE(meter.live_bytes(), bytes);
}

DEVICE_TEST(TapeMemory, IsReleasedDuringTheWalk) {
  const GpuArray start = ones({length});
  const MemoryMeter meter;
  Index live_at_the_end = -1;
  Tape tape;
  const Backward measure = [&](const Arrays& /*inputs*/, const Arrays& /*outputs*/, const Arrays& cotangents) {
    live_at_the_end = meter.live_bytes();
    return cotangents;
  };
  GpuArray x = custom_op(
      "probe", {tape.watch(start)}, [](const Arrays& in) { return Arrays{in[0] + 1}; }, measure)[0];
  for (int step = 0; step < 30; ++step) x = sin(x);
  x = sum(x);
  EXPECT_GE(meter.live_bytes(), 30 * bytes);
  tape.gradients(x);
  EXPECT_GE(live_at_the_end, bytes);
  EXPECT_LE(live_at_the_end, 4 * bytes);
  EXPECT_LE(meter.peak_bytes(), 34 * bytes);
  EXPECT_LT(meter.live_bytes(), bytes);
}

DEVICE_TEST(TapeMemory, IsReleasedWithAnAbandonedOrPersistentTape) {
  const MemoryMeter meter;
  {
    Tape abandoned, persistent({.persistent = true});
    persistent.gradients(sum(exp(sin(persistent.watch(abandoned.watch(ones({length})))))));
  }
  EXPECT_EQ(meter.live_bytes(), 0);
}

CPU_TEST(TapeMemory, CountsTheNodesOfManySmallOps) {
  constexpr Index ops = 20'000, least_bytes_of_a_node = 100;
  const MemoryMeter meter;
  {
    Tape tape;
    GpuArray y = tape.watch(ones({1}));
    for (Index i = 0; i < ops; ++i) y = y + 1;
    EXPECT_GT(meter.live_bytes(), ops * least_bytes_of_a_node);
  }
  EXPECT_EQ(meter.live_bytes(), 0);
}

DEVICE_TEST(TapeMemory, ForwardModeKeepsNoStep) {
  const GpuArray x = ones({length});
  const MemoryMeter meter;
  jvp(
      [](GpuArray y) {
        for (int step = 0; step < 50; ++step) y = sin(y);
        return y;
      },
      x, x);
  EXPECT_LT(meter.peak_bytes(), 6 * bytes);
}

CPU_TEST(TapeMemory, ForwardModeKeepsNothingOnTheHostForAnOp) {
  constexpr Index steps = 10'000;
  Index growth = 0;
  const auto chain = [&](GpuArray y) {
    for (int step = 0; step < 10; ++step) y = -y;
    const Index before = heap_bytes();
    for (Index step = 0; step < steps; ++step) y = -y;
    growth = heap_bytes() - before;
    return y;
  };
  EXPECT_TRUE(holds(jvp(chain, ones({1}), ones({1})), {1}, {1}));
  EXPECT_LT(growth, steps);
}

Index calls_in(const Profile& profile) {
  Index calls = 0;
  for (const OpCalls& row : profile.rows()) calls += row.calls;
  return calls;
}

// Work of the full size for each slice would need a second array of that size.
DEVICE_TEST(TapeCost, OfManySlicesIsThatOfOneArray) {
  constexpr Index rows = 1000, width = 50;
  Tape tape;
  const GpuArray x = tape.watch(broadcast_to(ones({}), {rows, width}));
  Arrays pieces;
  for (Index row = 0; row < rows; row += 2) {
    pieces.push_back(select(x, 0, row));
    pieces.push_back(reshape(slice(x, 0, row + 1, row + 2), {width}));
  }
  const Arrays cotangents(rows, full({width}, 2));
  const MemoryMeter meter;
  const GpuArray gradient = tape.pullback(pieces, cotangents)[x];
  EXPECT_LT(meter.peak_bytes(), 4 * rows * width * 3 / 2);
  EXPECT_TRUE(allclose(gradient, full({}, 2)));
}

DEVICE_TEST(TapeCost, OfManySlicesStaysSmallWhenTheWalkIsRecorded) {
  constexpr Index rows = 32;
  Tape outer, inner;
  const GpuArray x = outer.watch(ones({rows, length / 4})), y = inner.watch(x);
  GpuArray total = zeros({length / 4});
  for (Index row = 0; row < rows; ++row) total = total + pow(select(y, 0, row), 3);
  const MemoryMeter meter;
  const Profile profile;
  const GpuArray slope = inner.gradients(sum(total))[y];
  EXPECT_TRUE(same(outer.gradients(sum(slope))[x], full(x.shape(), 6)));
  EXPECT_LT(meter.peak_bytes(), 12 * x.size() * 4);
  EXPECT_LT(calls_in(profile), 60 * rows);
}

GPU_TEST(TapeCost, OfAnUnrecordedElementwiseStepIsOneLaunch) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray cotangent = ones({8});
  for (const auto function : {exp, log, sqrt, sin, cos, tanh, sigmoid, relu, elu}) {
    Tape tape;
    const GpuArray y = function(tape.watch(ones({8})));
    const emulator::Counters cost = emulator::count([&] { tape.pullback({y}, {cotangent}); });
    EXPECT_EQ(cost.launches, 1);
    EXPECT_EQ(cost.synchronizations, 0);
  }
}

// On the GPU, views stand in for arithmetic: a million launches would prove nothing more.
DEVICE_TEST(LongChain, OfAMillionOpsOverflowsNoStack) {
  for (const bool backward : {false, true}) {
    Tape tape;
    const GpuArray start = tape.watch(array({1.0}, {1, 1}));
    GpuArray x = start;
    for (int step = 0; step < 1000000; ++step) x = on_gpu() ? transpose(x) : x + 1;
    EXPECT_EQ(x.item<double>(), on_gpu() ? 1 : 1000001);
    if (backward) {
      EXPECT_TRUE(holds(tape.gradients(x)[start], {1, 1}, {1}));
    }
  }
}

}  // namespace
}  // namespace weft::test
