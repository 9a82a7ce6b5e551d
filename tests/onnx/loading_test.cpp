// What a file's parts become, and which files are refused.
#include <cstdint>
#include <filesystem>
#include <limits>

#include "io/files.hpp"
#include "onnx/writing.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

using proto::field;
using proto::initializer;
using proto::node;

DEVICE_TEST(OnnxLoading, SortsInitialisersIntoParametersAndBuffers) {
  const GpuArray pair = ones({2});
  onnx::Model model =
      proto::load(proto::input("x") + proto::input("norm.weight") + initializer("norm.weight", pair) +
                  initializer("/bias..", pair) + initializer("mean", pair) + initializer("factor", full({}, 2)) +
                  initializer("high", full({1}, 9)) + initializer("sizes", array({-1.0F})) +
                  initializer("order", array<Index>({1, 0})) + node("Identity", {"norm.weight"}, {"variance"}) +
                  node("BatchNormalization", {"x", "norm.weight", "/bias..", "mean", "variance"}, {"a"},
                       proto::float_attribute("epsilon", 0)) +
                  node("Mul", {"a", "factor"}, {"b"}) + node("Clip", {"b", "", "high"}, {"c"}) +
                  node("Cast", {"sizes"}, {"to"}, proto::attribute("to", 7)) + node("Reshape", {"c", "to"}, {"d"}) +
                  node("Gather", {"d", "order"}, {"y"}) + proto::output("y"));
  EXPECT_EQ(model.input_names(), proto::Names{"x"});
  EXPECT_EQ(model.output_names(), proto::Names{"y"});
  proto::Names learned, all;
  for (const auto& entry : model.named_parameters()) learned.push_back(entry.first);
  for (const auto& entry : model.state()) all.push_back(entry.first);
  EXPECT_EQ(learned, (proto::Names{"norm.weight", "/bias._"}));
  EXPECT_EQ(all, (proto::Names{"/bias._", "factor", "high", "mean", "norm.weight", "sizes", "variance"}));

  const GpuArray x = array({{3.0F, 5.0F}});
  EXPECT_TRUE(holds(model({x})[0], {2}, {9, 6}, 1e-6));
  model.load_state({{"factor", full({}, 1)}, {"norm.weight", pair * 2}}, {.strict = false});
  const onnx::Model moved = std::move(model);
  EXPECT_TRUE(holds(moved({x})[0], {2}, {9, 5}, 1e-6));
  const nn::Substitute scope(moved, {{"norm.weight", pair * 0}});
  EXPECT_TRUE(holds(moved({x})[0], {2}, {1, 1}));
}

DEVICE_TEST(OnnxLoading, ChecksTheInputs) {
  const onnx::Model model = proto::load(proto::input("x", DType::float32, {-1, 2}) + proto::input("i", DType::int32) +
                                        node("Gather", {"x", "i"}, {"y"}) + proto::output("y"));
  const GpuArray index = array({0}, Device::cpu());
  EXPECT_TRUE(same(model({ones({5, 2}, DType::float64), index})[0], ones({1, 2}, DType::float64)));
  EXPECT_ERROR(ValueError, model({index}), "1 input,", "'x' 'i'");
  EXPECT_ERROR(ShapeError, model({ones({5, 3}), index}), "'x'", "(5, 3)", "(any, 2)", "dynamic");
  EXPECT_ERROR(ShapeError, model({ones({2}), index}), "'x'", "(2)");
  EXPECT_ERROR(DTypeError, model({index, ones({5, 2})}), "'x'", "float32", "int32");
  EXPECT_ERROR(DTypeError, model({ones({5, 2}), arange(1)}), "'i'", "int32", "int64");
}

CPU_TEST(OnnxLoading, NamesAllThatIsUnsupportedAtOnce) {
  const auto inner = node("Frobnicate", {"x"}, {"z"}) + proto::output("z");
  const auto graph =
      proto::input("x") + field(5, proto::tensor_header("w", {0}, 8)) +
      node("Det", {"x"}, {"a"}, proto::attribute("colour", 1)) + node("Relu", {"x"}, {"b"}, field(7, "com.example")) +
      node("Cast", {"x"}, {"c"}, proto::attribute("to", 17)) +
      node("Pad", {"x"}, {"d"}, proto::attribute("mode", "spiral")) + node("Abs", {"x", "x"}, {"e", "f"}) +
      node("Loop", {}, {"y"}, proto::graph_attribute("body", inner)) + proto::output("y");
  EXPECT_ERROR(FormatError, proto::load(graph, 99), "opset 99", "dtype STRING", "attribute colour of Det",
               "op com.example.Relu", "dtype number 17", "mode = spiral of Pad", "input 1 of Abs", "output 1 of Abs",
               "op Loop", "op Frobnicate");
  EXPECT_ERROR(FormatError, proto::one_node("PRelu", {ones({1}), ones({1})}, "", 6), "PRelu at opset 6");
}

