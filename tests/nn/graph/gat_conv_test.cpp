#include <cmath>

#include "graph/topology.hpp"
#include "support/host.hpp"
#include "support/test.hpp"
#include "weft/graph/featured_graph.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

// Node 5 has no edges.
Graph six_nodes() { return {6, array({0, 1, 2, 3, 4, 0}), array({1, 2, 0, 4, 3, 3})}; }

// A layer of width 1 that gives equal scores, and so averages its neighbours.
nn::GATConv averaging(bool add_self_loops) {
  nn::GATConv layer(1, 1, {.add_self_loops = add_self_loops, .bias = false});
  layer.load_state({{"att_src", zeros({1, 1, 1})}, {"att_dst", zeros({1, 1, 1})}, {"lin.weight", ones({1, 1})}});
  return layer;
}

GpuArray column(const Values& values) { return make(values, {values.size(), 1}, DType::float32); }

DEVICE_TEST(GatConv, NormalisesAtTheTarget) {
  const Graph graph(3, array({0, 1, 0}), array({2, 2, 1}));
  EXPECT_TRUE(holds(averaging(false).attend(graph, column({2, 4, 8})).attention, {3, 1}, {0.5, 0.5, 1}));
  EXPECT_TRUE(holds(averaging(false)(graph, column({2, 4, 8})), {3, 1}, {0, 2, 3}));
}

DEVICE_TEST(GatConv, DoesNotDoubleALoop) {
  const Graph graph(2, array({0, 1}), array({0, 0}));
  const nn::Attended attended = averaging(true).attend(graph, column({2, 4}));
  EXPECT_TRUE(holds(stack({attended.graph.sources(), attended.graph.targets()}), {2, 3}, {1, 0, 1, 0, 0, 1}));
  EXPECT_TRUE(holds(attended.attention, {3, 1}, {0.5, 0.5, 1}));
  EXPECT_TRUE(holds(averaging(true)(graph, column({2, 4})), {2, 1}, {3, 4}));
}

DEVICE_TEST(GatConv, AddsNoLoopFromAMissingSource) {
  const Graph graph = with_two_kinds(Graph::bipartite(2, 4, array({0, 1}), array({1, 3})), false);  // a reversed block
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(
        holds(averaging(true)(graph, nn::NodePair{column({2, 4}), column({9, 9, 9, 9})}), {4, 1}, {2, 3, 0, 4}));
  }
}

DEVICE_TEST(GatConv, TakesEdgeFeaturesWithMoreTargetsThanSources) {
  const Graph graph = with_two_kinds(Graph::bipartite(2, 4, array({0, 1, 1}), array({1, 3, 1})), false);
  nn::GATConv layer(1, 1, {.edge_dim = 1});
  layer.to(DType::float64);
  const auto function = [&](const Arrays& in) { return layer(graph, nn::NodePair{in[0], in[1]}, in[2]); };
  const Arrays at{randn({2, 1}, DType::float64), randn({4, 1}, DType::float64), randn({3, 1}, DType::float64)};
  EXPECT_TRUE(passed(gradcheck(function, at)));
  const GpuArray fused = function(at);
  const Composed scope;
  EXPECT_TRUE(near(fused, function(at), 1e-13));
}

DEVICE_TEST(GatConv, TakesGraphsWithoutEdgesOrNodes) {
  const nn::GATConv bare(4, 3, {.add_self_loops = false, .bias = false}), looped(4, 3, {.heads = 2, .edge_dim = 2});
  const Graph no_edges(3, arange(0), arange(0));
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    Tape tape;
    const GpuArray x = tape.watch(randn({3, 4}));
    const GpuArray nothing = looped(Graph(), zeros({0, 4}), zeros({0, 2})), output = bare(no_edges, x);
    EXPECT_TRUE(same(output, zeros({3, 3})));
    EXPECT_EQ(nothing.shape(), (Shape{0, 6}));
    EXPECT_TRUE(near(looped(no_edges, x, zeros({0, 2})), matmul(x, transpose(looped.parameter("lin.weight"))), 1e-6));
    const Gradients gradients = tape.gradients(sum(output) + sum(nothing));
    EXPECT_TRUE(same(gradients[x], zeros({3, 4})));
    EXPECT_TRUE(same(gradients[looped.parameter("att_src")], zeros({1, 2, 3})));
  }
}

DEVICE_TEST(GatConv, GivesAttentionThatSumsToOneAtEachTarget) {
  const nn::Attended attended = nn::GATConv(4, 3, {.heads = 2}).attend(six_nodes(), randn({6, 4}));
  EXPECT_TRUE(near(scatter(attended.attention, attended.graph.targets(), 6), ones({6, 2}), 1e-6));
}

DEVICE_TEST(GatConv, GivesDifferentiableAttention) {
  nn::GATConv layer(1, 2);
  layer.to(DType::float64);
  const auto attention = [&](const Arrays& in) { return layer.attend(six_nodes(), in[0]).attention; };
  EXPECT_TRUE(passed(gradcheck(attention, {randn({6, 1}, DType::float64)})));
}

