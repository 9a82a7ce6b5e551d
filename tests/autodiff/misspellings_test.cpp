// Calls that would silently mean something else must not compile. Each stands beside the spelling that does.
#include <type_traits>

#include "support/test.hpp"
#include "weft/autodiff/ops/sorting.hpp"
#include "weft/autodiff/ops/statistics.hpp"
#include "weft/autodiff/subscripts.hpp"
#include "weft/graph/loaders/feature_store.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/pooling.hpp"

namespace weft::test {
namespace {

// Whether `expression` compiles for an `x` of this type.
#define COMPILES(Type, ...) \
  ([](auto call) { return std::is_invocable_v<decltype(call), Type>; }([](auto x) -> decltype(void(__VA_ARGS__)) {}))

TEST(Misspellings, OfShapesAndDevices) {
  EXPECT_TRUE(COMPILES(Shape, x.begin() + 1 == x.end()));
  EXPECT_FALSE(COMPILES(GpuArray, x.shape().begin()));
  EXPECT_FALSE(COMPILES(GpuArray, x.shape().end()));
  EXPECT_TRUE(COMPILES(Shape, x = Shape{3, 2}));
  EXPECT_FALSE(COMPILES(GpuArray, x.shape() = Shape{3, 2}));
  EXPECT_TRUE(COMPILES(Shape, x.push_back(1)));
  EXPECT_FALSE(COMPILES(GpuArray, x.shape().push_back(1)));
  EXPECT_TRUE(COMPILES(Device, x = Device::gpu()));
  EXPECT_FALSE(COMPILES(GpuArray, x.device() = Device::gpu()));
}

TEST(Misspellings, OfSubscripts) {
  EXPECT_TRUE(COMPILES(GpuArray, x[{0, 1}]));
  EXPECT_FALSE(COMPILES(GpuArray, x[{{0, 1}}]));
  EXPECT_TRUE(COMPILES(GpuArray, x[{Range(), 0}]));
  EXPECT_FALSE(COMPILES(GpuArray, x[{Range(), {0}}]));
  EXPECT_FALSE(COMPILES(Range, GpuArray()[(x, 0)]));
}

TEST(Misspellings, OfReductions) {
  EXPECT_TRUE(COMPILES(GpuArray, mean(x, {2, 3})));
  EXPECT_TRUE(COMPILES(GpuArray, mean(x, 2, true)));
  EXPECT_FALSE(COMPILES(GpuArray, mean(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, sum(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, max(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, min(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, logsumexp(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, prod(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, any(x, 2, 3)));
  EXPECT_FALSE(COMPILES(GpuArray, all(x, 2, 3)));
}

TEST(Misspellings, OfSorts) {
  EXPECT_TRUE(COMPILES(GpuArray, sort(x, Index{1})));
  EXPECT_FALSE(COMPILES(GpuArray, sort(x, true)));
  EXPECT_FALSE(COMPILES(GpuArray, argsort(x, true)));
}

TEST(Misspellings, OfAxes) {
  EXPECT_TRUE(COMPILES(GpuArray, softmax(x, std::size_t{1})));
  EXPECT_FALSE(COMPILES(GpuArray, softmax(x, 0.5)));
  EXPECT_FALSE(COMPILES(GpuArray, softmax(x, {})));
  EXPECT_TRUE(COMPILES(GpuArray, argmax(x, 1, true)));
  EXPECT_FALSE(COMPILES(GpuArray, argmax(x, true)));
  EXPECT_FALSE(COMPILES(GpuArray, argmax(x, {}, true)));
  EXPECT_FALSE(COMPILES(GpuArray, argmax(x, 0, 1)));
  EXPECT_TRUE(COMPILES(GpuArray, sum(x, Axes())));
  EXPECT_FALSE(COMPILES(GpuArray, sum(x, {})));
  EXPECT_FALSE(COMPILES(GpuArray, squeeze(x, {})));
  EXPECT_FALSE(COMPILES(GpuArray, topk(x, 2, true)));
  EXPECT_FALSE(COMPILES(GpuArray, x.size(0.5)));
}

TEST(Misspellings, OfRates) {
  EXPECT_TRUE(COMPILES(GpuArray, dropout(x, 0, true)));
  EXPECT_FALSE(COMPILES(GpuArray, dropout(x, true)));
  EXPECT_FALSE(COMPILES(GpuArray, dropout(x, true, 0.5)));
  EXPECT_TRUE(COMPILES(GpuArray, leaky_relu(x, 0.2F)));
  EXPECT_FALSE(COMPILES(GpuArray, leaky_relu(x, true)));
}

TEST(Misspellings, OfWindows) {
  EXPECT_TRUE(COMPILES(int, nn::MaxPool2d({x, x}, {.stride = {1, 1}})));
  EXPECT_FALSE(COMPILES(int, nn::MaxPool2d({x, x}, {1, 1})));
  EXPECT_FALSE(COMPILES(int, nn::AvgPool2d({x, x}, {1, 1})));
  EXPECT_TRUE(COMPILES(int, nn::Conv2d(3, 8, x, {.stride = 2, .padding = 1})));
  EXPECT_FALSE(COMPILES(int, nn::Conv2d(3, 8, x, {2, 2})));
}

TEST(Misspellings, OfFeatures) {
  EXPECT_TRUE(COMPILES(GpuArray, FeatureStore().add(FeatureKey::node("x"), x)));
  EXPECT_FALSE(COMPILES(Parameter, FeatureStore().add(FeatureKey::node("x"), x)));
}

}  // namespace
}  // namespace weft::test
