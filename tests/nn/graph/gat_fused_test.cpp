// The fused attention of GATConv and GATv2Conv against its composed definition.
#include <cmath>

#include "support/hub_graph.hpp"
#include "support/test.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

template <class Layer>
constexpr const char* op_of = std::is_same_v<Layer, nn::GATConv> ? "graph_attention" : "dynamic_attention";

// The output and every gradient, from the same weights, inputs and random numbers in any dtype.
template <class Layer>
Fields run(const Graph& graph, Index width, const nn::GATOptions& options, DType dtype, Route route) {
  seed(3);
  Layer layer(3, width, options);
  layer.to(dtype);
  const OnRoute scope(route);
  const Profile profile;
  Tape tape;
  const GpuArray x = tape.watch((rand({graph.num_nodes(), 3}) * 4 - 2).to(dtype));
  const GpuArray edge_features = tape.watch((rand({graph.num_edges(), options.edge_dim}) * 4 - 2).to(dtype));
  const GpuArray output = options.edge_dim > 0 ? layer(graph, x, edge_features) : layer(graph, x);
  const Gradients gradients = tape.pullback({output}, {(rand(output.shape()) - 0.5).to(dtype)});
  EXPECT_GT(profile.calls(op_of<Layer>, route), 0) << profile;
  EXPECT_EQ(profile.calls(op_of<Layer>, Route::composed) > 0, route == Route::composed) << profile;
  Fields results{{"output", output}, {"x", gradients[x]}, {"edge_features", gradients[edge_features]}};
  for (const auto& [name, parameter] : layer.named_parameters()) results[name] = gradients[parameter];
  return results;
}

// The reference runs in float64 on the CPU, which is also quick beside an emulated GPU.
template <class Layer = nn::GATConv>
void check_fused(const Graph& graph, Index width, const nn::GATOptions& options, std::initializer_list<DType> dtypes) {
  TRACE(options.heads << " heads of " << width << ", dropout " << options.dropout << ", edge_dim " << options.edge_dim
                      << ", self loops " << options.add_self_loops);
  const Fields expected = [&] {
    const OnCpu cpu;
    return run<Layer>(graph, width, options, DType::float64, Route::composed);
  }();
  for (const DType dtype : dtypes) {
    // The gradient of a weight is a sum over all edges, whose rounding errors add up like a random walk.
    const double tolerance = rounding(dtype) * std::sqrt(static_cast<double>(graph.num_edges()));
    for (const auto& [name, result] : run<Layer>(graph, width, options, dtype, Route::kernel)) {
      EXPECT_TRUE(near(result, expected.at(name), tolerance)) << name << " in " << dtype;
    }
  }
}

// Successive variants go through every mix of dropout, self loops and edge features.
nn::GATOptions variant(Index heads, int number) {
  return {.heads = heads,
          .concat = number % 5 != 4,
          .dropout = number % 2 == 0 ? 0.4 : 0,
          .add_self_loops = number / 2 % 2 == 0,
          .edge_dim = number % 3 == 1 ? 2 : 0};
}

DEVICE_TEST(FusedGat, MatchesForEveryHeadCountAndWidth) {
  const Graph graph = random_graph(23, 120);
  int number = 0;
  for (Index heads = 1; heads <= 16; ++heads) {
    for (const Index width : {1, 3, 7, 8, 16, 20, 33}) {
      check_fused(graph, width, variant(heads, number++), {DType::float32, DType::float64});
      if (testing::Test::HasFailure()) return;
    }
  }
}

DEVICE_TEST(FusedGat, MatchesForShapesAroundAWarp) {
  const Graph graph = random_graph(9, 50);
  int number = 0;
  for (const Shape& shape : std::vector<Shape>{
           {1, 1}, {1, 7}, {8, 8}, {3, 3}, {2, 16}, {5, 20}, {1, 33}, {16, 3}, {4, 64}, {35, 2}, {2, 130}}) {
    check_fused(graph, shape[1], variant(shape[0], number), {number % 3 == 2 ? DType::float64 : DType::float32});
    ++number;
  }
}