DEVICE_TEST(GatConv, DropsAttentionOnlyWhileTraining) {
  nn::GATConv layer(4, 3, {.heads = 4, .dropout = 0.25, .bias = false});
  const GpuArray x = randn({6, 4});
  seed(2);
  const nn::Attended dropped = layer.attend(six_nodes(), x);
  seed(2);
  EXPECT_TRUE(near(layer(six_nodes(), x), dropped.output, 1e-5));
  EXPECT_FALSE(near(layer(six_nodes(), x), dropped.output, 1e-5)) << "each call draws a new mask";

  const GpuArray messages =
      gather(reshape(matmul(x, transpose(layer.parameter("lin.weight"))), {6, 4, 3}), dropped.graph.sources());
  const GpuArray expected = scatter(messages * reshape(dropped.attention, {-1, 4, 1}), dropped.graph.targets(), 6);
  EXPECT_TRUE(near(dropped.output, reshape(expected, {6, 12}), 1e-5));

  layer.eval();
  const GpuArray whole = layer.attend(six_nodes(), x).attention;
  EXPECT_GT(min(whole).item<double>(), 0);
  EXPECT_TRUE(near(dropped.attention, where(dropped.attention == 0, 0, whole / 0.75), 1e-6));
  EXPECT_NEAR(mean(dropped.attention == 0).item<double>(), 0.25, 0.24);
  EXPECT_TRUE(same(layer(six_nodes(), x), layer(six_nodes(), x)));
}

DEVICE_TEST(GatConv, ThatDropsEverythingGivesZeros) {
  const nn::GATConv layer(4, 3, {.dropout = 1, .bias = false});
  EXPECT_TRUE(same(layer(six_nodes(), randn({6, 4})), zeros({6, 3})));
  EXPECT_TRUE(same(grad([&](const GpuArray& x) { return sum(layer(six_nodes(), x)); }, randn({6, 4})), zeros({6, 4})));
}

DEVICE_TEST(GatConv, TakesStridedFeaturesAndAGraphOnTheHost) {
  const nn::GATConv layer(4, 3, {.heads = 2, .edge_dim = 2});
  const Graph graph = six_nodes().to(Device::cpu());
  const Host x = Dice(1).numbers({6, 4}, DType::float32), edges = Dice(2).numbers({6, 2}, DType::float32);
  for (const Layout layout : all_layouts) {
    const GpuArray expected = layer(six_nodes(), laid_out(fitted(x, layout), DType::float32),
                                    laid_out(fitted(edges, layout), DType::float32));
    const GpuArray output = layer(graph, laid_out(x, DType::float32, layout), laid_out(edges, DType::float32, layout));
    EXPECT_TRUE(near(output, expected, 1e-5)) << layout;
    EXPECT_EQ(output.device(), default_device());
  }
}

DEVICE_TEST(GatConv, PromotesFeaturesOfOtherDtypes) {
  nn::GATConv layer(4, 3, {.edge_dim = 2});
  const GpuArray x = randint(0, 2, {6, 4}), edges = randint(0, 2, {6, 2});
  layer.to(DType::float64);
  const GpuArray expected = layer(six_nodes(), x.to(DType::float64), edges.to(DType::float64));
  layer.to(DType::float32);
  for (const DType of_nodes : {DType::boolean, DType::float32, DType::float64}) {
    for (const DType of_edges : {DType::int32, DType::float64}) {
      const GpuArray output = layer(six_nodes(), x.to(of_nodes), edges.to(of_edges));
      EXPECT_TRUE(near(output, expected, 1e-5)) << of_nodes << " and " << of_edges;
    }
  }
}

DEVICE_TEST(GatConv, KeepsANanToTheNodesThatItReaches) {
  const Graph graph(4, array({0, 1}), array({1, 2}));
  const GpuArray x = column({2, 4, 8, not_a_number});
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(averaging(false)(graph, x), {4, 1}, {0, 2, 4, 0}));
    EXPECT_TRUE(holds(averaging(true)(graph, x), {4, 1}, {2, 3, 6, not_a_number}));
  }
}

DEVICE_TEST(GatConv, StartsFromGlorotWeightsAndAZeroBias) {
  const nn::GATConv layer(30, 40, {.heads = 5, .edge_dim = 10});
  const std::map<std::string, double> fans{
      {"lin.weight", 230}, {"lin_edge.weight", 210}, {"att_src", 45}, {"att_dst", 45}, {"att_edge", 45}};
  for (const auto& [name, fan] : fans) {
    const Values weights = values(layer.parameter(name));
    const double bound = std::sqrt(6 / fan);
    EXPECT_NEAR(max_of(weights), 0.95 * bound, 0.05 * bound) << name;
    EXPECT_NEAR(min_of(weights), -0.95 * bound, 0.05 * bound) << name;
  }
  EXPECT_TRUE(same(layer.parameter("bias"), zeros({200})));
}

