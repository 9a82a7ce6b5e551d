#include "support/layer_gradchecks.hpp"
#include "support/test.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

std::vector<std::string> names_of(const nn::Module& module) {
  std::vector<std::string> names;
  for (const auto& named : module.named_parameters()) names.push_back(named.first);
  return names;
}

// The score of an edge is -|source - target|, so each target prefers the source nearest to it. GAT cannot do that.
DEVICE_TEST(GatV2Conv, RanksSourcesDifferentlyForEachTarget) {
  nn::GATv2Conv layer(1, 1, {.negative_slope = -1, .add_self_loops = false, .bias = false});
  layer.load_state({{"att", -ones({1, 1, 1})}, {"lin_l.weight", ones({1, 1})}, {"lin_r.weight", -ones({1, 1})}});
  const Graph graph = Graph::bipartite(2, 3, array({0, 1, 0, 1}), array({0, 0, 1, 1}));
  const nn::NodePair x{array({1000.F, 5000.F}, {2, 1}), array({900.F, 4000.F, 7.F}, {3, 1})};
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(layer.attend(graph, x).attention, {4, 1}, {1, 0, 0, 1}));
    EXPECT_TRUE(holds(layer(graph, x), {3, 1}, {1000, 5000, 0}));
  }
}

DEVICE_TEST(GatV2Conv, HasItsParametersInPyGsOrderAndSharedOnesOnce) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(names_of(nn::GATv2Conv(3, 2, {.edge_dim = 1, .residual = true})),
            (Names{"att", "bias", "lin_l.weight", "lin_l.bias", "lin_r.weight", "lin_r.bias", "lin_edge.weight",
                   "res.weight"}));
  const nn::GATv2Conv shared(3, 2, {.share_weights = true});
  EXPECT_EQ(names_of(shared), (Names{"att", "bias", "lin_l.weight", "lin_l.bias"}));
  EXPECT_TRUE(same(shared.state().at("lin_r.bias"), shared.parameter("lin_l.bias")));
}

DEVICE_TEST(GatV2Conv, ShowsTheAttentionThatItDropped) {
  nn::GATv2Conv layer(4, 3, {.heads = 8, .dropout = 0.5, .bias = false});
  const GpuArray x = randn({4, 4});
  const nn::Attended dropped = layer.attend(small_graph(), x);
  const GpuArray sources = reshape(matmul(x, transpose(layer.parameter("lin_l.weight"))), {4, 8, 3});
  const GpuArray messages = gather(sources, dropped.graph.sources()) * unsqueeze(dropped.attention, 2);
  EXPECT_TRUE(near(dropped.output, reshape(scatter(messages, dropped.graph.targets(), 4), {4, 24}), 1e-5));
  EXPECT_NEAR(mean(dropped.attention == 0).item<double>(), 0.5, 0.25);
  layer.eval();
  const GpuArray whole = layer.attend(small_graph(), x).attention;
  EXPECT_TRUE(near(dropped.attention, where(dropped.attention == 0, 0, 2 * whole), 1e-6));
}

DEVICE_TEST(GatV2Conv, TakesGraphsWithoutEdgesOrNodesAndFeaturesOfAnyDtype) {
  const nn::GATv2Conv bare(4, 3, {.add_self_loops = false}), looped(4, 3, {.heads = 2, .edge_dim = 2});
  const auto output = [&](const GpuArray& x) { return bare(Graph(3, arange(0), arange(0)), x); };
  EXPECT_TRUE(same(output(randn({3, 4})), zeros({3, 3})));
  EXPECT_TRUE(same(grad([&](const GpuArray& x) { return sum(output(x)); }, randn({3, 4})), zeros({3, 4})));
  EXPECT_EQ(looped(Graph(), zeros({0, 4}), zeros({0, 2})).shape(), (Shape{0, 6}));

  const GpuArray x = randint(0, 2, {4, 4}), edges = randint(0, 2, {5, 2});
  const GpuArray expected = looped(small_graph(), x.to(DType::float32), edges.to(DType::float32));
  EXPECT_TRUE(same(looped(small_graph(), x, edges.to(DType::float64)), expected));
  EXPECT_TRUE(near(looped(small_graph(), x.to(DType::float64), edges), expected, 1e-5));
}

DEVICE_TEST(GatV2Conv, GivesTheSameGradientsBehindACheckpoint) {
  const nn::GATv2Conv layer(2, 3, {.heads = 2, .dropout = 0.4});
  const GpuArray x = randn({4, 2});
  const Function call = [&](const Arrays& in) { return layer(small_graph(), in[0]); };
  const auto gradient = [&](bool replays) {
    seed(2);
    Tape tape;
    return tape.gradients(sum(sin(replays ? checkpoint(call, {x}) : call({x}))))[layer.parameter("att")];
  };
  EXPECT_TRUE(same(gradient(true), gradient(false)));
}

DEVICE_TEST(GatV2Conv, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(ValueError, nn::GATv2Conv(4, 3, {.heads = 0}), "GATv2Conv", "heads", "0");
  EXPECT_ERROR(ValueError, nn::GATv2Conv(4, 3, {.fill_value = inf}), "GATv2Conv", "fill_value", "inf");
  EXPECT_ERROR(ValueError, nn::GATv2Conv(4, 3, {.target_in = -1}), "GATv2Conv", "target_in", "-1");
  EXPECT_ERROR(ValueError, nn::GATv2Conv(4, 3, {.share_weights = true, .target_in = 5}), "share_weights", "4 and 5");
  const nn::GATv2Conv layer(4, 3, {.target_in = 2});
  EXPECT_ERROR(ShapeError, layer(small_graph(), ones({4, 4})), "GATv2Conv", "target", "(4, 2)");
  EXPECT_ERROR(ShapeError, layer(small_graph(), nn::NodePair{ones({3, 4}), ones({4, 2})}), "source", "(3, 4)");
  EXPECT_ERROR(ValueError, layer(small_graph(), nn::NodePair{ones({4, 4}), ones({4, 2})}, ones({5, 1})), "edge_dim");
  if (on_gpu()) {
    const GpuArray on_host = ones({4, 4}, DType::float32, Device::cpu());
    EXPECT_ERROR(DeviceError, nn::GATv2Conv(4, 3)(small_graph(), on_host), "GATv2Conv", "cpu", "gpu:0");
  }
}

bool add_gatv2() noexcept {
  LAYER(GATv2Conv, (1, 2, {.heads = 2, .dropout = 0.3, .bias = false}), layer(graph, in[0]), {4, 1});
  LAYER(GATv2Conv, (1, 2, {.edge_dim = 1, .share_weights = true, .residual = true}), layer(graph, in[0], in[1]), {4, 1},
        {5, 1});
  LAYER(GATv2Conv, (1, 2, {.bias = false}), layer.attend(graph, nn::NodePair{in[0], in[1]}).attention, {4, 1}, {4, 1});
  return true;
}
[[maybe_unused]] const bool gatv2_added = add_gatv2();

}  // namespace
}  // namespace weft::test
