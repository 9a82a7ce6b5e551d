#include <memory>
#include <thread>

#include "support/test.hpp"
#include "support/transforms.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Tape, AddsUpEveryPathToAnInput) {
  Tape tape;
  const GpuArray x = tape.watch(array({1.0, 2.0})), y = tape.watch(array({3.0, 5.0}));
  const GpuArray product = x * y;
  const Gradients gradients = tape.gradients(sum(product * x + product + x));
  EXPECT_TRUE(holds(gradients[x], {2}, {10, 26}));
  EXPECT_TRUE(holds(gradients[y], {2}, {2, 6}));
}

DEVICE_TEST(Tape, DoesNotSumIntoAGradientThatTwoInputsShare) {
  Tape tape;
  const GpuArray x = tape.watch(array({1.0, 2.0})), y = tape.watch(array({3.0, 5.0}));
  const GpuArray tripled = x * 3;
  const GpuArray cotangent = array({1.0, 10.0});
  const Gradients gradients = tape.pullback({(x + y) + tripled}, {cotangent});
  EXPECT_TRUE(holds(gradients[x], {2}, {4, 40}));
  EXPECT_TRUE(holds(gradients[y], {2}, {1, 10}));
  EXPECT_TRUE(holds(cotangent, {2}, {1, 10}));
}

DEVICE_TEST(Tape, GivesZerosWhereTheResultDoesNotDepend) {
  Tape tape;
  const GpuArray x = tape.watch(array({1.0, 2.0})), unused = tape.watch(ones({2, 3}));
  const Gradients gradients = tape.gradients(sum(stop_gradient(x)) * tape.watch(ones({})));
  EXPECT_TRUE(same(gradients[x], array({0.0, 0.0})));
  EXPECT_TRUE(same(gradients[unused], zeros({2, 3})));
}

DEVICE_TEST(Tape, DifferentiatesTheWatchedArrayItself) {
  Tape tape;
  const GpuArray x = tape.watch(full({1, 1}, 5));
  EXPECT_TRUE(holds(tape.gradients(x)[x], {1, 1}, {1}));
}

DEVICE_TEST(Tape, WatchesAFreshIdentity) {
  const GpuArray plain = array({3.0});
  Tape tape;
  const GpuArray first = tape.watch(plain), second = tape.watch(plain);
  const Gradients gradients = tape.gradients(first * 2 + second * 5 + plain * 100);
  EXPECT_TRUE(holds(gradients[first], {1}, {2}));
  EXPECT_TRUE(holds(gradients[GpuArray(second)], {1}, {5}));
  EXPECT_ERROR(TapeError, gradients[plain], "watch");
}

DEVICE_TEST(Tape, PassesGradientsThroughAWatchedIntermediate) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0})), square = tape.watch(x * x);
  const Gradients gradients = tape.gradients(square * square + x);
  EXPECT_TRUE(holds(gradients[square], {1}, {18}));
  EXPECT_TRUE(holds(gradients[x], {1}, {109}));
}

DEVICE_TEST(Tape, HasNoGradientForAnArrayThatItDidNotWatch) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  const GpuArray between = x * 2;
  const Gradients gradients = tape.gradients(between * between);
  EXPECT_ERROR(TapeError, gradients[between], "watch");
  EXPECT_ERROR(TapeError, gradients[reshape(x, {})], "watch");
  EXPECT_ERROR(TapeError, gradients[GpuArray()], "watch");
}

DEVICE_TEST(Tape, RefusesWhatItCannotDifferentiateAndCarriesOn) {
  Tape tape;
  EXPECT_ERROR(DTypeError, tape.watch(arange(3)), "watch", "int64");
  const GpuArray x = tape.watch(ones({2, 3}));
  EXPECT_ERROR(ShapeError, tape.gradients(x), "(2, 3)");
  EXPECT_ERROR(ShapeError, tape.gradients(slice(x, 0, 0, 0)), "(0, 3)");
  EXPECT_ERROR(DTypeError, tape.gradients(sum(x > 0)), "int64");
  EXPECT_ERROR(ShapeError, tape.pullback({x}, {ones({3})}), "(2, 3)", "(3)");
  EXPECT_ERROR(ValueError, tape.pullback({x, x}, {x}), "2", "1");
  EXPECT_ERROR(TapeError, tape.gradients(sum(x), {ones({1})}), "watch");
  EXPECT_ERROR(ShapeError, x + ones({4}), "add");
  EXPECT_TRUE(same(tape.gradients(sum(x * 2))[x], full({2, 3}, 2)));
}

