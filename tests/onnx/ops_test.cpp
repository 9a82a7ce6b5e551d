// What ONNX's own cases of version 1.12 leave out: edge cases, later opsets, gradients and memory.
#include "onnx/writing.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

using proto::attribute;
using proto::list_attribute;
using proto::node;

GpuArray ids(const std::vector<Index>& values) { return array(values); }
GpuArray ids(const std::vector<Index>& values, const Shape& shape) { return array(values, shape); }

DEVICE_TEST(OnnxOps, DivideIntegersExactlyAndTowardsZero) {
  constexpr Index large = (Index{1} << 53) + 1;
  const Arrays operands{ids({-7, 7, -7, large}), ids({2, -2, -2, 1})};
  EXPECT_TRUE(same(proto::run("Div", operands), ids({-3, -3, 3, large})));
  EXPECT_EQ(proto::run("Div", operands).to_vector<Index>().back(), large);
  EXPECT_TRUE(same(proto::run("Mod", operands), ids({1, -1, -1, 0})));
  EXPECT_TRUE(same(proto::run("Mod", operands, attribute("fmod", 1)), ids({-1, 1, -1, 0})));
  EXPECT_ERROR(ValueError, proto::run("Div", {ids({1}), ids({0})}), "Div 'y'");
}

DEVICE_TEST(OnnxOps, GatherCountsFromTheEnd) {
  const GpuArray x = array({10.0F, 20.0F, 30.0F}), index = ids({-1, 2, -3});
  const onnx::Model model = proto::one_node("Gather", {x, index});
  EXPECT_TRUE(holds(model({x, index})[0], {3}, {30, 30, 10}));
  EXPECT_TRUE(holds(grad([&](const GpuArray& at) { return sum(model({at, index})[0]); }, x), {3}, {1, 0, 2}));
  EXPECT_TRUE(
      holds(vmap(MultiFunction(std::cref(model)), {stack({x, -x}), ids({-1, 0}, {2, 1})})[0], {2, 1}, {30, -10}));
  EXPECT_ERROR(IndexError, model({x, ids({-4})}), "Gather", "-4");
  EXPECT_ERROR(IndexError, model({x, ids({3})}), "Gather", "3");
}

DEVICE_TEST(OnnxOps, ReshapeCopiesAnExtentForZero) {
  const GpuArray x = ones({2, 3, 4});
  EXPECT_EQ(proto::run("Reshape", {x, ids({0, -1})}).shape(), Shape({2, 12}));
  const auto graph = proto::input("x") + proto::initializer("to", ids({0, -1})) + node("Reshape", {"x", "to"}, {"y"});
  EXPECT_EQ(proto::load(graph + proto::output("y"))({x})[0].shape(), Shape({2, 12}));
  EXPECT_EQ(proto::run("Reshape", {ones({3, 0}), ids({0, 5})}, attribute("allowzero", 1)).shape(), Shape({0, 5}));
}

DEVICE_TEST(OnnxOps, ScatterReducesIntoItsData) {
  const std::map<std::string, Values> expected{{"add", {15, 10, 30}},
                                               {"mul", {60, 10, 200}},
                                               {"max", {10, 10, 20}},
                                               {"min", {2, 10, 10}},
                                               {"mean", {5, 10, 15}}};
  const GpuArray data = full({3}, 10), index = ids({0, 0, 2}), updates = array({2.0F, 3.0F, 20.0F});
  for (const auto& [name, result] : expected) {
    TRACE(name);
    const auto reduction = attribute("reduction", name);
    EXPECT_TRUE(holds(proto::run("ScatterElements", {data, index, updates}, reduction, 29), {3}, result));
    EXPECT_TRUE(holds(proto::run("ScatterND", {data, unsqueeze(index, 1), updates}, reduction, 29), {3}, result));

    const GpuArray of_elements = ids({0, 1, 0, -1, 0, 1}, {3, 2});
    const onnx::Model model = proto::one_node("ScatterElements", {data, index, data}, reduction, 29);
    const Function function = [&](const Arrays& in) { return model({in[0], of_elements, in[1]})[0]; };
    EXPECT_TRUE(
        passed(gradcheck(function, {randn({3, 3}, DType::float64), randn({3, 2}, DType::float64)}, {.order = 2})));
  }
  EXPECT_ERROR(IndexError,
               proto::run("ScatterElements", {ones({2, 2}), ids({2}, {1, 1}), ones({1, 1})}, attribute("axis", 1)),
               "2");
}