proto::Bytes nested_ifs(int depth) {
  proto::Bytes graph = proto::output("c");
  for (int level = 0; level < depth; ++level) {
    const auto branches =
        proto::graph_attribute("then_branch", graph) + proto::graph_attribute("else_branch", proto::output("c"));
    graph = node("If", {"c"}, {"y"}, branches) + proto::output("y");
  }
  return proto::input("c", DType::boolean) + graph;
}

CPU_TEST(OnnxLoading, RefusesADamagedModel) {
  const auto x = proto::input("x"), y = proto::output("y");
  const auto with_weight = [&](const proto::Bytes& tensor) { return proto::load(field(5, tensor) + y); };
  EXPECT_ERROR(FormatError, proto::load(x + node("Add", {"x", "y"}, {"y"}) + y), "'y'", "before it is defined");
  EXPECT_ERROR(FormatError, proto::load(x + node("Abs", {"x"}, {"x"}) + y), "'x'", "twice");
  EXPECT_ERROR(FormatError, proto::load(x + node("Add", {"x"}, {"y"}) + y), "Add", "lacks input 1");
  EXPECT_ERROR(FormatError, proto::load(x + node("Concat", {"x"}, {"y"}) + y), "lacks the attribute axis");
  EXPECT_ERROR(FormatError, proto::load(x + node("Elu", {"x"}, {"y"}, proto::attribute("alpha", 1)) + y), "wrong type");
  EXPECT_ERROR(FormatError, proto::load(x + node("If", {"x"}, {"y"}) + y), "two branches");
  EXPECT_ERROR(FormatError, with_weight(proto::tensor_header("y", {Index{1} << 40}, 1) + field(9, "1234")),
               "holds 4 bytes");
  EXPECT_ERROR(FormatError, with_weight(proto::tensor_header("y", {Index{1} << 32, Index{1} << 32}, 1)), "impossible");
  EXPECT_ERROR(FormatError, with_weight(proto::tensor_header("y", {-1}, 1)), "impossible");
  EXPECT_TRUE(holds(proto::load(nested_ifs(16))({array({true})})[0], {1}, {1}));
  EXPECT_ERROR(FormatError, proto::load(nested_ifs(17)), "more than 16 deep");
  EXPECT_ERROR(FormatError, proto::load(nested_ifs(1000)), "nested too deep");

  const Scratch scratch;
  const std::string whole = bytes_of(source_path("tests/onnx/models/gin.dynamo-23.onnx"));
  for (std::size_t length = 0; length < whole.size(); length += 97)
    EXPECT_ERROR(FormatError, onnx::Model(scratch.file_with(whole.substr(0, length))), "given");
  std::filesystem::resize_file(scratch.path("given"), Index{1} << 31);
  EXPECT_ERROR(FormatError, onnx::Model(scratch.path("given")), "2 GiB");
  EXPECT_ERROR(IoError, onnx::Model(scratch.path("none")), "none");
  EXPECT_ERROR(IoError, onnx::Model(scratch.path("")), "regular file");
}

CPU_TEST(OnnxLoading, ReadsExternalWeightsFromItsOwnFolderAlone) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  const auto write_floats = [&](const std::string& name, std::vector<float> values) {
    std::ofstream(scratch.path(name), std::ios::binary).write(reinterpret_cast<const char*>(values.data()), 16);
  };
  fs::create_directories(scratch.path("m/inner"));
  write_floats("m/w.bin", {1, 2, 3, 4});
  write_floats("w.bin", {5, 6, 7, 8});
  const auto weight_at = [&](const std::string& location, const std::string& offset = "8",
                             const std::string& length = "8") {
    const auto entry = [](const char* key, const std::string& value) {
      return field(13, field(1, key) + field(2, value));
    };
    const auto tensor = proto::tensor_header("w", {2}, 1) + field(14, 1) + entry("location", location) +
                        entry("offset", offset) + entry("length", length);
    std::ofstream(scratch.path("m/a.onnx"), std::ios::binary) << proto::model(field(5, tensor) + proto::output("w"));
    return onnx::Model(scratch.path("m/a.onnx"))({})[0];
  };
  EXPECT_TRUE(holds(weight_at("w.bin"), {2}, {3, 4}));
  const fs::path before = fs::current_path();
  fs::current_path(scratch.path(""));
  EXPECT_NO_THROW(EXPECT_TRUE(holds(onnx::Model("m/a.onnx")({})[0], {2}, {3, 4})));
  fs::current_path(before);

  // As in a cache whose names are links into a folder of blobs.
  fs::create_symlink("../a.onnx", scratch.path("m/inner/a.onnx"));
  fs::create_symlink("../w.bin", scratch.path("m/inner/w.bin"));
  EXPECT_TRUE(holds(onnx::Model(scratch.path("m/inner/a.onnx"))({})[0], {2}, {3, 4}));

  fs::create_symlink("../w.bin", scratch.path("m/link.bin"));
  for (const std::string& location :
       proto::Names{scratch.path("m/w.bin"), "../w.bin", "inner/../../w.bin", "link.bin", ""})
    EXPECT_ERROR(FormatError, weight_at(location), "model's folder");
  EXPECT_ERROR(FormatError, weight_at("w.bin", "12"), "offset 12", "16");
  EXPECT_ERROR(FormatError, weight_at("w.bin", "0", "16"), "8 bytes");
  EXPECT_ERROR(FormatError, weight_at("w.bin", "-8"), "'-8'");
  EXPECT_ERROR(IoError, weight_at("none.bin"), "none.bin");
}

