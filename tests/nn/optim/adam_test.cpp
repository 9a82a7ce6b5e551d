#include "weft/nn/optim/adam.hpp"
#include "emulator/counters.hpp"
#include "support/test.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

// A gradient of 1 everywhere, so that a first step of Adam subtracts its rate.
Gradients ones_for(const Parameters& parameters) {
  Tape tape;
  Arrays totals, cotangents;
  for (const Parameter& parameter : parameters) {
    totals.push_back(sum(parameter));
    cotangents.push_back(ones_like(totals.back()));
  }
  return tape.pullback(totals, cotangents);
}

DEVICE_TEST(Adam, RefusesTheGradientsOfAnotherModel) {
  const nn::Linear mine(2, 2), other(2, 2);
  EXPECT_ERROR(TapeError, nn::Adam(mine.parameters()).step(ones_for(other.parameters())), "Adam", "none", "parameters");
}

DEVICE_TEST(Adam, RefusesToStepWhileAnAbandonedTapeRecords) {
  const Parameter w(ones({1}));
  nn::Adam adam({w}, {.lr = 0.25});
  const Tape abandoned;
  const Gradients gradients = ones_for({w});
  EXPECT_ERROR(TapeError, adam.step(gradients), "Adam", "recording", "stop_all_tapes");
  EXPECT_TRUE(holds(w, {1}, {1}));
  stop_all_tapes();
  adam.step(gradients);
  EXPECT_TRUE(holds(w, {1}, {0.75}, 1e-6));
}

DEVICE_TEST(Adam, RefusesBadOptions) {
  const Parameters parameters{Parameter(ones({1}))};
  EXPECT_ERROR(ValueError, nn::Adam(parameters, {.lr = -0.5}), "Adam", "lr", "-0.5");
  EXPECT_ERROR(ValueError, nn::Adam(parameters, {.beta1 = 1}), "Adam", "beta1");
  EXPECT_ERROR(ValueError, nn::Adam(parameters, {.beta2 = -0.5}), "Adam", "beta2");
  EXPECT_ERROR(ValueError, nn::Adam(parameters, {.eps = -1}), "Adam", "eps");
  EXPECT_ERROR(ValueError, nn::Adam(parameters, {.weight_decay = -1}), "Adam", "weight_decay");
  EXPECT_ERROR(ValueError, nn::Adam(parameters).set_lr(not_a_number), "Adam", "nan");
  EXPECT_ERROR(ValueError, nn::Adam(Parameters()), "Adam");
}

DEVICE_TEST(Adam, StepsEachOfItsParametersOnceAndNoOther) {
  const Parameter twice(ones({2})), unused(ones({2})), foreign(ones({2}));
  nn::Adam({twice, unused, twice}, {.lr = 0.25, .weight_decay = 0.1}).step(ones_for({twice, foreign}));
  EXPECT_TRUE(holds(twice, {2}, {0.75, 0.75}, 1e-6));
  EXPECT_TRUE(holds(unused, {2}, {1, 1}));
  EXPECT_TRUE(holds(foreign, {2}, {1, 1}));
}

DEVICE_TEST(Adam, StepsParametersOfAnyLayoutDtypeAndDevice) {
  const GpuArray shared = array({1.0, 2.0, 3.0, 4.0}, {2, 2});
  const Parameters parameters{Parameter(shared),
                              Parameter(transpose(shared * 1)),
                              Parameter(broadcast_to(ones({}), {3})),
                              Parameter(slice(arange(4, DType::float32), 0, 1, 3)),
                              Parameter(ones({0})),
                              Parameter(ones({}, DType::float32, Device::cpu())),
                              Parameter(ones({100001}))};
  Arrays expected;
  for (const Parameter& parameter : parameters) expected.push_back(parameter - 0.25);
  nn::Adam(parameters, {.lr = 0.25}).step(ones_for(parameters));
  for (std::size_t i = 0; i < parameters.size(); ++i) EXPECT_TRUE(near(parameters[i], expected[i], 1e-6)) << i;
  EXPECT_TRUE(holds(shared, {2, 2}, {1, 2, 3, 4}));
}

DEVICE_TEST(Adam, FollowsAModelThatIsConvertedBetweenSteps) {
  nn::Linear layer(1, 1, {.bias = false});
  layer.load_state({{"weight", ones({1, 1})}});
  nn::Adam adam(layer.parameters(), {.lr = 0.25});
  adam.step(ones_for(layer.parameters()));
  const Gradients earlier = ones_for(layer.parameters());
  layer.to(DType::float64);
  layer.to(Device::cpu());
  adam.step(earlier);
  adam.step(ones_for(layer.parameters()));
  EXPECT_TRUE(holds(layer.parameter("weight"), {1, 1}, {0.25}, 1e-6));
  EXPECT_EQ(layer.parameter("weight").value().dtype(), DType::float64);
}

DEVICE_TEST(Adam, ThatIsCopiedKeepsMomentsOfItsOwn) {
  Parameter w(ones({1}));
  const auto step_from_one = [&](nn::Adam& adam, double slope) {
    w.assign(ones({1}));
    Tape tape;
    adam.step(tape.gradients(w * slope));
    return values(w);
  };
  nn::Adam adam({w}, {.lr = 0.25});
  step_from_one(adam, 1);
  nn::Adam copy = adam;
  const Values expected = step_from_one(adam, -3);
  EXPECT_EQ(step_from_one(copy, -3), expected);
}

DEVICE_TEST(Adam, LeavesAPersistentTapeItsValues) {
  const Parameter w(array({3.0}));
  Tape tape({.persistent = true});
  const GpuArray loss = w * w;
  nn::Adam({w}, {.lr = 1}).step(tape.gradients(loss));
  EXPECT_TRUE(holds(tape.gradients(loss)[w], {1}, {6}));
}

DEVICE_TEST(Adam, StepsInPlaceInOneLaunch) {
  Parameters parameters;
  for (int i = 0; i < 12; ++i) parameters.emplace_back(ones({100}));
  nn::Adam adam(parameters);
  Tape tape;
  const Gradients gradients = tape.gradients(sum(sin(vcat(Arrays(parameters.begin(), parameters.end())))));
  adam.step(gradients);
  const MemoryMeter meter;
  if (on_gpu() && emulator::is_loaded()) {
    const emulator::Counters cost = emulator::count([&] { adam.step(gradients); });
    EXPECT_EQ(cost.launches, 1);
    EXPECT_EQ(cost.synchronizations, 0);
  }
  adam.step(gradients);
  EXPECT_LT(meter.peak_bytes(), 12 * 400);
}

}  // namespace
}  // namespace weft::test
