// What the graph layers do at the edges of their domain, what they cost, and how they refuse bad input.
#include <thread>

#include "emulator/counters.hpp"
#include "support/layer_gradchecks.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/edge_conv.hpp"
#include "weft/nn/graph/gated_graph_conv.hpp"
#include "weft/nn/graph/gcn_conv.hpp"
#include "weft/nn/graph/gin_conv.hpp"
#include "weft/nn/graph/graph_gru.hpp"
#include "weft/nn/graph/rgcn_conv.hpp"
#include "weft/nn/graph/sage_conv.hpp"
#include "weft/nn/graph/transformer_conv.hpp"
#include "weft/nn/layers/recurrent.hpp"

namespace weft::test {
namespace {

Graph without_edges(Index nodes) { return {nodes, arange(0), arange(0)}; }
Graph small_block() { return Graph::bipartite(4, 2, array({3, 2, 0}), array({0, 0, 1})); }

// A layer from `width` features to as many, with whatever it takes for the edges made up.
struct Conv {
  std::string name;
  std::function<GpuArray(const GpuArray& x)> run;
};

template <class Layer, class... Edges>
Conv conv_of(const std::string& name, const Graph& graph, Layer layer, const Edges&... edges) {
  return {name, [=, kept = std::make_shared<Layer>(std::move(layer))](const GpuArray& x) {
            return (*kept)(graph, x, edges...);
          }};
}

// Those that form nothing of edges x features, and never wait.
std::vector<Conv> lean_convs(const Graph& graph, Index width) {
  const Index edges = graph.num_edges();
  return {conv_of("GCNConv", graph, nn::GCNConv(width, width)),
          conv_of("SAGEConv", graph, nn::SAGEConv(width, width)),
          conv_of("SAGEConv", graph, nn::SAGEConv(width, width, {.aggregate = Reduce::max})),
          conv_of("GINConv", graph, nn::GINConv(nn::Linear(width, width))),
          conv_of("TransformerConv", graph, nn::TransformerConv(width, width, {.edge_dim = 2}), randn({edges, 2})),
          conv_of("GatedGraphConv", graph, nn::GatedGraphConv(width, 1), rand({edges})),
          conv_of("RGCNConv", graph, nn::RGCNConv(width, width, 3), randint(0, 3, {edges}))};
}

std::vector<Conv> all_convs(const Graph& graph, Index width) {
  std::vector<Conv> convs = lean_convs(graph, width);
  convs.push_back(conv_of("GCNConv", graph, nn::GCNConv(width, width), rand({graph.num_edges()})));
  convs.push_back(conv_of("EdgeConv", graph, nn::EdgeConv(nn::Linear(2 * width, width))));
  return convs;
}

GpuArray gradient_of(const Conv& conv, const GpuArray& at) {
  Tape tape;
  const GpuArray x = tape.watch(at);
  return tape.gradients(sum(sin(conv.run(x))))[x];
}

DEVICE_TEST(Convs, RunWithoutEdgesAndWithoutNodes) {
  for (const Index nodes : {3, 0}) {
    const GpuArray x = randn({nodes, 2});
    for (const Conv& conv : all_convs(without_edges(nodes), 2)) {
      TRACE(conv.name << " on " << nodes << " nodes");
      for (const GpuArray& result : {conv.run(x), gradient_of(conv, x)}) {
        EXPECT_EQ(result.shape(), x.shape());
        EXPECT_TRUE(all(isfinite(result)).item<bool>());
      }
    }
    EXPECT_EQ(nn::GraphGRU(2, 4)(without_edges(nodes), stack({x, x})).shape(), (Shape{2, nodes, 4}));
  }
}

DEVICE_TEST(Convs, TakeSmallIntegersAndStridedViewsAsTheirValues) {
  const GpuArray x = make({200, 1, 100, 2, 250, 3, 7, 4}, {4, 2}, DType::float32);
  for (const Conv& conv : all_convs(small_graph(), 2)) {
    TRACE(conv.name);
    const GpuArray expected = conv.run(x);
    EXPECT_TRUE(same(conv.run(x.to(DType::uint8)), expected));
    EXPECT_TRUE(near(conv.run(transpose(contiguous(transpose(x)))), expected, 1e-4));
  }
}

DEVICE_TEST(Convs, NameThemselvesWhenXHasTheWrongShape) {
  for (const Conv& conv : all_convs(small_graph(), 2)) {
    EXPECT_ERROR(ShapeError, conv.run(ones({5, 2})), conv.name, "(5, 2)", "4 nodes");
    EXPECT_ERROR(ShapeError, conv.run(ones({4})), conv.name, "(4)");
  }
}

GPU_TEST(Convs, FollowTheFeaturesWithAGraphFromTheHostButNotWithTheirWeights) {
  const GpuArray x = randn({4, 2});
  for (const Conv& conv : all_convs(small_graph().to(Device::cpu()), 2)) {
    TRACE(conv.name);
    EXPECT_EQ(conv.run(x).device(), x.device());
    EXPECT_ERROR(DeviceError, conv.run(x.to(Device::cpu())), "cpu", "gpu");
  }
}

GPU_TEST(Convs, DoNotWaitInASteadyStep) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray x = randn({4, 2});
  for (const Conv& conv : lean_convs(small_graph(), 2)) {
    gradient_of(conv, x);
    const emulator::Counters step = emulator::count([&] { gradient_of(conv, x); });
    EXPECT_EQ(step.synchronizations, 0) << conv.name;
  }
}

CPU_TEST(Convs, FormNothingOfEdgesByFeatures) {
  const Index nodes = 20, edges = 20'000, width = 64, bytes = edges * width * 4;
  const GpuArray x = randn({nodes, width});
  for (const Conv& conv : lean_convs({nodes, randint(0, nodes, {edges}), randint(0, nodes, {edges})}, width)) {
    gradient_of(conv, x);
    const MemoryMeter meter;
    gradient_of(conv, x);
    EXPECT_LT(meter.peak_bytes(), bytes / 2) << conv.name;
  }
}

CPU_TEST(Convs, ShareAFreshGraphBetweenThreads) {
  const GpuArray x = randn({4, 2});
  for (const Conv& conv : all_convs(small_graph(), 2)) {
    GpuArray theirs;
    std::thread other([&] { theirs = conv.run(x); });
    const GpuArray ours = conv.run(x);
    other.join();
    EXPECT_TRUE(same(ours, theirs)) << conv.name;
  }
}

DEVICE_TEST(Convs, RunInAChainThatGivesEachTheEdgeArrayThatItTakes) {
  const Graph graph = small_graph();
  const GpuArray x = randn({4, 2});
  const auto check = [&](const GpuArray& edges, auto make_first, bool gcn_takes_them) {
    seed(2);
    const auto first = make_first();
    const nn::GCNConv second(2, 2);
    const nn::GINConv third(nn::Linear(2, 2));
    seed(2);
    nn::Chain chain(make_first(), relu);
    chain.append(nn::GCNConv(2, 2));
    chain.append(nn::GINConv(nn::Linear(2, 2)));
    const GpuArray hidden = relu(first(graph, x, edges));
    EXPECT_TRUE(same(chain(graph, x, edges),
                     third(graph, gcn_takes_them ? second(graph, hidden, edges) : second(graph, hidden))));
  };
  check(
      rand({5}), [] { return nn::GatedGraphConv(2, 1); }, true);
  check(
      array({0, 1, 1, 0, 0}), [] { return nn::RGCNConv(2, 2, 2); }, false);
  check(
      rand({5, 1}), [] { return nn::TransformerConv(2, 2, {.edge_dim = 1}); }, false);
}

DEVICE_TEST(TransformerConv, AttendsFromANodePair) {
  const Graph graph = small_block();
  const nn::NodePair x{randn({4, 3}), randn({2, 5})};
  const GpuArray edges = randn({3, 1});
  const nn::TransformerConv plain(3, 2, {.heads = 2, .target_in = 5});
  const nn::TransformerConv with_edges(3, 2, {.heads = 2, .edge_dim = 1, .target_in = 5});
  for (const auto& [attended, output] : {std::pair(plain.attend(graph, x), plain(graph, x)),
                                         std::pair(with_edges.attend(graph, x, edges), with_edges(graph, x, edges))}) {
    EXPECT_TRUE(same(attended.output, output));
    EXPECT_TRUE(allclose(aggregate_edges(graph, attended.attention), ones({2, 2})));
  }
}

DEVICE_TEST(Convs, RefuseBadOptions) {
  EXPECT_ERROR(ValueError, nn::GCNConv(0, 2), "GCNConv", "in must be at least 1");
  EXPECT_ERROR(ValueError, nn::GCNConv(2, 2, {.add_self_loops = true, .normalize = false}), "needs normalize");
  EXPECT_ERROR(ValueError, nn::SAGEConv(2, 2, {.target_in = -1}), "SAGEConv", "target_in", "-1");
  EXPECT_ERROR(ValueError, nn::GINConv(nn::Linear(2, 2), {.eps = inf}), "GINConv", "eps");
  EXPECT_ERROR(ValueError, nn::TransformerConv(2, 2, {.heads = 0}), "TransformerConv", "heads");
  EXPECT_ERROR(ValueError, nn::TransformerConv(2, 2, {.dropout = 1.5}), "TransformerConv", "1.5");
  EXPECT_ERROR(ValueError, nn::GatedGraphConv(2, 0), "GatedGraphConv", "layers");
  EXPECT_ERROR(ValueError, nn::RGCNConv(2, 2, 0), "RGCNConv", "num_relations");
  EXPECT_ERROR(ValueError, nn::RGCNConv(2, 2, 2, {.num_bases = 1, .num_blocks = 1}), "not both");
  EXPECT_ERROR(ValueError, nn::RGCNConv(4, 3, 2, {.num_blocks = 2}), "must divide", "4 and 3");
  EXPECT_ERROR(ValueError, nn::GraphGRU(2, 0), "GraphGRU", "hidden");
}

DEVICE_TEST(Convs, RefuseBadInputs) {
  const Graph graph = small_graph(), block = small_block();
  const GpuArray x = ones({4, 2});
  EXPECT_ERROR(ValueError, nn::GCNConv(2, 2)(block, x), "GCNConv", "4 sources and 2 targets", "SAGEConv");
  EXPECT_ERROR(ValueError, nn::GatedGraphConv(2, 1)(block, x), "GatedGraphConv", "bipartite");
  EXPECT_ERROR(ValueError, nn::GraphGRU(2, 1)(block, stack({x})), "GraphGRU", "bipartite");
  EXPECT_ERROR(ShapeError, nn::GCNConv(2, 2)(graph, x, ones({5, 1})), "edge weights", "(5, 1)", "5 edges");
  EXPECT_ERROR(ShapeError, nn::GatedGraphConv(2, 1)(graph, x, ones({4})), "edge weights", "(4)", "5 edges");
  EXPECT_ERROR(ShapeError, nn::GatedGraphConv(1, 1)(graph, x), "(4, 2)", "at most 1");
  EXPECT_ERROR(ShapeError, nn::SAGEConv(2, 2)(block, nn::NodePair{x, ones({2, 3})}), "SAGEConv", "target", "(2, 3)");
  EXPECT_ERROR(ShapeError, nn::GINConv(nn::Linear(2, 2))(block, nn::NodePair{x, ones({2, 1})}), "target", "(2, 1)");
  EXPECT_ERROR(ValueError, nn::TransformerConv(2, 2, {.edge_dim = 1})(graph, x), "without edge features");
  EXPECT_ERROR(ValueError, nn::TransformerConv(2, 2)(graph, x, ones({5, 1})), "with edge features");
  EXPECT_ERROR(ShapeError, nn::GraphGRU(2, 3)(graph, x), "GraphGRU", "(4, 2)", "(steps, 4, 2)");
  EXPECT_ERROR(ShapeError, nn::GraphGRU(2, 3)(graph, stack({x}), {.state = x}), "state", "(4, 2)", "(4, 3)");

  const nn::RGCNConv rgcn(2, 2, 2);
  const GpuArray types = array({0, 1, 1, 0, 0});
  EXPECT_ERROR(IndexError, rgcn(graph, x, array({0, 1, 2, 0, 0})), "RGCNConv", "type 2 of edge 2", "2 relations");
  EXPECT_ERROR(IndexError, rgcn(graph, x, array({0, -1, 1, 0, 0})), "type -1 of edge 1");
  EXPECT_ERROR(DTypeError, rgcn(graph, x, ones({5})), "edge types", "float32");
  EXPECT_ERROR(ShapeError, rgcn(graph, x, array({0, 1})), "edge types", "(2)", "5 edges");
  EXPECT_ERROR(IndexError, rgcn(graph, arange(4), types), "id 2 of source 2");
  EXPECT_ERROR(ValueError, nn::RGCNConv(4, 2, 2, {.num_blocks = 2})(graph, arange(4), types), "not node ids");
}

// It passes one feature on unchanged, so that its output shows the edges' weights.
nn::GCNConv plain_gcn(nn::GCNOptions options = {}) {
  options.bias = false;
  nn::GCNConv layer(1, 1, options);
  layer.load_state({{"lin.weight", ones({1, 1})}});
  return layer;
}

DEVICE_TEST(GcnConv, RefusesANegativeDegreeButNotANegativeWeight) {
  const Graph graph(2, array({0}), array({1}));
  const GpuArray x = array({1.0F, 10.0F}, {2, 1});
  EXPECT_ERROR(ValueError, plain_gcn()(graph, x, array({-3.0F})), "GCNConv", "node 1", "-2", "negative");
  EXPECT_ERROR(ValueError, nn::GraphGRU(1, 1)(graph, stack({x}), array({-3.0F})), "GraphGRU", "negative");
  // Node 1 has degree 1/4, so it gets -0.75 * 2 * 1 + 4 * 10.
  EXPECT_TRUE(holds(plain_gcn()(graph, x, array({-0.75F})), {2, 1}, {1, 38.5}, 1e-6));
}

DEVICE_TEST(GcnConv, GivesANodeOfDegreeZeroNothingAndNoNaN) {
  const Graph graph(2, array({0}), array({1}));
  Tape tape;
  const GpuArray weights = tape.watch(array({-1.0F}));
  const GpuArray y = plain_gcn()(graph, ones({2, 1}), weights);
  EXPECT_TRUE(holds(y, {2, 1}, {1, 0}, 1e-6));
  EXPECT_TRUE(holds(tape.gradients(sum(y))[weights], {1}, {0}));
}

DEVICE_TEST(GcnConv, KeepsTheLastOfANodesLoops) {
  const Graph graph(2, array({1, 0, 1}), array({1, 1, 1}));
  Tape tape;
  const GpuArray weights = tape.watch(array({50.0F, 1.0F, 3.0F}));
  const GpuArray y = plain_gcn()(graph, array({1.0F, 10.0F}, {2, 1}), weights);
  // Node 1 has degree 4, so it gets 1 / 2 + 3 * 10 / 4.
  EXPECT_TRUE(holds(y, {2, 1}, {1, 8}, 1e-6));
  EXPECT_EQ(values(tape.gradients(sum(y))[weights])[0], 0);
}

DEVICE_TEST(GcnConv, AddsUpABlockIfItDoesNotNormalise) {
  EXPECT_TRUE(holds(plain_gcn({.normalize = false})(small_block(), array({1, 2, 4, 8}, {4, 1})), {2, 1}, {12, 1}));
}

DEVICE_TEST(GinConv, SavesEpsAndLearnsItOnlyIfAsked) {
  const nn::GINConv fixed(nn::Linear(2, 2), {.eps = 0.5}), learned(nn::Linear(2, 2), {.train_eps = true});
  EXPECT_TRUE(holds(fixed.state().at("eps"), {1}, {0.5}));
  EXPECT_EQ(fixed.parameters().size(), 2);
  EXPECT_EQ(learned.parameters().size(), 3);
}

DEVICE_TEST(TransformerConv, NormalisesAtTheTargetAndDropsOnlyWhileTraining) {
  const Graph graph(3, array({0, 1, 0}), array({2, 2, 1}));
  nn::TransformerConv layer(2, 2, {.dropout = 1});
  EXPECT_TRUE(holds(layer.attend(graph, ones({3, 2})).attention, {3, 1}, {0, 0, 0}));
  layer.eval();
  EXPECT_TRUE(holds(layer.attend(graph, ones({3, 2})).attention, {3, 1}, {0.5, 0.5, 1}, 1e-6));
}

DEVICE_TEST(RgcnConv, RegroupsAGraphForOtherTypes) {
  const Graph graph = small_graph();
  const GpuArray x = randn({4, 2}), table = array({0, 1, 1, 0, 0, 1, 1, 0, 1, 0});
  const nn::RGCNConv two(2, 2, 2), three(2, 2, 3);
  for (const GpuArray& types : {slice(table, 0, 0, 5), slice(table, 0, 0, 10, 2), slice(table, 0, 5, 10)}) {
    for (const nn::RGCNConv* layer : {&two, &three, &two}) {
      EXPECT_TRUE(same((*layer)(graph, x, types), (*layer)(small_graph(), x, types)));
    }
  }
}

CPU_TEST(RgcnConv, RemembersNothingOfMemoryThatOthersMayChange) {
  const Graph graph = small_graph();
  const GpuArray x = randn({4, 2});
  const nn::RGCNConv layer(2, 2, 2);
  std::vector<Index> theirs{0, 0, 0, 0, 0};
  const GpuArray types = wrap(theirs.data(), {5}, Device::cpu());
  layer(graph, x, types);
  theirs[1] = 1;
  EXPECT_TRUE(same(layer(graph, x, types), layer(small_graph(), x, array(theirs))));
}

DEVICE_TEST(GraphGru, IsAGruOnEachNodeOfAGraphWithoutEdges) {
  const nn::GRUCell cell(2, 3);
  const Fields weights = cell.state();
  nn::GraphGRU layer(2, 3);
  layer.load_state({{"conv_ih.lin.weight", weights.at("weight_ih")},
                    {"conv_ih.bias", weights.at("bias_ih")},
                    {"conv_hh.lin.weight", weights.at("weight_hh")},
                    {"conv_hh.bias", weights.at("bias_hh")}});
  const GpuArray x = randn({2, 4, 2}), first = cell(select(x, 0, 0), zeros({4, 3}));
  EXPECT_TRUE(near(layer(without_edges(4), x), stack({first, cell(select(x, 0, 1), first)}), 1e-5));
  EXPECT_EQ(layer(without_edges(4), zeros({0, 4, 2})).shape(), (Shape{0, 4, 3}));
}

DEVICE_TEST(Convs, SubtractIntegersBeforeRoundingThem) {
  const nn::EdgeConv conv{nn::Chain{[](const GpuArray& x) { return x; }}};
  const auto difference = [&](Index source, Index target) {
    return values(conv(Graph(2, array({0}), array({1})), unsqueeze(array({source, target}), 1))).back();
  };
  EXPECT_EQ(difference(1'700'000'030, 1'700'000'001), 29);
  EXPECT_EQ(difference(1'700'000'000'000'000'001, 1'700'000'000'000'000'030), -29);
  EXPECT_EQ(difference(INT64_MAX, INT64_MIN), 0x1p64);
}

}  // namespace
}  // namespace weft::test
