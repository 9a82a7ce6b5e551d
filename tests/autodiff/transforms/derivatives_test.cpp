#include <cmath>

#include "support/test.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

// (a^2 b, 3 a + b^3, a b), whose derivatives are worked out by hand below at (2, 5).
GpuArray curve(const GpuArray& x) { return stack({x[0] * x[0] * x[1], 3 * x[0] + pow(x[1], 3), x[0] * x[1]}); }
GpuArray total(const GpuArray& x) { return sum(curve(x)); }
GpuArray two_and_five() { return array({2.0, 5.0}); }

DEVICE_TEST(Transforms, GiveTheDerivativesWorkedOutByHand) {
  const auto [value, gradient] = value_and_grad(total, two_and_five());
  EXPECT_TRUE(holds(value, {}, {161}, 1e-14));
  EXPECT_TRUE(holds(gradient, {2}, {28, 81}, 1e-14));
  EXPECT_TRUE(holds(jacobian(curve, two_and_five()), {3, 2}, {20, 4, 3, 75, 5, 2}, 1e-14));
  EXPECT_TRUE(holds(jvp(curve, two_and_five(), array({1.0, -1.0})), {3}, {16, -72, 3}, 1e-14));
  EXPECT_TRUE(holds(hessian(total, two_and_five()), {2, 2}, {10, 5, 5, 30}, 1e-14));
  EXPECT_TRUE(holds(hvp(total, two_and_five(), array({1.0, 2.0})), {2}, {20, 65}, 1e-14));
  EXPECT_EQ(recording_tapes(), 0);
}

DEVICE_TEST(Transforms, AreDifferentiableInTurn) {
  const UnaryFunction wavy = [](const GpuArray& x) { return sin(curve(x)); };
  const UnaryFunction scalar = [&](const GpuArray& x) { return sum(wavy(x)); };
  const Function all = [&](const Arrays& in) {
    return vcat({jvp(wavy, in[0], in[1]), hvp(scalar, in[0], in[1]), flatten(jacobian(wavy, in[0])),
                 flatten(hessian(scalar, in[0])), flatten(value_and_grad(scalar, in[0]).value)});
  };
  EXPECT_TRUE(passed(gradcheck(all, {array({0.3, -0.6}), array({0.7, 0.2})})));
}

DEVICE_TEST(Transforms, TakeConstantAndEmptyFunctions) {
  const UnaryFunction constant = [](const GpuArray& /*x*/) { return ones({3}, DType::float64); };
  EXPECT_TRUE(holds(jvp(constant, two_and_five(), two_and_five()), {3}, {0, 0, 0}));
  EXPECT_TRUE(holds(jacobian(constant, two_and_five()), {3, 2}, Values(6)));
  EXPECT_TRUE(holds(hvp([](const GpuArray& x) { return sum(x); }, two_and_five(), two_and_five()), {2}, {0, 0}));
  EXPECT_TRUE(holds(jacobian(weft::exp, ones({0, 2})), {0, 2, 0, 2}, {}));
  EXPECT_TRUE(holds(jacobian(weft::exp, zeros({})), {}, {1}));
}

DEVICE_TEST(Transforms, ReachParametersThroughAnOuterTape) {
  const Parameter w(array({3.0}));
  Tape tape;
  const GpuArray slope = jvp([&](const GpuArray& x) { return w * w * x; }, array({1.0}), array({2.0}));
  EXPECT_TRUE(holds(tape.gradients(slope)[w], {1}, {12}));
}

DEVICE_TEST(Transforms, RefuseBadArguments) {
  EXPECT_ERROR(ShapeError, jvp(curve, two_and_five(), ones({3})), "jvp", "(3)", "(2)");
  EXPECT_ERROR(ShapeError, hvp(curve, two_and_five(), two_and_five()), "hvp", "(3)");
  EXPECT_ERROR(ShapeError, hessian(curve, two_and_five()), "hessian", "(3)");
  EXPECT_ERROR(DTypeError, jacobian(curve, arange(2)), "jacobian", "int64");
  EXPECT_ERROR(DTypeError, jacobian([](const GpuArray& x) { return x > 0; }, two_and_five()), "jacobian", "bool");
  EXPECT_ERROR(ValueError, value_and_grad(nullptr, two_and_five()), "value_and_grad", "empty");
  EXPECT_EQ(recording_tapes(), 0);
}

Arrays squares(const Arrays& in) { return {in[0] * in[0]}; }

Arrays rule_on_values(const Arrays& in, const Arrays& /*out*/, const Arrays& back) {
  std::vector<double> slopes = in[0].to_vector<double>();
  for (double& slope : slopes) slope *= 2;
  return {array(slopes, in[0].device()) * back[0]};
}

DEVICE_TEST(HostOp, RunsOnTheCpuAndReturnsToTheDevice) {
  const MultiFunction forward = [](const Arrays& in) {
    EXPECT_EQ(in[0].device(), Device::cpu());
    return squares(in);
  };
  const UnaryFunction function = [&](const GpuArray& x) {
    return sum(host_op("mine", {x}, forward, rule_on_values)[0]);
  };
  const Profile profile;
  const auto [value, gradient] = value_and_grad(function, two_and_five());
  EXPECT_TRUE(holds(value, {}, {29}));
  EXPECT_TRUE(holds(gradient, {2}, {4, 10}));
  EXPECT_EQ(value.device(), default_device());
  EXPECT_EQ(gradient.device(), default_device());
  EXPECT_EQ(profile.calls("mine", Route::host), 1);
  EXPECT_EQ(profile.calls("mine backward", Route::host), 1);
  EXPECT_ERROR(TapeError, hessian(function, two_and_five()), "mine", "cannot be differentiated");
}