DEVICE_TEST(GatConv, RefusesBadOptions) {
  EXPECT_ERROR(ValueError, nn::GATConv(4, 3, {.heads = 0}), "GATConv", "heads", "0");
  EXPECT_ERROR(ValueError, nn::GATConv(4, -3), "GATConv", "-3");
  EXPECT_ERROR(ValueError, nn::GATConv(-4, 3), "GATConv", "-4");
  EXPECT_ERROR(ValueError, nn::GATConv(4, 3, {.dropout = 1.5}), "GATConv", "1.5");
  EXPECT_ERROR(ValueError, nn::GATConv(4, 3, {.edge_dim = -2}), "GATConv", "-2");
}

DEVICE_TEST(GatConv, RefusesFeaturesThatDoNotFit) {
  const nn::GATConv plain(4, 3), with_edges(4, 3, {.edge_dim = 2});
  const Graph graph = six_nodes(), wide = Graph::bipartite(2, 5, array({0}), array({3}));
  const GpuArray x = ones({6, 4});
  EXPECT_ERROR(ShapeError, plain(graph, ones({5, 4})), "GATConv", "(5, 4)", "6");
  EXPECT_ERROR(ShapeError, plain(graph, ones({6, 7})), "GATConv", "(6, 7)", "4");
  EXPECT_ERROR(ShapeError, plain(graph, ones({6})), "GATConv", "(6)");
  EXPECT_ERROR(ShapeError, plain(wide, nn::NodePair{ones({2, 4}), ones({3, 4})}), "GATConv", "(3, 4)", "5");
  EXPECT_ERROR(ShapeError, plain(wide, ones({2, 4})), "GATConv", "5");
  EXPECT_ERROR(ValueError, plain(graph, x, ones({6, 2})), "GATConv", "edge_dim");
  EXPECT_ERROR(ValueError, with_edges(graph, x), "GATConv", "edge_dim");
  EXPECT_ERROR(ShapeError, with_edges(graph, x, ones({7, 2})), "GATConv", "(7, 2)", "6");
  EXPECT_ERROR(ShapeError, with_edges(graph, x, ones({6, 3})), "GATConv", "(6, 3)", "2");
  if (on_gpu()) {
    EXPECT_ERROR(DeviceError, plain(graph, x.to(Device::cpu())), "cpu", "gpu:0");
  }
}

DEVICE_TEST(TwoGatLayers, TrainAndLeaveTheGraphAsItWas) {
  const FeaturedGraph data(six_nodes(), {{"x", randn({6, 4})}}, {{"e", randn({6, 3})}});
  const GpuArray labels = array({0, 0, 0, 1, 1, 1});
  const Host edge_field = on_host(data.edge("e"));
  const nn::Chain model(nn::GATConv(4, 8, {.heads = 2, .edge_dim = 3}), elu, nn::GATConv(16, 2, {.edge_dim = 3}));
  nn::Adam adam(model.parameters(), {.lr = 0.05});
  Values losses;
  for (int step = 0; step < 40; ++step) {
    Tape tape;
    const GpuArray loss = nn::cross_entropy(model(data.graph(), data.node("x"), data.edge("e")), labels);
    adam.step(tape.gradients(loss));
    losses.push_back(loss.item<double>());
  }
  EXPECT_LT(losses.back(), 0.5 * losses.front());
  EXPECT_EQ(data.graph().num_edges(), 6);
  EXPECT_EQ(data.node_fields().size() + data.edge_fields().size(), 2);
  EXPECT_TRUE(matches(data.edge("e"), edge_field));
}

DEVICE_TEST(TwoGatLayers, HaveSecondDerivatives) {
  const Graph graph = six_nodes();
  nn::Chain model(nn::GATConv(4, 3, {.heads = 2}), elu, nn::GATConv(6, 2));
  model.to(DType::float64);
  EXPECT_TRUE(passed(
      gradcheck([&](const Arrays& in) { return model(graph, in[0]); }, {randn({6, 4}, DType::float64)}, {.order = 2})));
}

DEVICE_TEST(AttendedGraph, CanBeFedBackWithoutGrowing) {
  const Graph graph(3, array({0, 1}), array({1, 1}));
  const nn::GATConv layer(2, 2);
  const GpuArray x = randn({3, 2}), expected = layer(graph, x);
  Graph looped = layer.attend(graph, x).graph;
  const Index before = memory_stats(Device::cpu()).live_bytes;
  for (int round = 0; round < 3; ++round) looped = layer.attend(looped, x).graph;
  EXPECT_EQ(memory_stats(Device::cpu()).live_bytes, before);
  EXPECT_TRUE(same(layer(looped, x), expected));
}

}  // namespace
}  // namespace weft::test