DEVICE_TEST(Tape, EndsWhenItIsFirstDifferentiated) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  const GpuArray y = x * x;
  EXPECT_EQ(recording_tapes(), 1);
  tape.gradients(y);
  EXPECT_EQ(recording_tapes(), 0);
  EXPECT_ERROR(TapeError, tape.gradients(y), "persistent");
  EXPECT_ERROR(TapeError, tape.watch(x), "watch");
}

DEVICE_TEST(Tape, ThatIsPersistentAnswersAgain) {
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({3.0}));
  const GpuArray square = x * x, cube = square * x;
  const Gradients first = tape.gradients(cube);
  EXPECT_EQ(recording_tapes(), 0);
  EXPECT_TRUE(holds(tape.gradients(square)[x], {1}, {6}));
  EXPECT_TRUE(holds(tape.gradients(cube)[x], {1}, {27}));
  EXPECT_TRUE(holds(first[x], {1}, {27}));
}

DEVICE_TEST(Tape, PullsBackSeveralOutputs) {
  Tape tape;
  const GpuArray x = tape.watch(array({1.0, 2.0}));
  const GpuArray y = x * x;
  const Gradients gradients = tape.pullback(
      {y, sum(y), y, x, array({7.0})},
      {array({1.0, 0.0}), full({}, 10, DType::float64), array({0.0, 100.0}), array({0.5, 0.5}), array({9.0})});
  EXPECT_TRUE(holds(gradients[x], {2}, {22.5, 440.5}));
}

DEVICE_TEST(Tape, TreatsValuesOfAFinishedTapeAsConstants) {
  const Parameter w(array({3.0}));
  const GpuArray old = [&] {
    const Tape abandoned;
    return w * w;
  }();
  Tape tape;
  EXPECT_TRUE(holds(tape.gradients(old * w)[w], {1}, {9}));
}

DEVICE_TEST(Tape, LeavesGradientsThatOutliveIt) {
  auto tape = std::make_unique<Tape>();
  const GpuArray x = tape->watch(array({3.0}));
  const Gradients gradients = tape->gradients(x * x);
  tape.reset();
  EXPECT_TRUE(holds(gradients[x] + 1, {1}, {7}));
  EXPECT_TRUE(holds(gradients[x], {1}, {6}));
}

DEVICE_TEST(Tape, IsNotDisturbedByReadingAValue) {
  const auto reading = [](const GpuArray& x) {
    const GpuArray square = x * x;
    EXPECT_EQ(square.item<double>(), 9);
    EXPECT_FALSE(testing::PrintToString(square).empty());
    EXPECT_TRUE(allclose(square, square));
    return square * x;
  };
  EXPECT_TRUE(holds(grad(reading, array({3.0})), {1}, {27}));
}

DEVICE_TEST(Tape, ComputesOnlyTheGradientsThatAreAskedFor) {
  const Parameter w(ones({3, 3}));
  Tape tape;
  const GpuArray x = tape.watch(ones({2, 3}));
  const GpuArray loss = sum(matmul(x, matmul(w, w)));
  Tape of_backward_pass;
  const Gradients gradients = tape.pullback({loss}, {of_backward_pass.watch(ones({}))}, {x});
  EXPECT_EQ(count_nodes(of_backward_pass, "matmul"), 1);
  EXPECT_TRUE(same(gradients[x], full({2, 3}, 9)));
  EXPECT_ERROR(TapeError, gradients[w]);
}

DEVICE_TEST(Tape, ComputesNoGradientOfAConstantOrOfADeadEnd) {
  Tape tape;
  const GpuArray x = tape.watch(ones({3, 3}));
  const GpuArray dead_end = matmul(x, x), loss = sum(matmul(x, ones({3, 3})));
  Tape of_backward_pass;
  tape.pullback({loss}, {of_backward_pass.watch(ones({}))});
  EXPECT_EQ(count_nodes(of_backward_pass, "matmul"), 1);
}

