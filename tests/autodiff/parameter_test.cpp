#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Parameter, SharesItsSlotWithItsCopies) {
  Parameter w(array({1.0}));
  const Parameters copies{w};
  const GpuArray before = w;
  w.assign(array({2.0}));
  EXPECT_TRUE(copies[0].is(w));
  EXPECT_TRUE(holds(copies[0], {1}, {2}));
  EXPECT_TRUE(holds(before, {1}, {1}));
  EXPECT_FALSE(Parameter(w.value()).is(w));
  static_assert(!std::is_assignable_v<Parameter, Parameter>, "model.parameter(name) = w would silently tie nothing");
}

DEVICE_TEST(Parameter, KeepsItsShapeDtypeAndDevice) {
  EXPECT_ERROR(DTypeError, Parameter(arange(2)), "int64");
  Parameter w(ones({2}));
  EXPECT_ERROR(ShapeError, w.assign(ones({1})), "assign", "(2)", "(1)");
  EXPECT_TRUE(same(w, ones({2})));
  w.assign(array({3, 4}, Device::cpu()));
  EXPECT_TRUE(same(w, array({3.0F, 4.0F})));
  EXPECT_EQ(w.value().device(), default_device());
}

DEVICE_TEST(Parameter, RefusesATrackedValue) {
  Parameter w(array({1.0}));
  const Tape tape;
  EXPECT_ERROR(TapeError, w.assign(w * 2), "assign");
  EXPECT_TRUE(holds(w, {1}, {1}));
  w.assign(stop_gradient(w * 2));
  EXPECT_TRUE(holds(w, {1}, {2}));
}

DEVICE_TEST(Parameter, DoesNotDependOnHowItsValueWasComputed) {
  Tape tape;
  const GpuArray x = tape.watch(array({3.0}));
  const Parameter w(x), twin(x);
  const Gradients gradients = tape.gradients(w * 2 + twin * 5);
  EXPECT_TRUE(holds(gradients[x], {1}, {0}));
  EXPECT_TRUE(holds(gradients[w], {1}, {2}));
  EXPECT_TRUE(holds(gradients[twin], {1}, {5}));
}

DEVICE_TEST(Parameter, LeavesTheTapeItsOldValueWhenAssigned) {
  Parameter w(array({3.0}));
  Tape tape;
  const GpuArray before = w * w;
  w.assign(array({100.0}));
  EXPECT_TRUE(holds(tape.gradients(before + w * w)[w], {1}, {206}));
}

DEVICE_TEST(Parameter, ReadBeforeATapeIsAConstant) {
  const Parameter w(array({3.0}));
  const GpuArray earlier = w;
  Tape tape;
  EXPECT_TRUE(holds(tape.gradients(earlier * w)[w], {1}, {3}));
}

DEVICE_TEST(Gradients, ListTheParametersThatTheResultDependsOnAsFirstRead) {
  const Parameter a(array({1.0})), b(array({2.0})), read(ones({2})), unread(ones({3}));
  Tape tape;
  const GpuArray dead_end = read * 2, first = b * 0;
  const Gradients gradients = tape.gradients(first + a * b);
  const Parameters listed = gradients.parameters();
  ASSERT_EQ(listed.size(), 2);
  EXPECT_TRUE(listed[0].is(b) && listed[1].is(a));
  EXPECT_TRUE(gradients.contains(a));
  EXPECT_FALSE(gradients.contains(read) || gradients.contains(unread));
  EXPECT_TRUE(same(gradients[read], zeros({2})));
  EXPECT_TRUE(same(gradients[unread], zeros({3})));
}

DEVICE_TEST(Gradients, KeepAParameterThatNobodyElseHolds) {
  Tape tape;
  const GpuArray loss = Parameter(array({3.0})) * 2;
  const Gradients gradients = tape.gradients(loss);
  EXPECT_FALSE(gradients.contains(Parameter(array({3.0}))));
  ASSERT_EQ(gradients.parameters().size(), 1);
  EXPECT_TRUE(holds(gradients[gradients.parameters()[0]], {1}, {2}));
}

}  // namespace
}  // namespace weft::test