DEVICE_TEST(OnnxOps, APlainScatterAddsUpOnlyBetweenZeros) {
  const auto result = [](const char* op, const GpuArray& index, const char* target, const char* into) {
    const auto graph = proto::constant("size", ids({2})) + proto::constant("i", index) +
                       proto::constant("updates", array({3.0F, 3.0F})) + proto::constant("ones", ones({2})) +
                       proto::constant("stored", zeros({2})) + node("ConstantOfShape", {"size"}, {"made"}) +
                       node(op, {into, "i", "updates"}, {"scattered"}) + node("Add", {target, "scattered"}, {"y"});
    return proto::load(graph + proto::output("y"), 13)({})[0];
  };
  for (const char* op : {"ScatterElements", "ScatterND"}) {
    const GpuArray index = op == std::string("ScatterND") ? ids({1, 1}, {2, 1}) : ids({1, 1});
    TRACE(op);
    EXPECT_TRUE(holds(result(op, index, "made", "made"), {2}, {0, 6}));
    EXPECT_TRUE(holds(result(op, index, "stored", "stored"), {2}, {0, 6}));
    EXPECT_ERROR(ValueError, result(op, index, "ones", "made"), "an index repeats");
    EXPECT_TRUE(holds(result(op, reshape(ids({1, 0}), index.shape()), "ones", "made"), {2}, {4, 4}));
    EXPECT_TRUE(holds(result(op, index, "made", "ones"), {2}, {1, 3}));
  }
}

// Gathers by an index that is expanded to the shape `to`, and adds the result back by the same index.
onnx::Model there_and_back_by_rows(Index axis) {
  const auto along = attribute("axis", axis);
  return proto::load(proto::input("x") + proto::input("i", DType::int32) + proto::input("to", DType::int64) +
                     node("Expand", {"i", "to"}, {"narrow"}) + node("Cast", {"narrow"}, {"wide"}, attribute("to", 7)) +
                     node("GatherElements", {"x", "wide"}, {"rows"}, along) +
                     node("ScatterElements", {"x", "wide", "rows"}, {"y"}, along + attribute("reduction", "add")) +
                     proto::output("rows") + proto::output("y"));
}

DEVICE_TEST(OnnxOps, AnExpandedIndexGivesWhatItsElementsWould) {
  const GpuArray x = randn({3, 4, 5});
  const std::vector<std::tuple<int, Shape, std::vector<Index>>> cases{
      {0, {6, 1, 1}, {6, 4, 5}}, {1, {1, 6, 1}, {3, 6, 5}}, {1, {3, 6, 1}, {3, 6, 5}}, {0, {6, 1, 1}, {6, 2, 5}},
      {2, {3, 1, 1}, {3, 4, 2}}, {0, {1, 1, 1}, {2, 4, 5}}, {0, {0, 1, 1}, {0, 4, 5}}};
  for (const auto& [axis, own, to] : cases) {
    TRACE("axis " << axis << ", " << own << " to " << Shape(to));
    const GpuArray index = randint(0, 3, own).to(DType::int32);
    const Arrays results = there_and_back_by_rows(axis)({x, index, ids(to)});
    const GpuArray whole = copy(broadcast_to(index, to)), part = slice(x, 1, 0, axis == 1 ? 4 : to[1]);
    EXPECT_TRUE(same(results[0], take_along_axis(part, whole, axis)));
    const auto picked = [&, axis = axis](const GpuArray& at) {
      return sum(take_along_axis(slice(at, 1, 0, part.size(1)), whole, axis) * results[0]);
    };
    EXPECT_TRUE(near(results[1], x + grad(picked, x), 1e-5));
  }
}