DEVICE_TEST(FusedGat, MatchesWithHubsAtBothEnds) {
  int number = 0;
  for (const Index hub : {257, 1100}) {
    TRACE("hubs of " << hub);
    const Graph graph = random_graph(20, 40, hub);
    check_fused(graph, 3, variant(2, number++), {DType::float32, DType::float64});
    check_fused(graph, 8, variant(8, number++), {DType::float32});
    check_fused(graph, 5, variant(3, 3 * number++ + 1), {DType::float64});
  }
}

CPU_TEST(FusedGat, MatchesOnAGraphThatTakesSeveralThreads) {
  const Graph graph = random_graph(2000, 20000, 9000);
  for (const int number : {0, 7}) check_fused(graph, 8, variant(4, number), {DType::float32, DType::float64});
}

DEVICE_TEST(FusedGat, SurvivesLargeScores) {
  nn::GATConv layer(1, 1, {.add_self_loops = false, .bias = false});
  layer.load_state({{"att_src", ones({1, 1, 1})}, {"att_dst", zeros({1, 1, 1})}, {"lin.weight", ones({1, 1})}});
  const Graph graph(4, array({0, 1, 2, 3}), array({0, 0, 1, 1}));
  const GpuArray x = make({1000, 3000, -5000, -9000}, {4, 1}, DType::float32);
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(layer(graph, x), {4, 1}, {3000, -5000, 0, 0}, 1e-6));
    EXPECT_TRUE(holds(grad([&](const GpuArray& in) { return sum(layer(graph, in)); }, x), {4, 1}, {0, 1, 1, 0}, 1e-6));
  }
}

// The product of such a score and the slope is inexact, and must be rounded alike wherever it is formed.
template <class Layer>
void check_lone_edges(Layer layer, const Fields& state) {
  layer.load_state(state);
  for (const DType dtype : float_dtypes) {
    layer.to(dtype);
    const GpuArray x = make({-1e8, -3e7, -1e20}, {3, 1}, dtype);
    EXPECT_TRUE(same(layer(Graph(3, arange(3), arange(3)), x), x));
  }
}

DEVICE_TEST(FusedGat, GivesALoneEdgeAllTheWeight) {
  const GpuArray one = ones({1, 1}), att = ones({1, 1, 1});
  const nn::GATOptions options{.add_self_loops = false, .bias = false};
  check_lone_edges(nn::GATConv(1, 1, options), {{"att_src", att}, {"att_dst", att * 0}, {"lin.weight", one}});
  check_lone_edges(nn::GATv2Conv(1, 1, options), {{"att", att}, {"lin_l.weight", one}, {"lin_r.weight", one * 0}});
}

DEVICE_TEST(FusedGat, HasSecondDerivativesInEveryInputAndWeight) {
  const Graph graph(3, array({0, 1, 1, 2}), array({0, 0, 2, 0}));
  nn::GATConv layer(2, 2, {.heads = 2, .dropout = 0.3, .edge_dim = 1});
  layer.to(DType::float64);
  Arrays at{randn({3, 2}, DType::float64), randn({4, 1}, DType::float64)};
  for (const Parameter& parameter : layer.parameters()) at.push_back(parameter);
  const auto function = [&](const Arrays& in) {
    Fields weights;
    for (const auto& named : layer.named_parameters()) weights.emplace(named.first, in[weights.size() + 2]);
    const nn::Substitute scope(layer, weights);
    return layer(graph, in[0], in[1]);
  };
  EXPECT_TRUE(passed(gradcheck(function, at, {.order = 2})));
}

template <class Layer>
void check_recorded_backward() {
  const Graph graph = random_graph(6, 20);
  const Layer layer(3, 2, {.heads = 2, .dropout = 0.5});
  const GpuArray x = randn({6, 3});
  const auto loss = [&](const GpuArray& in) {
    seed(4);
    GpuArray total = sum(sin(layer(graph, in)));
    rand({5});  // the stream moves on before the backward pass
    return total;
  };
  const GpuArray plain = grad(loss, x);
  const GpuArray next = rand({5});
  Tape outer;
  EXPECT_TRUE(near(grad(loss, outer.watch(x)), plain, 1e-5));
  EXPECT_TRUE(same(rand({5}), next)) << "the backward pass drew random numbers";
}