DEVICE_TEST(HostOp, ACustomRuleThatTakesValuesOutHasOneOrder) {
  const UnaryFunction function = [](const GpuArray& x) {
    return sum(custom_op("mine", {x}, squares, rule_on_values)[0]);
  };
  EXPECT_ERROR(TapeError, hvp(function, two_and_five(), two_and_five()), "mine", "cannot be differentiated");
  Tape outer;  // recording the rule is no error until something differentiates it
  const GpuArray x = outer.watch(two_and_five());
  EXPECT_TRUE(holds(grad(function, x), {2}, {4, 10}));
  EXPECT_TRUE(holds(outer.gradients(sum(x))[x], {2}, {1, 1}));
}

CPU_TEST(HostOp, KeepsNothingThatItsForwardHasRead) {
  const GpuArray start = ones({1024});
  const MultiFunction many_steps = [](Arrays state) {
    for (int step = 0; step < 50; ++step) state[0] = array(state[0].to_vector<float>());
    return state;
  };
  reset_peak_memory(Device::cpu());
  host_op("mine", {start}, many_steps, rule_on_values);
  EXPECT_LE(memory_stats(Device::cpu()).peak_bytes - memory_stats(Device::cpu()).live_bytes, 3 * 4096);
}

DEVICE_TEST(HostOp, AForwardMayNotTakeValuesOutOfATrackedArray) {
  Tape tape;
  const GpuArray hidden = tape.watch(array({2.0}));
  const MultiFunction forward = [&](const Arrays& in) { return Arrays{in[0] * hidden.item<double>()}; };
  EXPECT_ERROR(TapeError, custom_op("mine", {two_and_five()}, forward, rule_on_values), "mine", "pass it as an input");
  EXPECT_ERROR(TapeError, host_op("mine", {two_and_five()}, forward, rule_on_values), "mine", "pass it as an input");
}

DEVICE_TEST(Jacobian, CallsItsFunctionOnceAndTakesTheShorterWay) {
  for (const bool is_tall : {true, false}) {
    const GpuArray w = randn(is_tall ? Shape{300, 2} : Shape{2, 300}, DType::float64);
    GpuArray mask;
    int calls = 0;
    const Profile profile;
    const auto dropped = [&](const GpuArray& x) {
      const GpuArray y = matmul(w, x), kept = dropout(y, 0.5);
      mask = stop_gradient(kept / y);
      return ++calls, kept;
    };
    const GpuArray found = jacobian(dropped, randn({w.size(1)}, DType::float64));
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(profile.calls("matmul jvp", Route::kernel) > 0, is_tall) << profile;
    EXPECT_EQ(profile.calls("matmul backward", Route::kernel) > 0, !is_tall) << profile;
    EXPECT_EQ(profile.calls(is_tall ? "dropout jvp" : "dropout backward", Route::kernel), 1) << profile;
    EXPECT_TRUE(near(found, unsqueeze(mask, 1) * w, 1e-13));
  }
}

CPU_TEST(Jacobian, TakesItsRowsInChunksOfBoundedMemory) {
  constexpr Index width = 64, inner = 1 << 18;
  const auto spread = [](const GpuArray& x) { return sum(sin(broadcast_to(x, {inner / width, width}) * 1), 0); };
  const MemoryMeter meter;
  EXPECT_TRUE(near(jacobian(spread, zeros({width})), eye(width) * (inner / width), 0));
  EXPECT_LT(meter.peak_bytes(), 4 * width * inner / 4);
}

DEVICE_TEST(Jacobian, IsThatOfReverseModeWhereColumnsWouldDiffer) {
  const auto rooted = [](const GpuArray& x) { return tile(sqrt(relu(x)), {2}); };
  EXPECT_TRUE(holds(jacobian(rooted, array({-1.0, 4.0})), {4, 2}, {0, 0, 0, 0.25, 0, 0, 0, 0.25}));
  const Backward clipping = [](const Arrays&, const Arrays&, const Arrays& g) {
    return Arrays{clamp(g[0], -0.5, 0.5)};
  };
  const auto clipped = [&](const GpuArray& x) {
    return tile(custom_op("clip", {x}, std::identity(), clipping)[0], {2});
  };
  EXPECT_TRUE(holds(jacobian(clipped, array({1.0})), {2, 1}, {0.5, 0.5}));
}

CPU_TEST(Jacobian, CountsTheEdgesOfAFusedOpInItsChunks) {
  constexpr Index nodes = 50, edges = 20'000;
  const Graph graph(nodes, randint(0, nodes, {edges}), randint(0, nodes, {edges}));
  const nn::GATv2Conv layer(4, 4);
  const MemoryMeter meter;
  jacobian([&](const GpuArray& x) { return layer(graph, x); }, randn({nodes, 4}));
  EXPECT_LT(meter.peak_bytes(), 32 << 20);
}

DEVICE_TEST(Jvp, RefusesARuleOnlyWhereTheResultDependsOnIt) {
  const auto on_host = [](const GpuArray& x) {
    return host_op("same", {x}, std::identity(), [](const Arrays&, const Arrays&, const Arrays& g) { return g; })[0];
  };
  const GpuArray x = array({3.0});
  EXPECT_TRUE(holds(jvp([&](const GpuArray& at) { return at * stop_gradient(on_host(at)); }, x, x), {1}, {9}));
  EXPECT_ERROR(TapeError, jvp([&](const GpuArray& at) { return at * on_host(at); }, x, x), "same");
}

}  // namespace
}  // namespace weft::test