DEVICE_TEST(OnnxOps, AnExpandedIndexIsNeverMaterialised) {
  constexpr Index edges = 2000, width = 64, rows_bytes = edges * width * 4;
  const Arrays inputs{randn({10, width}), randint(-10, 10, {edges, 1}).to(DType::int32), ids({edges, width})};
  const onnx::Model model = there_and_back_by_rows(0);
  const MemoryMeter meter;
  model(inputs);
  EXPECT_LT(meter.peak_bytes(), rows_bytes * 3 / 2);  // the index would take twice the rows
}

DEVICE_TEST(OnnxOps, LargeMessagesAreFused) {
  constexpr Index nodes = 50, edges = 1 << 15, width = 32;
  const onnx::Model model = proto::load(
      proto::input("x") + proto::input("w") + proto::input("from", DType::int64) + proto::input("to", DType::int64) +
      node("Gather", {"x", "from"}, {"rows"}) + node("Mul", {"rows", "w"}, {"messages"}) +
      node("Shape", {"messages"}, {"shape"}) + node("Expand", {"to", "shape"}, {"index"}) +
      node("ScatterElements", {"x", "index", "messages"}, {"y"}, attribute("reduction", "add")) + proto::output("y"));
  const GpuArray x = randn({nodes, width}), w = randn({edges, 1});
  const GpuArray from = randint(0, nodes, {edges}), to = randint(0, nodes, {edges, 1});
  const auto expected = value_and_grad(
      [&](const GpuArray& at) { return mean(square(at + scatter(gather(at, from) * w, flatten(to), nodes))); }, x);
  const MemoryMeter meter;
  const auto actual = value_and_grad([&](const GpuArray& at) { return mean(square(model({at, w, from, to})[0])); }, x);
  if (!on_gpu()) {  // where a scatter reads whole messages
    EXPECT_LT(meter.peak_bytes(), edges * width * 4 / 2);
  }
  EXPECT_TRUE(near(actual.value, expected.value, 1e-4));
  EXPECT_TRUE(near(actual.gradient, expected.gradient, 1e-4));
  EXPECT_ERROR(IndexError, model({x, w, from + 1, to}), "50");
  EXPECT_ERROR(IndexError, model({x, w, from, to + 1}), "50");
}

DEVICE_TEST(OnnxOps, SoftmaxFollowsTheOpset) {
  EXPECT_TRUE(holds(proto::run("Softmax", {zeros({1, 2, 2})}, "", 11), {1, 2, 2}, Values(4, 0.25)));
  EXPECT_TRUE(holds(proto::run("Softmax", {zeros({1, 2, 2})}, "", 13), {1, 2, 2}, Values(4, 0.5)));
}

DEVICE_TEST(OnnxOps, ReductionsKeepTheDtypeAndTakeNoElements) {
  EXPECT_TRUE(same(proto::run("ReduceSum", {array({1, 2})}), array({3})));
  EXPECT_TRUE(holds(proto::run("ReduceMax", {zeros({0, 2}), ids({0})}), {1, 2}, {-inf, -inf}));
  EXPECT_TRUE(same(proto::run("ReduceMin", {zeros({0}, DType::int32)}), array({INT32_MAX})));
  const onnx::Model length = proto::one_node("ReduceL2", {zeros({3})});
  EXPECT_TRUE(holds(grad([&](const GpuArray& x) { return length({x})[0]; }, zeros({3})), {3}, {0, 0, 0}));
}

DEVICE_TEST(OnnxOps, SlicesAndPadsClampAsOnnxDoes) {
  const GpuArray x = arange(4);
  EXPECT_TRUE(holds(proto::run("Slice", {x, ids({INT64_MAX}), ids({INT64_MIN}), ids({0}), ids({-2})}), {2}, {3, 1}));
  EXPECT_TRUE(holds(proto::run("Slice", {x, ids({-9}), ids({-9}), ids({0}), ids({INT64_MIN})}), {1}, {0}));
  EXPECT_TRUE(holds(proto::run("Pad", {x, ids({-1, 2}), ids({7}, {})}), {5}, {1, 2, 3, 7, 7}));
  EXPECT_ERROR(ShapeError, proto::run("Concat", {x, x}, attribute("axis", Index{1} << 32)), "4294967296");
  EXPECT_ERROR(ValueError, proto::run("Range", {ids({0}), ids({1}), ids({0})}), "steps of 0");
}