DEVICE_TEST(FusedGat, GivesTheSameGradientWhenItsBackwardPassIsRecorded) {
  check_recorded_backward<nn::GATConv>();
  check_recorded_backward<nn::GATv2Conv>();
}

DEVICE_TEST(FusedGat, NeverHoldsAnArrayOfEdgesByFeatures) {
  const Index nodes = on_gpu() ? 16 : 200, edges = 200 * nodes, heads = 4, width = 32;
  const Graph graph = random_graph(nodes, edges);
  const nn::GATConv layer(4, width, {.heads = heads, .dropout = 0.5});
  const GpuArray x = randn({nodes, 4});
  const MemoryMeter first;
  grad([&](const GpuArray& in) { return sum(layer(graph, in)); }, x);
  EXPECT_LT(first.peak_bytes(), 4 * edges * heads * width / 5);

  const MemoryMeter saved;  // now without the graph's own tables
  Tape tape;
  const GpuArray output = layer(graph, x);
  EXPECT_LT(saved.live_bytes(), 4 * 4 * nodes * heads * width) << "more than node arrays are kept";
}

DEVICE_TEST(FusedGatV2, MatchesForNarrowAndWideHeads) {
  const Graph graph = random_graph(9, 30);
  int number = 0;
  for (const Shape& shape : std::vector<Shape>{
           {1, 1}, {3, 1}, {11, 1}, {2, 2}, {1, 7}, {8, 8}, {3, 3}, {2, 20}, {1, 33}, {2, 64}, {1, 133}}) {
    check_fused<nn::GATv2Conv>(graph, shape[1], variant(shape[0], number++), {DType::float32, DType::float64});
  }
}

DEVICE_TEST(FusedGatV2, MatchesWithHubsAtBothEnds) {
  const Graph graph = on_gpu() ? random_graph(20, 20, 300) : random_graph(500, 4000, 2000);
  check_fused<nn::GATv2Conv>(graph, 8, variant(2, 0), {DType::float32});
  check_fused<nn::GATv2Conv>(graph, 3, variant(3, 1), {DType::float64});
}

DEVICE_TEST(FusedGatV2, HoldsAnArrayOfEdgesByFeaturesOnlyForEdgeFeaturesAndBriefly) {
  const Index nodes = on_gpu() ? 4 : 100, edges = 100 * nodes, heads = 2, width = 64;
  const Index node_bytes = 4 * nodes * heads * width, edge_bytes = 4 * edges * heads * width;
  const Graph graph = random_graph(nodes, edges);
  const GpuArray x = randn({nodes, 4}), edge_features = randn({edges, 1});
  const nn::GATv2Conv plain(4, width, {.heads = heads, .dropout = 0.5});
  const nn::GATv2Conv with_edges(4, width, {.heads = heads, .add_self_loops = false, .edge_dim = 1});

  const MemoryMeter without;
  grad([&](const GpuArray& in) { return sum(plain(graph, in)) + sum(plain.attend(graph, in).attention); }, x);
  EXPECT_LT(without.peak_bytes(), edge_bytes / 2);
  const MemoryMeter with;
  grad([&](const GpuArray& in) { return sum(with_edges(graph, in, edge_features)); }, x);
  EXPECT_LT(with.peak_bytes(), 3 * edge_bytes / 2);

  const MemoryMeter saved;  // now without the graph's own tables
  Tape tape;
  const Arrays outputs{plain(graph, x), with_edges(graph, x, edge_features)};
  EXPECT_LT(saved.live_bytes(), 7 * node_bytes) << "more than each layer's sources, targets and output are kept";
}

}  // namespace
}  // namespace weft::test
