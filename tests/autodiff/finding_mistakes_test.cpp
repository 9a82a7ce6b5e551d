// CheckFinite, the tape as Graphviz text, and gradcheck's further forms.
#include <gtest/gtest-spi.h>

#include "support/test.hpp"
#include "weft/gtest.hpp"
#include "weft/nn/gradcheck.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(CheckFinite, NamesTheFirstOpAndTheElement) {
  const GpuArray x = array({1.0F, 4.0F, -1.0F, 0.0F}, {2, 2}), huge = full({2, 2}, 3e38);
  {
    const CheckFinite scope;
    EXPECT_ERROR(ValueError, exp(sqrt(x * 2)), "sqrt: produced NaN at element [1, 0]", "(2, 2)");
    EXPECT_ERROR(ValueError, log(abs(x)), "log: produced -infinity at element [1, 1]");
    EXPECT_ERROR(ValueError, matmul(huge, huge), "matmul: produced infinity at element [0, 0]");
    EXPECT_ERROR(ValueError, cumsum(huge, 0), "cumsum: produced infinity");
    EXPECT_ERROR(ValueError, var(huge * array({1.0F, -1.0F})), "var: produced infinity");
    EXPECT_ERROR(ValueError, scatter(huge, array({0, 0}), 1), "scatter: produced infinity");
    EXPECT_ERROR(ValueError, array({1e300}).to(DType::float32), "to(dtype): produced infinity");
  }
  EXPECT_TRUE(holds(sqrt(x), {2, 2}, {1, 2, not_a_number, 0}));
}

DEVICE_TEST(CheckFinite, NamesABackwardPass) {
  const CheckFinite scope;
  EXPECT_ERROR(ValueError, grad([](const GpuArray& x) { return sum(sin(sqrt(x))); }, array({1.0, 0.0})),
               "sqrt backward: produced infinity at element [1]");
}

DEVICE_TEST(CheckFinite, CanAllowInfinity) {
  const CheckFinite scope({.allow_infinity = true});
  const GpuArray masked = where(array({true, false}), ones({2}), -inf);
  EXPECT_TRUE(holds(softmax(masked), {2}, {1, 0}));
  EXPECT_TRUE(allclose(masked, masked));
  EXPECT_ERROR(ValueError, masked * 0, "multiply: produced NaN");
}

DEVICE_TEST(CheckFinite, RaisesNoFalseAlarmInTraining) {
  const Graph graph(3, array({0, 1}), array({1, 0}));
  const nn::GATConv layer(2, 2, {.dropout = 0.5, .add_self_loops = false});
  nn::Adam adam(layer.parameters());
  const CheckFinite scope;
  const auto step = [&](const GpuArray& x) {
    Tape tape;
    adam.step(tape.gradients(nn::cross_entropy(layer(graph, x), array({0, 1, 1})) + norm(x * 0)));
  };
  EXPECT_NO_THROW(step(randn({3, 2})));
  const Composed composed;
  EXPECT_NO_THROW(step(randn({3, 2})));
}

CPU_TEST(Graphviz, ShowsSourcesOpsAndShapes) {
  const Parameter w(ones({3}));
  Tape tape;
  const GpuArray x = tape.watch(ones({2, 3}));
  const Arrays halves = split(weft::tanh(x * w), {1, 1});
  const Backward rule = [](const Arrays& /*in*/, const Arrays& /*out*/, const Arrays& back) { return back; };
  const GpuArray y = custom_op(
      "say \"hi\"", {halves[1]}, [](const Arrays& in) { return in; }, rule)[0];
  EXPECT_EQ(tape.to_graphviz(), R"dot(digraph tape {
  source0 [shape=box, label="watched\n(2, 3)"];
  source1 [shape=box, label="parameter\n(3)"];
  op0 [label="multiply\n(2, 3)"];
  source0 -> op0;
  source1 -> op0;
  op1 [label="tanh\n(2, 3)"];
  op0 -> op1;
  op2 [label="split\n2 outputs"];
  op1 -> op2;
  op3 [label="say \"hi\"\n(1, 3)"];
  op2 -> op3;
}
)dot");
  tape.gradients(sum(y));
  EXPECT_ERROR(TapeError, tape.to_graphviz(), "to_graphviz", "persistent");
}

// The sine, with a gradient that is 1% too large at one element.
Function wrong_at(Index position) {
  return [position](const Arrays& in) {
    const GpuArray is_wrong = reshape(arange(in[0].size()) == position, in[0].shape());
    return sin(in[0]) + is_wrong * 0.01 * (sin(in[0]) - stop_gradient(sin(in[0])));
  };
}

DEVICE_TEST(FastGradcheck, TakesAFewEvaluations) {
  int evaluations = 0;
  const Function function = [&](const Arrays& in) {
    ++evaluations;
    return weft::tanh(matmul(in[0], in[1]));
  };
  const Arrays at{randn({60, 20}, DType::float64), randn({20, 30}, DType::float64) / 4};
  EXPECT_TRUE(passed(gradcheck(function, at, {.order = 2, .fast = true})));
  EXPECT_LE(evaluations, 12);
}

DEVICE_TEST(FastGradcheck, FindsOneWrongElementAmongThousands) {
  const GradcheckReport report = gradcheck(wrong_at(1234), {zeros({50, 100}, DType::float64)}, {.fast = true});
  EXPECT_FALSE(report.passed);
  EXPECT_TRUE(mentions(report.message, {"input 0", "[12, 34]", "1.01 by the tape"}));
}

struct Faulty : nn::Module {
  Parameter good = add_parameter("good", ones({2})), bad = add_parameter("bad", ones({2}));
  GpuArray operator()() const { return good * wrong_at(1)({bad}); }
};

DEVICE_TEST(ModuleGradcheck, NamesTheParameter) {
  Faulty module;
  const Function function = [&](const Arrays& /*none*/) { return module(); };
  EXPECT_TRUE(mentions(gradcheck(module, function, {}).message, {"parameter 'good'", "float32"}));
  module.to(DType::float64);
  const GradcheckReport report = gradcheck(module, function, {});
  EXPECT_FALSE(report.passed);
  EXPECT_TRUE(mentions(report.message, {"parameter 'bad'", "element [1]"}));
  EXPECT_TRUE(holds(module.bad, {2}, {1, 1}));
}

CPU_TEST(GradcheckAssertion, FailsWithTheReport) {
  EXPECT_GRADCHECK(wrong_at(-1), {zeros({2}, DType::float64)}, {.order = 2});
  EXPECT_NONFATAL_FAILURE(EXPECT_GRADCHECK(wrong_at(0), {zeros({2}, DType::float64)}), "1.01 by the tape");
}

}  // namespace
}  // namespace weft::test
