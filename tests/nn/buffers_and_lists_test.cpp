#include <iterator>

#include "support/test.hpp"
#include "weft/nn/gradcheck.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/module_list.hpp"

namespace weft::test {
namespace {

// Its answer depends on how often it has run.
struct Counting : nn::Module {
  Parameter scale = add_parameter("scale", full({2}, 3));
  nn::Buffer gain = add_buffer("gain", ones({2}));
  nn::Buffer calls = add_buffer("calls", zeros({}, DType::int64));

  GpuArray operator()(const GpuArray& x) const {
    calls.assign(calls.value() + 1);
    gain.assign(gain.value() * 2);
    return x * x * scale * gain;
  }
};

struct OpenToBuffers : nn::Module {
  using Module::add;
  using Module::add_buffer;
};

DEVICE_TEST(Buffer, IsInTheStateButNotAmongTheParameters) {
  OpenToBuffers model;
  const Counting& counting = model.add("inner", Counting());
  EXPECT_EQ(model.parameters().size(), 1);
  EXPECT_ERROR(KeyError, model.parameter("inner.gain"), "inner.gain", "buffer");
  const Fields before = model.state();
  counting(ones({2}));
  EXPECT_TRUE(holds(model.state().at("inner.gain"), {2}, {2, 2}));
  model.load_state(before);
  EXPECT_TRUE(same(counting.gain, ones({2})));
  EXPECT_TRUE(same(counting.calls, zeros({}, DType::int64)));
  EXPECT_ERROR(KeyError, model.load_state({{"inner.scale", ones({2})}}), "inner.gain", "inner.calls");
  EXPECT_ERROR(ValueError, model.add_buffer("inner", ones({1})), "taken");
}

DEVICE_TEST(Buffer, MovesWithItsModuleAndConvertsOnlyIfItIsFloat) {
  Counting model;
  model.to(DType::float64);
  model.to(Device::cpu());
  EXPECT_TRUE(same(model.gain, ones({2}, DType::float64)));
  EXPECT_TRUE(same(model.calls, zeros({}, DType::int64)));
  EXPECT_EQ(model.calls.value().device(), Device::cpu());
  model.gain.assign(array({4, 5}));
  EXPECT_TRUE(same(model.gain, make({4, 5}, {2})));
  EXPECT_EQ(model.gain.value().device(), Device::cpu());
  EXPECT_ERROR(ShapeError, model.gain.assign(ones({3})), "(2)", "(3)");
}

DEVICE_TEST(Buffer, HoldsAConstant) {
  const Counting model;
  Tape tape;
  const GpuArray x = tape.watch(full({2}, 5));
  model.gain.assign(x);
  const Gradients gradients = tape.gradients(sum(x * model.gain));
  EXPECT_TRUE(holds(gradients[x], {2}, {5, 5}));
  EXPECT_TRUE(gradients.parameters().empty());
}

DEVICE_TEST(Buffer, IsReadAsItWasAndNotWrittenByAReplay) {
  const Counting model;
  const Function once = [&](const Arrays& in) { return model(in[0]); };
  const Function nested = [&](const Arrays& in) { return checkpoint(once, in); };
  Tape tape;
  const GpuArray x = tape.watch(ones({2}));
  const GpuArray first = checkpoint(once, {x}), second = checkpoint(nested, {x});
  EXPECT_TRUE(holds(tape.gradients(sum(first + second))[x], {2}, {36, 36}));  // 2 * 3 * (2 + 4)
  EXPECT_TRUE(holds(model.calls, {}, {2}));
  EXPECT_TRUE(holds(model.gain, {2}, {4, 4}));
}

DEVICE_TEST(Buffer, StartsEachEvaluationOfGradcheckAfresh) {
  Counting model;
  model.to(DType::float64);
  const auto function = [&](const Arrays& in) {
    GpuArray y = model(in[0]);
    EXPECT_TRUE(holds(model.gain, {2}, {2, 2}));
    return y;
  };
  EXPECT_TRUE(passed(gradcheck(model, function, {make({0.5, -1}, {2})}, {.order = 2})));
  EXPECT_TRUE(holds(model.calls, {}, {0}));
}

DEVICE_TEST(ModuleList, NamesItsModulesByPositionAndSurvivesAMove) {
  nn::ModuleList<nn::Linear> list;
  const nn::Linear& first = list.append(nn::Linear(2, 3));
  list.append(nn::Linear(3, 1));
  OpenToBuffers model;
  const auto& layers = model.add("layers", std::move(list));
  ASSERT_EQ(layers.size(), 2);
  EXPECT_EQ(&layers[0], &first);
  EXPECT_TRUE(model.parameter("layers.1.bias").is(layers[1].parameter("bias")));
  GpuArray x = ones({2});
  for (const nn::Linear& layer : layers) x = layer(x);
  EXPECT_TRUE(same(x, layers[1](layers[0](ones({2})))));
  model.eval();
  EXPECT_FALSE(layers.begin()->training());
  EXPECT_ERROR(IndexError, layers[2], "position 2", "2 modules");
  EXPECT_ERROR(IndexError, layers[-1], "position -1");
}

DEVICE_TEST(ModuleList, HoldsModulesOfSeveralTypes) {
  nn::ModuleList<> list;
  EXPECT_EQ(std::distance(list.begin(), list.end()), 0);
  list.append(nn::Linear(1, 1));
  const Counting& counting = list.append(Counting());
  for (nn::Module& module : list) module.to(DType::float64);
  EXPECT_EQ(counting.gain.value().dtype(), DType::float64);
  EXPECT_TRUE(list.state().contains("1.calls"));
}

DEVICE_TEST(SoftUpdate, BlendsParametersAndCopiesBuffers) {
  Counting target, source;
  source(ones({2}));
  source.scale.assign(array({7.0F, -1.0F}));
  source.to(DType::float64);
  source.to(Device::cpu());
  Tape tape;
  nn::soft_update(target, source, 0.25);
  EXPECT_TRUE(same(target.scale, array({4.0F, 2.0F})));
  EXPECT_TRUE(same(target.gain, full({2}, 2)));
  EXPECT_TRUE(holds(target.calls, {}, {1}));
  EXPECT_FALSE(tape.gradients(sum(target.scale)).contains(source.scale));
  EXPECT_TRUE(holds(source.scale, {2}, {7, -1}));
}

// In bfloat16, 3 + 0.001 * 4 is 3.
DEVICE_TEST(SoftUpdate, FollowsHalvesButRefusesToRoundItsStepsAway) {
  Counting wide, narrow;
  narrow.scale.assign(array({7.0F, -1.0F}));
  narrow.to(DType::bfloat16);
  nn::soft_update(wide, narrow, 0.001);
  EXPECT_TRUE(holds(wide.scale, {2}, {3.004, 2.996}, 1e-6));
  EXPECT_THROW(nn::soft_update(narrow, wide, 0.001), DTypeError);
  EXPECT_TRUE(holds(narrow.scale, {2}, {7, -1}));
  nn::soft_update(narrow, wide, 1);
  EXPECT_TRUE(holds(narrow.scale, {2}, {3, 3}));
}

DEVICE_TEST(SoftUpdate, IsExactAtBothEnds) {
  Counting finite, broken;
  broken.scale.assign(full({2}, not_a_number));
  nn::soft_update(finite, broken, 0);
  nn::soft_update(broken, finite, 1);
  EXPECT_TRUE(holds(broken.scale, {2}, {3, 3}));
}

DEVICE_TEST(SoftUpdate, MovesATiedWeightOnce) {
  const auto tied = [](double value) {
    nn::ModuleList<nn::Linear> list;
    const Parameter weight(full({1, 1}, value));
    for (int i = 0; i < 2; ++i) list.append(nn::Linear(weight, {.bias = false}));
    return list;
  };
  auto target = tied(0);
  nn::soft_update(target, tied(8), 0.5);
  EXPECT_TRUE(holds(target.parameter("1.weight"), {1, 1}, {4}));
}

DEVICE_TEST(SoftUpdate, RefusesWhatDoesNotMatchAndChangesNothing) {
  nn::Linear target(2, 3);
  const GpuArray bias = target.parameter("bias");
  EXPECT_ERROR(ShapeError, nn::soft_update(target, nn::Linear(4, 3), 0.5), "soft_update", "weight", "(3, 4)");
  EXPECT_ERROR(KeyError, nn::soft_update(target, Counting(), 0.5), "soft_update", "bias", "gain");
  for (const double tau : {-0.1, 1.1, not_a_number})
    EXPECT_ERROR(ValueError, nn::soft_update(target, nn::Linear(2, 3), tau), "tau");
  EXPECT_TRUE(same(target.parameter("bias"), bias));
}

DEVICE_TEST(Linear, TakesItsDtypeAndDeviceFromATiedWeight) {
  const Parameter weight(ones({3, 2}, DType::float64, Device::cpu()));
  const nn::Linear layer(weight);
  EXPECT_TRUE(layer.parameter("weight").is(weight));
  const GpuArray bias = layer.parameter("bias");
  EXPECT_EQ(bias.dtype(), DType::float64);
  EXPECT_TRUE(same(layer(ones({2}, DType::float64, Device::cpu())), bias + 2));
  EXPECT_ERROR(ShapeError, nn::Linear(Parameter(ones({3}))), "Linear", "(3)");
}

DEVICE_TEST(Summary, ListsEverySlotAndCountsATiedOneOnce) {
  OpenToBuffers model;
  const nn::Linear& encoder = model.add("encoder", nn::Linear(100, 3));
  model.add("decoder", nn::Linear(encoder.parameter("weight"), {.bias = false}));
  model.add("tail", Counting()).scale.freeze();
  EXPECT_EQ(nn::summary(model),
            "name            shape     count\n"
            "encoder.weight  (3, 100)    300\n"
            "encoder.bias    (3)           3\n"
            "decoder.weight  (3, 100)    300  tied to encoder.weight\n"
            "tail.scale      (2)           2  frozen\n"
            "tail.gain       (2)           2  buffer\n"
            "tail.calls      ()            1  buffer\n"
            "303 trainable, 2 frozen, 3 in buffers\n");
  EXPECT_EQ(nn::summary(nn::Module()), "name  shape  count\n0 trainable, 0 frozen, 0 in buffers\n");
}

DEVICE_TEST(IntegerBuffer, RefusesAValueThatItCannotHold) {
  struct Narrow : nn::Module {
    nn::Buffer count = add_buffer("count", zeros({}, DType::int32));
  } module;
  for (const GpuArray& bad : {full({}, 2.7), full({}, not_a_number), full({}, 3e9), full({}, 3e9, DType::int64)}) {
    EXPECT_ERROR(ValueError, module.count.assign(bad), "assign", "int32");
    EXPECT_ERROR(ValueError, module.load_state({{"count", bad}}), "load_state", "int32");
  }
  EXPECT_TRUE(holds(module.count, {}, {0}));
  module.count.assign(full({}, 2));
  EXPECT_TRUE(holds(module.count, {}, {2}));
  module.load_state({{"count", full({}, 3, DType::int64)}});
  EXPECT_TRUE(same(module.count, full({}, 3, DType::int32)));
}

}  // namespace
}  // namespace weft::test
