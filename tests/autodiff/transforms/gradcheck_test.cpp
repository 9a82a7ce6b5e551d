#include "support/test.hpp"

namespace weft::test {
namespace {

using Rule = GpuArray (*)(const GpuArray& x);

// A constant and x^2, whose derivative is said to be rule(x).
Function square_with(Rule rule) {
  return [rule](const Arrays& at) {
    const Backward backward = [rule](const Arrays& in, const Arrays& /*outputs*/, const Arrays& cotangents) {
      return Arrays{cotangents[0] * rule(in[0])};
    };
    return at[0] + custom_op(
                       "square", {at[1]}, [](const Arrays& in) { return Arrays{in[0] * in[0]}; }, backward)[0];
  };
}

Arrays point() { return {array({0.5}), array({1.0, 2.0, 3.5, 4.0})}; }

DEVICE_TEST(Gradcheck, PassesARightRuleAtEveryOrder) {
  const GradcheckReport report = gradcheck(square_with([](const GpuArray& x) { return 2 * x; }), point(), {.order = 3});
  EXPECT_TRUE(passed(report));
  EXPECT_LT(report.max_error, 1e-7);
  EXPECT_EQ(report.message, "");
}

DEVICE_TEST(Gradcheck, NamesTheInputTheElementAndBothValues) {
  const Rule wrong_once = [](const GpuArray& x) { return where(x == 3.5, 9.25, 2 * x); };
  const GradcheckReport report = gradcheck(square_with(wrong_once), point());
  EXPECT_FALSE(report.passed);
  EXPECT_NEAR(report.max_error, 2.25, 1e-6);
  EXPECT_TRUE(mentions(report.message, {"order 1", "input 1, element [2]", "9.25", " 7"}));
}

DEVICE_TEST(Gradcheck, CatchesARuleThatIsWrongOnlyAtSecondOrder) {
  const Function function = square_with([](const GpuArray& x) { return x + stop_gradient(x); });
  EXPECT_TRUE(passed(gradcheck(function, point())));
  const GradcheckReport report = gradcheck(function, point(), {.order = 2});
  EXPECT_FALSE(report.passed);
  EXPECT_TRUE(mentions(report.message, {"order 2", "input 1"}));
}

DEVICE_TEST(Gradcheck, CatchesErrorsThatCancelInASum) {
  const auto swapped = [](const Arrays& at) {
    const Backward reversed = [](const Arrays& /*in*/, const Arrays& /*out*/, const Arrays& cotangents) {
      return Arrays{slice(cotangents[0], 0, -1, -3, -1)};
    };
    return custom_op(
        "copy", at, [](const Arrays& in) { return Arrays{in[0] * 1}; }, reversed)[0];
  };
  EXPECT_FALSE(gradcheck(swapped, {array({1.0, 1.0})}).passed);
}

DEVICE_TEST(Gradcheck, CatchesAMissingGradientAndNan) {
  EXPECT_FALSE(gradcheck([](const Arrays& in) { return stop_gradient(in[0]); }, {array({1.0})}).passed);
  EXPECT_FALSE(gradcheck(square_with([](const GpuArray& x) { return x * not_a_number; }), point()).passed);
  EXPECT_FALSE(gradcheck([](const Arrays& in) { return log(in[0]); }, {array({-1.0})}).passed);
}

DEVICE_TEST(Gradcheck, KeepsToItsTolerances) {
  const Function slightly_off = square_with([](const GpuArray& x) { return 2.002 * x; });
  EXPECT_FALSE(gradcheck(slightly_off, point()).passed);
  EXPECT_TRUE(passed(gradcheck(slightly_off, point(), {.rtol = 2e-3})));
  EXPECT_TRUE(passed(gradcheck(slightly_off, point(), {.rtol = 0, .atol = 0.009})));
  EXPECT_FALSE(gradcheck(slightly_off, point(), {.rtol = 0, .atol = 0.007}).passed);
  EXPECT_NEAR(gradcheck([](const Arrays& in) { return pow(in[0], 3); }, {array({1.0})}, {.step = 0.5}).max_error, 0.25,
              1e-12);
}

DEVICE_TEST(Gradcheck, ReportsFloat32AsAMistake) {
  const GradcheckReport input = gradcheck([](const Arrays& in) { return in[0] * in[1]; }, {array({1.0}), ones({1})});
  EXPECT_FALSE(input.passed);
  EXPECT_TRUE(mentions(input.message, {"input 1", "float32", "float64"}));
  const GradcheckReport output = gradcheck([](const Arrays& in) { return in[0].to(DType::float32); }, {array({1.0})});
  EXPECT_FALSE(output.passed);
  EXPECT_TRUE(mentions(output.message, {"output", "float32"}));
}

DEVICE_TEST(Gradcheck, PassesIntegerInputsAsTheyAre) {
  const auto picked = [](const Arrays& in) { return sin(gather(in[1], in[0])); };
  EXPECT_TRUE(passed(gradcheck(picked, {array({1, 1, 0}), array({0.5, 2.0})}, {.order = 2})));
}

DEVICE_TEST(Gradcheck, TellsApartOneArrayGivenTwice) {
  const GpuArray x = array({0.5, 2.0});
  EXPECT_TRUE(passed(gradcheck([&](const Arrays& in) { return in[0] * exp(in[1]) * x; }, {x, x}, {.order = 2})));
}

DEVICE_TEST(Gradcheck, DrawsTheSameRandomNumbersInEveryEvaluation) {
  const auto noisy = [](const Arrays& in) { return sin(dropout(in[0], 0.5) + rand({6}, DType::float64)); };
  EXPECT_TRUE(passed(gradcheck(noisy, {randn({6}, DType::float64)}, {.order = 2})));
}

DEVICE_TEST(Gradcheck, RefusesBadOptions) {
  const Function square = square_with([](const GpuArray& x) { return 2 * x; });
  EXPECT_ERROR(ValueError, gradcheck(square, point(), {.order = 0}), "gradcheck", "order", "0");
  EXPECT_ERROR(ValueError, gradcheck(square, point(), {.step = 0}), "gradcheck", "step");
}

}  // namespace
}  // namespace weft::test
