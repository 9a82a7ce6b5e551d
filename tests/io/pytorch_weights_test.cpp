// Files that PyTorch wrote. tests/fixtures/weights.py makes them, and loads those that Weft leaves in WEFT_WEIGHTS_DIR.
#include <cmath>

#include "io/files.hpp"
#include "support/peers.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/layers/multihead_attention.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/layers/recurrent.hpp"

namespace weft::test {
namespace {

std::string from_pytorch(const std::string& name) {
  return source_path("tests/fixtures/weights/" + name + ".safetensors");
}

std::string for_pytorch(const Scratch& scratch, const std::string& name) {
  const char* folder = std::getenv("WEFT_WEIGHTS_DIR");
  return (folder == nullptr ? scratch.path(name) : folder + ('/' + name)) + ".safetensors";
}

template <class Layer>
GpuArray output_of(const Layer& layer, const GpuArray& x) {
  if constexpr (std::is_same_v<decltype(layer(x)), GpuArray>) {
    return layer(x);
  } else {
    return layer(x).output;
  }
}

template <class Layer>
void check_both_ways(const std::string& name, Layer layer) {
  SCOPED_TRACE(name);
  const Scratch scratch;
  const Fields theirs = load_safetensors(from_pytorch(name)), run = load_safetensors(from_pytorch(name + "_run"));
  const GpuArray x = run.at("input");
  output_of(layer, x);  // moves the running statistics
  layer.eval();
  save_safetensors(for_pytorch(scratch, name), layer.state());
  save_safetensors(for_pytorch(scratch, name + "_run"), {{"input", x}, {"output", output_of(layer, x)}});
  for (const auto& [key, ours] : load_safetensors(for_pytorch(scratch, name))) {
    EXPECT_EQ(ours.dtype(), theirs.at(key).dtype()) << key;
  }
  layer.load_state(theirs);
  EXPECT_TRUE(near(output_of(layer, x), run.at("output"), tolerance_of(DType::float32)));
}

DEVICE_TEST(PyTorchWeights, LoadByNameWithNoConversion) {
  check_both_ways("linear", nn::Chain(nn::Linear(3, 4), relu, nn::Linear(4, 2, {.bias = false})));
  check_both_ways("lstm", nn::LSTM(3, 2, {.layers = 2, .bidirectional = true}));
  check_both_ways("gru", nn::GRU(3, 2));
  check_both_ways("conv1d", nn::Conv1d(4, 2, 3, {.groups = 2}));
  check_both_ways("conv2d", nn::Chain(nn::Conv2d(2, 3, {3, 2}, {.padding = 1}), nn::BatchNorm(3)));
  check_both_ways("layer_norm", nn::LayerNorm(3));
  check_both_ways("attention", nn::MultiheadAttention(4, 2));
}

DEVICE_TEST(PyTorchWeights, OfEveryDtypeLoadExactly) {
  const Fields all = load_safetensors(from_pytorch("dtypes"));
  const Values whole{-128, -1, 0, 1, 2, 127}, unsigned_whole{128, 1, 0, 1, 2, 127};
  for (const char* name : {"int8", "int16", "int32"})
    EXPECT_TRUE(same(all.at(name), make(whole, {2, 3}, DType::int32)));
  EXPECT_TRUE(same(all.at("int64"), make(whole, {2, 3}, DType::int64)));
  EXPECT_TRUE(same(all.at("bool"), make({1, 1, 0, 1, 1, 1}, {2, 3}, DType::boolean)));
  EXPECT_TRUE(same(all.at("uint8"), make(unsigned_whole, {2, 3}, DType::uint8)));
  EXPECT_TRUE(same(all.at("uint16"), make(unsigned_whole, {2, 3}, DType::int32)));
  for (const char* name : {"uint32", "uint64"})
    EXPECT_TRUE(same(all.at(name), make(unsigned_whole, {2, 3}, DType::int64)));
  for (const std::string name : {"float16", "bfloat16", "float32", "float64"}) {
    EXPECT_EQ(all.at(name).dtype(), name == "float64" ? DType::float64 : DType::float32);
    EXPECT_TRUE(near(all.at(name), all.at(name + ".exact"), 0)) << name;
    EXPECT_TRUE(std::signbit(values(all.at(name))[1])) << name;
  }
  EXPECT_TRUE(holds(all.at("scalar"), {}, {2.5}));
  EXPECT_TRUE(holds(all.at("empty"), {0, 3}, {}));
  EXPECT_EQ(all.at("gewicht \"ä\"").device(), default_device());

  const Metadata metadata = load_safetensors_metadata(from_pytorch("dtypes"));
  EXPECT_EQ(metadata, (Metadata{{"format", "pt"}}));
  const Scratch scratch;
  save_safetensors(for_pytorch(scratch, "dtypes"), all, metadata);
}

}  // namespace
}  // namespace weft::test
