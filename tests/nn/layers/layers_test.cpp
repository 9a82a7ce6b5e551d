#include <cmath>

#include "support/host.hpp"
#include "support/test.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Linear, ActsOnTheLastAxisOfAnyRank) {
  nn::Linear layer(2, 1);
  layer.load_state({{"weight", array({10, 1}, {1, 2})}, {"bias", array({0.5})}});
  EXPECT_TRUE(holds(layer(array({1.0F, 2.0F})), {1}, {12.5}));
  EXPECT_TRUE(holds(layer(transpose(reshape(arange(4, DType::float32), {2, 1, 2}))), {2, 1, 1}, {2.5, 13.5}));
  EXPECT_TRUE(holds(layer(ones({0, 2})), {0, 1}, {}));
}

DEVICE_TEST(Linear, StartsAsPyTorchsDoes) {
  const nn::Linear layer(16, 300);
  for (const char* name : {"weight", "bias"}) {
    const Values weights = values(layer.parameter(name));
    EXPECT_NEAR(max_of(weights), 0.24, 0.01) << name;
    EXPECT_NEAR(min_of(weights), -0.24, 0.01) << name;
  }
  EXPECT_EQ(nn::Linear(2, 3, {.bias = false}).parameters().size(), 1);
}

DEVICE_TEST(Linear, RefusesBadWidths) {
  EXPECT_ERROR(ValueError, nn::Linear(-2, 3), "Linear", "-2");
  EXPECT_ERROR(ShapeError, nn::Linear(2, 3)(ones({5, 4})), "Linear", "(5, 4)", "2");
  EXPECT_ERROR(ShapeError, nn::Linear(1, 3)(ones({})), "Linear", "()");
}

DEVICE_TEST(Dropout, DropsOnlyWhileTraining) {
  nn::Dropout layer(0.5);
  const GpuArray x = ones({100}), dropped = layer(x);
  EXPECT_TRUE(holds(stack({min(dropped), max(dropped)}), {2}, {0, 2}));
  {
    const nn::Evaluating scope;
    EXPECT_TRUE(same(layer(x), x));
  }
  layer.eval();
  EXPECT_TRUE(same(layer(x), x));
  EXPECT_ERROR(ValueError, nn::Dropout(1.5), "Dropout", "1.5");
  EXPECT_ERROR(ValueError, nn::Dropout(not_a_number), "Dropout", "nan");
}

DEVICE_TEST(CrossEntropy, SurvivesExtremeAndMaskedLogits) {
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    const auto loss = [](const GpuArray& logits) { return nn::cross_entropy(logits, array({1, 0})); };
    const GpuArray logits = make({1000, -1000, 0, 1e6, -inf, 1e6}, {2, 3}, DType::float32);
    EXPECT_TRUE(holds(loss(logits), {}, {(2000 + std::log(2.0)) / 2}, 1e-6));
    EXPECT_TRUE(holds(grad(loss, logits), {2, 3}, {0.5, -0.5, 0, -0.25, 0, 0.25}, 1e-6));
  }
}

Graph pair() { return {2, array({0}), array({1})}; }

DEVICE_TEST(Chain, RunsModulesAndFunctionsInOrder) {
  nn::Chain chain([](const GpuArray& x) { return x - 2; }, relu, nn::Linear(2, 1), nn::Dropout(0.9));
  chain.append(nn::Chain(abs, nn::Linear(1, 1, {.bias = false})));
  chain.load_state({{"2.weight", array({-1, -10}, {1, 2})}, {"2.bias", array({1})}, {"4.1.weight", full({1, 1}, 2)}});
  chain.eval();
  EXPECT_TRUE(holds(chain(array({1.0F, 5.0F})), {1}, {58}));
  EXPECT_TRUE(holds(chain(pair(), array({1.0F, 5.0F})), {1}, {58}));
  EXPECT_TRUE(same(nn::Chain()(ones({2})), ones({2})));
}

DEVICE_TEST(Chain, WorksAfterAMove) {
  auto original = std::make_unique<nn::Chain>(nn::Linear(2, 2), tanh);
  const GpuArray expected = (*original)(ones({2}));
  const nn::Chain moved = std::move(*original);
  original.reset();
  EXPECT_TRUE(same(moved(ones({2})), expected));
}

DEVICE_TEST(Chain, HandsEdgeFeaturesOnlyToStepsThatTakeThem) {
  const auto counting = [](const Graph& graph, const GpuArray& x) { return x + graph.num_edges(); };
  const auto scaling = [](const Graph& /*graph*/, const GpuArray& x, const GpuArray& edges) { return x * edges; };
  const nn::Chain chain(counting, nn::Chain(scaling, counting), nn::Chain(counting), scaling);
  EXPECT_TRUE(chain.takes_edge_features());
  EXPECT_FALSE(nn::Chain(counting, relu).takes_edge_features());
  EXPECT_TRUE(holds(chain(pair(), ones({2, 1}), full({1, 1}, 10)), {2, 1}, {220, 220}));
}

DEVICE_TEST(Chain, MixesGatLayersWithAndWithoutEdgeFeatures) {
  const auto first = [] { return nn::GATConv(3, 2, {.edge_dim = 4}); };
  const auto second = [] { return nn::GATConv(2, 2); };
  const GpuArray x = randn({2, 3}), edges = randn({1, 4});
  seed(2);
  nn::Chain chain(first(), elu);
  chain.append(second());
  seed(2);
  const GpuArray hidden = elu(first()(pair(), x, edges));
  EXPECT_TRUE(same(chain(pair(), x, edges), second()(pair(), hidden)));
}

DEVICE_TEST(Chain, SaysWhatAStepLacks) {
  const auto scaling = [](const Graph& /*graph*/, const GpuArray& x, const GpuArray& edges) { return x * edges; };
  EXPECT_ERROR(ValueError, nn::Chain(relu, nn::GATConv(1, 1))(ones({2, 1})), "Chain", "step 1", "graph");
  EXPECT_ERROR(ValueError, nn::Chain(relu, scaling)(pair(), ones({2, 1})), "Chain", "step 1", "edge");
  EXPECT_ERROR(ValueError, nn::Chain(nn::GATConv(1, 1, {.edge_dim = 1}))(pair(), ones({2, 1})), "edge");
}

DEVICE_TEST(ChainSteps, MayBeMoveOnly) {
  nn::Chain chain([factor = std::make_unique<int>(3)](const GpuArray& x) { return x * *factor; });
  const nn::Chain moved(std::move(chain));
  EXPECT_TRUE(holds(moved(ones({1})), {1}, {3}));
}

}  // namespace
}  // namespace weft::test
