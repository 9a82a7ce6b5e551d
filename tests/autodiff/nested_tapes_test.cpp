#include <algorithm>
#include <cmath>
#include <optional>

#include "support/test.hpp"
#include "support/transforms.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

// line(x) = w x, with w = 2 and x = 3.
struct Line {
  Line() {
    layer.to(DType::float64);
    layer.load_state({{"weight", full({1, 1}, 2, DType::float64)}});
  }

  nn::Linear layer{1, 1, {.bias = false}};
  Parameter w = layer.parameter("weight");
  GpuArray x = full({1, 1}, 3, DType::float64);
};

DEVICE_TEST(NestedTapes, KeepToTheirOwnVariables) {
  const auto confusing = [](const GpuArray& x) {
    return sum(x * grad([&](const GpuArray& y) { return sum(x + y); }, x));
  };
  EXPECT_TRUE(holds(grad(confusing, array({3.0})), {1}, {1}));
  const auto entangled = [](const GpuArray& x) { return x * grad([&](const GpuArray& y) { return x * y * y; }, x); };
  EXPECT_TRUE(holds(grad(entangled, array({3.0})), {1}, {54}));
}

DEVICE_TEST(NestedTapes, ReachAnyOrder) {
  UnaryFunction derivative = [](const GpuArray& x) { return sin(2 * x); };
  for (int order = 1; order <= 5; ++order) {
    derivative = [below = derivative](const GpuArray& x) { return grad(below, x); };
    const double expected = std::ldexp(std::sin(0.6 + order * std::acos(0.0)), order);
    EXPECT_TRUE(holds(derivative(array({0.3})), {1}, {expected}, 1e-13)) << "order " << order;
  }
}

DEVICE_TEST(NestedTapes, PenaliseAGradient) {
  const Line line;
  Tape tape;
  const GpuArray slope = grad([&](const GpuArray& in) { return sum(line.layer(in)); }, line.x);
  EXPECT_TRUE(holds(tape.gradients(sum(slope * slope))[line.w], {1, 1}, {4}));
}

DEVICE_TEST(NestedTapes, DifferentiateThroughAnUpdate) {
  const Line line;
  const auto loss = [&] { return sum(line.layer(line.x) * line.layer(line.x)); };  // 9 w^2
  Tape outer;
  Tape inner;
  const GpuArray adapted = line.w - 0.01 * inner.gradients(loss())[line.w];  // 0.82 w
  const GpuArray after = [&] {
    const nn::Substitute scope(line.layer, {{"weight", adapted}});
    return loss();
  }();
  EXPECT_TRUE(holds(outer.gradients(after)[line.w], {1, 1}, {36 * 0.82 * 0.82}, 1e-13));
}

DEVICE_TEST(NestedTapes, TakeTwoLossesFromOnePersistentTape) {
  const Line line;
  Tape tape({.persistent = true});
  const GpuArray y = line.layer(line.x);
  const GpuArray unseen = [&] {
    const NoTape scope;
    return line.layer(line.x);
  }();
  const GpuArray first = sum(y * unseen), second = sum(y * y);
  EXPECT_TRUE(holds(tape.gradients(first, {line.w})[line.w], {1, 1}, {18}));
  EXPECT_TRUE(holds(tape.gradients(second, line.layer.parameters())[line.w], {1, 1}, {36}));
}

DEVICE_TEST(NestedTapes, EndInAnyOrder) {
  std::array order{0, 1, 2};
  const Parameter w(array({3.0}));
  do {
    std::array<std::optional<Tape>, 3> tapes;
    for (auto& tape : tapes) tape.emplace();
    GpuArray power = w * w;
    tapes.at(order[0]).reset();
    power = power * w;
    EXPECT_EQ(recording_tapes(), 2);
    const GpuArray slope = tapes.at(order[1])->gradients(power)[w];
    EXPECT_TRUE(holds(slope, {1}, {27}));
    EXPECT_TRUE(holds(tapes.at(order[2])->gradients(slope)[w], {1}, {18}));
    EXPECT_EQ(recording_tapes(), 0);
  } while (std::next_permutation(order.begin(), order.end()));
}

DEVICE_TEST(NestedTapes, DifferentiateInACotangent) {
  Tape inner;
  const GpuArray x = inner.watch(array({0.5, 2.0}));
  const GpuArray y = softmax(exp(x));
  Tape outer;
  const GpuArray cotangent = outer.watch(array({0.0, 0.0}));
  const GpuArray pulled = inner.pullback({y}, {cotangent})[x];
  const double p = 1 / (1 + std::exp(std::exp(2.0) - std::exp(0.5))), slope = p * (1 - p) * std::exp(0.5);
  EXPECT_TRUE(holds(outer.gradients(select(pulled, 0, 0))[cotangent], {2}, {slope, -slope}, 1e-13));
}

DEVICE_TEST(Grad, WatchesOnlyItsArgument) {
  const Parameter w(ones({3, 3}));
  const Tape outer;
  grad([&](const GpuArray& x) { return sum(matmul(x, w) * w); }, ones({3, 3}));
  EXPECT_EQ(count_nodes(outer, "matmul"), 2);
}

DEVICE_TEST(Grad, RefusesBadArgumentsAndLeavesNoTape) {
  EXPECT_ERROR(ShapeError, grad(exp, ones({2})), "(2)");
  EXPECT_ERROR(DTypeError, grad(exp, arange(1)), "int64");
  EXPECT_ERROR(IndexError, grad([](const GpuArray& x) { return select(x, 0, 5); }, ones({2})), "select");
  EXPECT_EQ(recording_tapes(), 0);
}

}  // namespace
}  // namespace weft::test