DEVICE_TEST(OnnxOps, TakeThePartsOfASplitSequence) {
  const auto part = [](const proto::Bytes& sizes, Index position, const char* output = "y") {
    const auto cut = node("SplitToSequence", {"x", sizes.empty() ? "" : "sizes"}, {"parts"}, attribute("keepdims", 0));
    return proto::load(proto::constant("x", arange(5)) + proto::constant("at", ids({position}, {})) + sizes + cut +
                       node("SequenceAt", {"parts", "at"}, {"y"}) + proto::output(output))({})[0];
  };
  EXPECT_TRUE(holds(part("", 3), {}, {3}));
  EXPECT_TRUE(holds(part(proto::constant("sizes", ids({2}, {})), -1), {1}, {4}));
  EXPECT_TRUE(holds(part(proto::constant("sizes", ids({2, 3})), 1), {3}, {2, 3, 4}));
  EXPECT_ERROR(IndexError, part("", 5), "part 5 among 5");
  EXPECT_ERROR(FormatError, part("", 0, "parts"), "does not support", "a sequence");
  const auto odd = node("SplitToSequence", {"x"}, {"parts"}, list_attribute("axis", {0}));
  EXPECT_ERROR(FormatError, proto::load(proto::input("x") + odd + proto::output("x")), "axis of SplitToSequence");
}

DEVICE_TEST(OnnxOps, HalvesRoundOnce) {
  const auto through = [](Index type, const GpuArray& x) {
    return proto::run("Cast", {proto::run("Cast", {x}, attribute("to", type))}, attribute("to", 1));
  };
  EXPECT_TRUE(holds(through(10, array({2049.0F, 2051.0F, 1e5F})), {3}, {2048, 2052, inf}));
  EXPECT_TRUE(holds(through(16, ids({257, 259, -3})), {3}, {256, 260, -3}));

  const auto number = [](double value) { return full({}, value, DType::bfloat16); };
  EXPECT_TRUE(
      same(proto::run("Range", {number(-256), number(4), number(1)}, "", 29), (arange(260) - 256).to(DType::bfloat16)));
  // The statistics may be wider than the data, and beyond its range.
  const GpuArray one = ones({1}), x = full({1, 1}, 2000, DType::float16);
  EXPECT_TRUE(same(proto::run("BatchNormalization", {x, one, one, one * 1000, one * 1e6}), full({1, 1}, 2, x.dtype())));
}

DEVICE_TEST(OnnxOps, PoolsRoundUpWithinTheImage) {
  const GpuArray x = reshape(arange(4, DType::float32) + 1, {1, 1, 4});
  const auto window = list_attribute("kernel_shape", {2}) + list_attribute("strides", {2}) + attribute("ceil_mode", 1);
  EXPECT_TRUE(holds(proto::run("MaxPool", {x}, window + list_attribute("pads", {0, 1}), 22), {1, 1, 2}, {2, 4}));
  EXPECT_TRUE(
      holds(proto::run("AveragePool", {x}, window + list_attribute("pads", {1, 0}), 22), {1, 1, 3}, {1, 2.5, 4}));
}

DEVICE_TEST(OnnxOps, DropoutDrawsOnlyInTraining) {
  const Arrays inputs{ones({1000}), full({}, 0.75), ones({}, DType::boolean)};
  onnx::Model model = proto::one_node("Dropout", inputs);
  const GpuArray y = model(inputs)[0];
  EXPECT_TRUE(holds(unique(y), {2}, {0, 4}));
  EXPECT_NEAR(mean(y == 0).item<double>(), 0.75, 0.06);
  model.eval();
  EXPECT_TRUE(same(model(inputs)[0], inputs[0]));
}