GPU_TEST(Tape, BringsAGradientBackToItsInputsDevice) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}, Device::cpu()));
  const GpuArray y = x.to(Device::gpu()) * array({5.0});
  const GpuArray gradient = tape.gradients(y)[x];
  EXPECT_EQ(gradient.device(), Device::cpu());
  EXPECT_TRUE(holds(gradient, {1}, {5}));
}

DEVICE_TEST(NoTape, HidesItsOpsOnlyFromTapesAlreadyRecording) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  GpuArray unseen;
  {
    const NoTape scope;
    EXPECT_EQ(recording_tapes(), 0);
    { const NoTape nested; }
    unseen = grad([](const GpuArray& y) { return y * y; }, x) * x;
  }
  EXPECT_EQ(recording_tapes(), 1);
  EXPECT_TRUE(holds(tape.gradients(unseen * x)[x], {1}, {18}));
}

DEVICE_TEST(NoTape, HidesEvenAnOpThatChangesNothing) {
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({3.0}));
  const nn::Linear layer(1, 1);
  const nn::Substitute substitute(layer, {{"bias", x}});
  const Fields hidden = [&] {
    const NoTape scope;
    return Fields{{"multiply", x * 1},
                  {"reshape", reshape(x, {1})},
                  {"transpose", transpose(x)},
                  {"broadcast_to", broadcast_to(x, {1})},
                  {"slice", slice(x, 0, 0, 1)},
                  {"a substitute", layer.parameter("bias")},
                  {"split", split(x, {1})[0]},
                  {"sum", sum(x, Axes{})},
                  {"dropout", dropout(x, 0)},
                  {"evaluated dropout", dropout(x, 0.5, false)},
                  {"to(dtype)", x.to(x.dtype())},
                  {"to(device)", x.to(x.device())}};
  }();
  for (const auto& of_op : hidden)
    EXPECT_ERROR(TapeError, tape.gradients(of_op.second), "does not track") << of_op.first;
}

DEVICE_TEST(StopAllTapes, EndsAndFreesAbandonedTapes) {
  Tape first, second({.persistent = true});
  const GpuArray x = first.watch(second.watch(ones({1000})));
  const MemoryMeter meter;
  const GpuArray y = sum(sin(sin(x)));
  stop_all_tapes();
  EXPECT_EQ(recording_tapes(), 0);
  EXPECT_LT(meter.live_bytes(), 4000);
  EXPECT_ERROR(TapeError, first.gradients(y));
  EXPECT_ERROR(TapeError, second.gradients(y));
}

DEVICE_TEST(Tape, RecordsItsOwnThreadAlone) {
  const Parameter w(array({2.0}));
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  GpuArray elsewhere;
  std::thread([&] {
    EXPECT_EQ(recording_tapes(), 0);
    elsewhere = stop_gradient(x * w);
    stop_all_tapes();
  }).join();
  EXPECT_TRUE(holds(tape.gradients(elsewhere * x)[x], {1}, {6}));
}

DEVICE_TEST(Tape, OnEachThreadSharesParametersAndIndices) {
  const Parameter w(array({1.0, 2.0}));
  const GpuArray index = array({1, 1, 0}) * 1;
  std::vector<std::thread> threads;
  for (const double scale : {1.0, 2.0, 3.0}) {
    threads.emplace_back([&, scale] {
      for (int step = 0; step < 100; ++step) {
        Tape tape;
        EXPECT_TRUE(holds(tape.gradients(sum(gather(w * w, index)) * scale)[w], {2}, {2 * scale, 8 * scale}));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

DEVICE_TEST(NoTapeScopes, EndInAnyOrder) {
  const Parameter w(array({3.0}));
  Gradients gradients;
  EXPECT_ERROR(TapeError, gradients[w], "never assigned");
  {
    Tape tape;
    std::optional<NoTape> first(std::in_place), second(std::in_place);
    first.reset();
    EXPECT_EQ(recording_tapes(), 0);
    second.reset();
    gradients = tape.gradients(w * w);
  }
  EXPECT_TRUE(holds(gradients[w], {1}, {6}));
}

}  // namespace
}  // namespace weft::test
