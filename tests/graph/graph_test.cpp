#include <cmath>

#include "support/test.hpp"
#include "weft/graph/featured_graph.hpp"
#include "weft/graph/ops/sparse_ops.hpp"

namespace weft::test {
namespace {

Graph path() { return {3, array({0, 1}), array({1, 2})}; }

DEVICE_TEST(Graph, KeepsItsEdgesAsGiven) {
  const GpuArray edge_index = array({3, 0, 0, 2, 1, 2, 2, 2}, {2, 4});
  const GpuArray pairs = array({3, 1, 0, 2, 0, 2, 2, 2}, {4, 2});
  for (const Graph& graph : {Graph(5, select(edge_index, 0, 0), select(edge_index, 0, 1).to(DType::int64)),
                             Graph::from_edge_index(5, edge_index), Graph::from_edge_index(5, transpose(pairs))}) {
    edge_softmax(graph, ones({4}));  // whatever this sorts is not the caller's to see
    EXPECT_EQ(graph.num_nodes(), 5);
    EXPECT_EQ(graph.num_edges(), 4);
    EXPECT_TRUE(same(graph.sources(), make({3, 0, 0, 2}, {4}, DType::int64)));
    EXPECT_TRUE(same(graph.targets(), make({1, 2, 2, 2}, {4}, DType::int64)));
    EXPECT_EQ(graph.targets().device(), default_device());
  }
}

DEVICE_TEST(Graph, IsEmptyByDefault) {
  const Graph graph;
  EXPECT_EQ(graph.num_nodes(), 0);
  EXPECT_EQ(graph.num_edges(), 0);
  EXPECT_TRUE(same(graph.sources(), arange(0)));
  EXPECT_TRUE(holds(edge_softmax(graph, ones({0, 2})), {0, 2}, {}));
}

DEVICE_TEST(Graph, NumbersTheSidesOfABipartiteGraphApart) {
  const Graph graph = Graph::bipartite(2, 4, array({0, 1}), array({3, 3}));
  EXPECT_EQ(graph.num_sources(), 2);
  EXPECT_EQ(graph.num_targets(), 4);
  EXPECT_ERROR(ValueError, graph.num_nodes(), "2", "4");
  EXPECT_ERROR(IndexError, Graph::bipartite(2, 4, array({3}), array({0})), "source", "3", "2");
  EXPECT_ERROR(IndexError, Graph::bipartite(4, 2, array({0}), array({3})), "target", "3", "2");
}

DEVICE_TEST(Graph, KeepsIdsBeyond32Bits) {
  const Index far = Index{1} << 33;
  const Graph graph(far + 1, array({far}), array({far - 1}));
  EXPECT_EQ(graph.sources().item<Index>(), far);
  EXPECT_EQ(graph.targets().item<Index>(), far - 1);
}

DEVICE_TEST(Graph, RefusesBadEdges) {
  EXPECT_ERROR(IndexError, Graph(3, array({0, 7}), array({1, 2})), "7", "3");
  EXPECT_ERROR(IndexError, Graph(3, array({0, 1}), array({1, -1})), "-1");
  EXPECT_ERROR(IndexError, Graph(3, arange(3), arange(3) + 1), "3");
  EXPECT_ERROR(IndexError, Graph(3, array({Index{1} << 32}), array({0})), "4294967296");
  EXPECT_ERROR(IndexError, Graph(0, array({0}), array({0})), "0");
  EXPECT_ERROR(ShapeError, Graph(3, array({0, 1}), array({1})), "(2)", "(1)");
  EXPECT_ERROR(ShapeError, Graph(3, array({0, 1}, {1, 2}), array({0, 1}, {1, 2})), "(1, 2)");
  EXPECT_ERROR(DTypeError, Graph(3, zeros({1}), array({0})), "float32");
  EXPECT_ERROR(ValueError, Graph(-2, arange(0), arange(0)), "-2");
  EXPECT_ERROR(ShapeError, Graph::from_edge_index(3, zeros({3, 2}, DType::int64)), "(3, 2)");
  EXPECT_ERROR(ShapeError, Graph::from_edge_index(3, array({0, 1})), "(2)");
}

DEVICE_TEST(Graph, SumsIntoEveryNodeEvenOneWithoutEdges) {
  const Graph graph(6, array({0, 1, 2, 3, 4}), array({1, 0, 0, 4, 3}));
  const GpuArray messages = gather(arange(6, DType::float32) + 1, graph.sources());
  EXPECT_TRUE(holds(scatter(messages, graph.targets(), graph.num_nodes()), {6}, {5, 1, 0, 5, 4, 0}));
}

GPU_TEST(Graph, FollowsItsFeaturesToAnyDevice) {
  const Graph mixed(3, array({0, 1}, Device::cpu()), array({2, 2}));
  EXPECT_EQ(mixed.targets().device(), Device::cpu());
  const Graph moved = mixed.to(Device::gpu());
  EXPECT_EQ(moved.device(), Device::gpu());
  EXPECT_EQ(moved.sources().device(), Device::gpu());
  EXPECT_EQ(mixed.device(), Device::cpu());
  for (const Graph& graph : {mixed, moved}) {
    for (const Device device : {Device::gpu(), Device::cpu()}) {
      const GpuArray weights = edge_softmax(graph, ones({2}, DType::float32, device));
      EXPECT_EQ(weights.device(), device);
      EXPECT_TRUE(holds(weights, {2}, {0.5, 0.5}));
    }
  }
}

DEVICE_TEST(EdgeSoftmax, NormalisesAtTheTargetDespiteExtremeScores) {
  const Graph graph(3, array({0, 1, 0, 1, 0, 1}), array({0, 0, 1, 1, 2, 2}));
  const double high = 1 / (1 + std::exp(-2.0)), slope = high * (1 - high);
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    const GpuArray scores = make({1, -1, -inf, 50, -inf, -inf}, {6}, DType::float32);
    EXPECT_TRUE(holds(edge_softmax(graph, scores), {6}, {0.8808, 0.1192, 0, 1, 0, 0}, 1e-5));
    EXPECT_TRUE(holds(edge_softmax(graph, scores - 1e6), {6}, {high, 1 - high, 0, 1, 0, 0}, 1e-6));
    const auto weighted = [&](const GpuArray& in) { return sum(edge_softmax(graph, in) * arange(6)); };
    EXPECT_TRUE(holds(grad(weighted, scores), {6}, {-slope, slope, 0, 0, 0, 0}, 1e-6));
  }
}

DEVICE_TEST(FeaturedGraph, ChecksEachFieldByName) {
  EXPECT_ERROR(ShapeError, FeaturedGraph(path(), {{"colour", ones({2, 4})}}), "colour", "(2, 4)", "3");
  EXPECT_ERROR(ShapeError, FeaturedGraph(path(), {{"colour", ones({})}}), "colour", "()");
  EXPECT_ERROR(ShapeError, FeaturedGraph(path(), {}, {{"weight", ones({3})}}), "weight", "(3)", "2");
  const FeaturedGraph data(path(), {{"colour", ones({3})}, {"size", ones({3, 0})}}, {{"weight", ones({2})}});
  EXPECT_ERROR(ShapeError, data.with_node("age", ones({4})), "age", "(4)");
  EXPECT_ERROR(ShapeError, data.with_edge("age", ones({3})), "age", "(3)");
  EXPECT_ERROR(KeyError, data.node("color"), "color", "colour", "size");
  EXPECT_ERROR(KeyError, data.edge("colour"), "colour", "weight");
  EXPECT_ERROR(KeyError, FeaturedGraph().node("x"), "x");
}

DEVICE_TEST(FeaturedGraph, HasANodeRowForEachSourceOfABipartiteGraph) {
  const Graph graph = Graph::bipartite(4, 2, array({3}), array({1}));
  EXPECT_EQ(FeaturedGraph(graph, {{"x", ones({4})}}).node("x").size(), 4);
  EXPECT_ERROR(ShapeError, FeaturedGraph(graph, {{"x", ones({2})}}), "x", "4");
}

DEVICE_TEST(FeaturedGraph, NeverChangesAndSharesItsFields) {
  const FeaturedGraph data(path(), {{"x", ones({3})}}, {}, {{"label", ones({7})}});
  const GpuArray x = zeros({3, 2}), weight = ones({2});
  const MemoryMeter meter;
  const FeaturedGraph changed = data.with_node("x", x).with_edge("weight", weight);
  EXPECT_EQ(meter.peak_bytes(), 0);
  EXPECT_TRUE(same(changed.node("x"), x));
  EXPECT_TRUE(same(changed.edge("weight"), weight));
  EXPECT_EQ(changed.graph_fields().count("label"), 1);
  EXPECT_TRUE(same(data.node("x"), ones({3})));
  EXPECT_TRUE(data.edge_fields().empty());
  static_assert(!std::is_reference_v<decltype(FeaturedGraph().node_fields())>);
}

DEVICE_TEST(FeaturedGraph, MovesEverythingAndPassesGradientsOn) {
  Tape tape;
  const GpuArray x = tape.watch(ones({3}));
  const FeaturedGraph moved =
      FeaturedGraph(path(), {{"x", x}}, {{"e", ones({2})}}, {{"g", ones({})}}).to(Device::cpu());
  for (const GpuArray& part :
       {moved.node("x"), moved.edge("e"), moved.graph_fields().at("g"), moved.graph().sources()}) {
    EXPECT_EQ(part.device(), Device::cpu());
  }
  EXPECT_TRUE(holds(tape.gradients(sum(moved.node("x") * 2))[x], {3}, {2, 2, 2}));
}

}  // namespace
}  // namespace weft::test