DEVICE_TEST(OnnxOps, IfRunsOneBranchOnWhatSurroundsIt) {
  const auto branch = [](const std::string& op, float factor) {
    return proto::initializer("w", array({factor})) + node(op, {"doubled", "w"}, {"z"}) + proto::output("z");
  };
  const auto branches =
      proto::graph_attribute("else_branch", branch("Add", 1)) + proto::graph_attribute("then_branch", branch("Mul", 3));
  const onnx::Model model =
      proto::load(proto::input("x") + proto::input("c", DType::boolean) + node("Add", {"x", "x"}, {"doubled"}) +
                  node("If", {"c"}, {"chosen"}, branches) + node("Add", {"chosen", "x"}, {"y"}) + proto::output("y"));
  EXPECT_EQ(model.parameters().size(), 2);
  for (const bool condition : {true, false}) {
    const auto [y, slope] = value_and_grad(
        [&](const GpuArray& x) {
          return model({x, array({condition})})[0];
        },
        full({1}, 2));
    EXPECT_TRUE(holds(vcat({y, slope}), {2}, condition ? Values{14, 7} : Values{7, 3}));
  }
}

DEVICE_TEST(OnnxOps, IdiomsBecomeOneOpOnlyWhereTheyFit) {
  const auto normalized = [](Index axis, double exponent) {
    const auto along = list_attribute("axes", {axis});
    return proto::load(
        proto::input("x") + proto::constant("p", full({}, exponent)) + proto::initializer("e", full({}, 0.5)) +
            proto::initializer("w", array({2.0F, 3.0F})) + node("ReduceMean", {"x"}, {"m"}, along) +
            node("Sub", {"x", "m"}, {"d"}) + node("Pow", {"d", "p"}, {"s"}) + node("ReduceMean", {"s"}, {"v"}, along) +
            node("Add", {"e", "v"}, {"ve"}) + node("Sqrt", {"ve"}, {"r"}) + node("Div", {"d", "r"}, {"n"}) +
            node("Mul", {"w", "n"}, {"nw"}) + node("Add", {"nw", "w"}, {"y"}) + proto::output("y") + proto::output("m"),
        13);
  };
  const GpuArray x = randn({3, 2}), w = array({2.0F, 3.0F});
  for (const auto& [axis, exponent] : {std::pair{-1, 2}, {0, 2}, {-1, 4}}) {
    const GpuArray means = mean(x, axis, true), deviation = sqrt(mean(pow(x - means, exponent), axis, true) + 0.5);
    const Profile profile;
    const Arrays results = normalized(axis, exponent)({x});
    EXPECT_TRUE(near(results[0], (x - means) / deviation * w + w, 1e-5));
    EXPECT_TRUE(near(results[1], means, 1e-6));
    EXPECT_EQ(profile.calls("layer_norm", Route::kernel), axis == -1 && exponent == 2 ? 1 : 0);
  }
}

GPU_TEST(OnnxOpsOnGpu, ShapeArithmeticStaysOnTheHost) {
  const onnx::Model model =
      proto::load(proto::input("x") + proto::constant("two", ids({2})) + proto::initializer("half", full({}, 0.5)) +
                  node("Shape", {"x"}, {"shape"}) + node("Cast", {"shape"}, {"real"}, attribute("to", 1)) +
                  node("Mul", {"real", "half"}, {"halved"}) + node("Cast", {"halved"}, {"rows"}, attribute("to", 7)) +
                  node("Concat", {"rows", "two"}, {"to"}, attribute("axis", 0)) + node("Reshape", {"x", "to"}, {"y"}) +
                  proto::output("y"));
  const GpuArray x = ones({6});
  model({x});
  const MemoryMeter on_the_gpu;
  EXPECT_EQ(model({x})[0].shape(), Shape({3, 2}));
  EXPECT_EQ(on_the_gpu.peak_bytes(), 0);
}

}  // namespace
}  // namespace weft::test
