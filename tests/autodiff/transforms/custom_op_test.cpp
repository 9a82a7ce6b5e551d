#include "support/test.hpp"

namespace weft::test {
namespace {

Arrays doubled(const Arrays& in) { return {in[0] * 2}; }

// The gradient of a custom op whose rule returns `returned`.
GpuArray gradient_from(const Arrays& returned) {
  const Backward rule = [&](const Arrays& /*in*/, const Arrays& /*out*/, const Arrays& /*back*/) { return returned; };
  return grad([&](const GpuArray& x) { return sum(custom_op("twice", {x}, doubled, rule)[0]); }, ones({2}));
}

Arrays passed_on(const Arrays& /*inputs*/, const Arrays& /*outputs*/, const Arrays& cotangents) { return cotangents; }

DEVICE_TEST(CustomOp, TakesItsGradientFromItsRuleAlone) {
  EXPECT_TRUE(holds(gradient_from({array({5.0F, 7.0F})}), {2}, {5, 7}));
}

DEVICE_TEST(CustomOp, MayReturnItsInput) {
  const Backward reverse = [](const Arrays& /*in*/, const Arrays& /*out*/, const Arrays& back) {
    return Arrays{-back[0]};
  };
  const auto both = [&](const GpuArray& x) {
    return 3 * custom_op(
                   "reverse", {x}, [](const Arrays& in) { return in; }, reverse)[0] +
           x;
  };
  EXPECT_TRUE(holds(grad(both, array({1.0})), {1}, {-2}));
}

DEVICE_TEST(CustomOp, HasSeveralInputsAndOutputsOfAnyDtype) {
  const MultiFunction forward = [](const Arrays& in) { return Arrays{exp(in[0]), in[0] * in[1], in[1] + 1}; };
  const Backward backward = [](const Arrays& in, const Arrays& out, const Arrays& back) {
    return Arrays{back[0] * out[0] + back[1] * in[1], GpuArray()};
  };
  const Arrays at{array({0.5, -1.0}), array({2, 3})};
  for (const std::size_t used : {0, 1}) {
    const auto one_output = [&](const Arrays& in) { return sin(custom_op("three", in, forward, backward)[used]); };
    EXPECT_TRUE(passed(gradcheck(one_output, at, {.order = 2}))) << "output " << used;
  }
}

DEVICE_TEST(CustomOp, RefusesAGradientThatDoesNotFit) {
  EXPECT_ERROR(ShapeError, gradient_from({ones({3})}), "twice", "(3)", "(2)");
  EXPECT_ERROR(TapeError, gradient_from({}), "twice", "0", "1");
}

DEVICE_TEST(CustomOp, RefusesATrackedValueThatIsNoInput) {
  const Parameter w(array({2.0}));
  Tape tape;
  const GpuArray x = tape.watch(array({3.0})), hidden = x * x, constant = array({5.0});
  const auto times = [&](const GpuArray& factor) {
    return custom_op(
        "scale", {x}, [&](const Arrays& in) { return Arrays{in[0] * factor}; }, passed_on)[0];
  };
  EXPECT_ERROR(TapeError, times(hidden), "scale", "input");
  EXPECT_ERROR(TapeError,
               custom_op(
                   "scale", {x}, [&](const Arrays& in) { return Arrays{in[0] * w}; }, passed_on),
               "scale");
  EXPECT_ERROR(TapeError,
               custom_op(
                   "leak", {constant}, [&](const Arrays&) { return Arrays{hidden}; }, passed_on),
               "leak");
  EXPECT_TRUE(holds(times(stop_gradient(hidden)), {1}, {27}));
  EXPECT_TRUE(holds(tape.gradients(times(constant))[x], {1}, {1}));
}

DEVICE_TEST(CustomOp, LeavesTheTapeRecordingAfterItsForwardThrows) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  const MultiFunction failing = [](const Arrays& in) { return Arrays{select(in[0], 0, 9)}; };
  EXPECT_ERROR(IndexError, custom_op("failing", {x}, failing, passed_on), "select");
  EXPECT_EQ(recording_tapes(), 1);
  EXPECT_TRUE(holds(tape.gradients(x * x)[x], {1}, {6}));
}

}  // namespace
}  // namespace weft::test