DEVICE_TEST(OnnxLoading, ReadsHalvesInEveryForm) {
  // The bits of 1, -2.5 and infinity.
  const std::vector<std::tuple<DType, Index, std::vector<std::uint16_t>>> halves{
      {DType::float16, 10, {0x3c00, 0xc100, 0x7c00}}, {DType::bfloat16, 16, {0x3f80, 0xc020, 0x7f80}}};
  const Scratch scratch;
  for (const auto& [dtype, type, bits] : halves) {
    TRACE(dtype);
    const proto::Bytes raw(reinterpret_cast<const char*>(bits.data()), 6);
    std::ofstream(scratch.path("w.bin"), std::ios::binary) << raw;
    const auto listed = field(5, bits[0]) + field(5, bits[1]) + field(5, bits[2]);
    const auto external = field(14, 1) + field(13, field(1, "location") + field(2, "w.bin"));
    for (const proto::Bytes& data : {field(9, raw), listed, external}) {
      const auto graph = field(5, proto::tensor_header("w", {3}, type) + data) + proto::output("w");
      const GpuArray w = onnx::Model(scratch.file_with(proto::model(graph)))({})[0];
      EXPECT_EQ(w.dtype(), dtype);
      EXPECT_TRUE(holds(w, {3}, {1, -2.5, inf}));
    }
  }
}

DEVICE_TEST(OnnxLoading, HalfWeightsLeaveTheFilesArithmeticInFloat32) {
  // A mask as BERT has it, and a size that passes through floats. No half holds the first, or 2049.
  const GpuArray lowest = full({}, std::numeric_limits<float>::lowest());
  for (const auto& stored : {proto::constant("lowest", lowest), initializer("lowest", lowest)}) {
    for (const DType dtype : {DType::float16, DType::bfloat16}) {
      TRACE(dtype);
      onnx::Model model =
          proto::load(proto::input("x") + stored + initializer("w", ones({1})) + initializer("factor", full({}, 0.1)) +
                      node("Mul", {"x", "lowest"}, {"mask"}) + node("Add", {"mask", "w"}, {"a"}) +
                      node("Mul", {"a", "factor"}, {"b"}) + node("Shape", {"x"}, {"shape"}) +
                      node("Cast", {"shape"}, {"real"}, proto::attribute("to", 1)) +
                      node("Cast", {"real"}, {"to"}, proto::attribute("to", 7)) + node("Reshape", {"b", "to"}, {"y"}) +
                      proto::output("y"));
      model.to(dtype);
      model.load_state({{"factor", full({}, 3, dtype)}}, {.strict = false});
      EXPECT_TRUE(same(model({zeros({2049}, dtype)})[0], full({2049}, 3, dtype)));
    }
  }
}

DEVICE_TEST(OnnxLoading, FollowsABufferFromOnePartOfAnArrayToAnother) {
  onnx::Model model = proto::load(initializer("factor", full({}, 1)) + proto::output("factor"));
  const GpuArray factors = array({2.0F, 3.0F});
  for (const int i : {0, 1}) {
    model.load_state({{"factor", factors[i]}});
    EXPECT_TRUE(holds(model({})[0], {}, {2.0 + i}));
  }
}

// The embeddings that scripts/onnx_peers.py recorded.
DEVICE_TEST(OnnxLoading, MiniLmGivesOnnxRuntimesEmbeddings) {
  const char* folder = std::getenv("WEFT_MINILM_DIR");
  if (folder == nullptr) GTEST_SKIP() << "set WEFT_DOWNLOAD_TESTS for ./dev test to run this";
  const onnx::Model model(folder + std::string("/onnx/model.onnx"));
  const Fields record = load_npz(folder + std::string("/record.npz"));
  Arrays inputs;
  for (const std::string& name : model.input_names()) inputs.push_back(record.at(name));
  EXPECT_LT(max(abs(model(inputs)[0] - record.at(model.output_names()[0]))).item<double>(), 1e-4);
}

}  // namespace
}  // namespace weft::test
