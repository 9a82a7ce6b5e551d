// Chains on sampled blocks and layer by layer, against the same models on the full graph.
#include "graph/batches.hpp"
#include "io/files.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"
#include "weft/io/npy.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/diffusion.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/graph/gcn_conv.hpp"
#include "weft/nn/graph/hetero_conv.hpp"
#include "weft/nn/graph/models.hpp"
#include "weft/nn/graph/sage_conv.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/layers/linear.hpp"

#include <fstream>

namespace weft::test {
namespace {

constexpr double tolerance = 1e-5;
constexpr Index nodes = 14;

// Node 0 has a loop.
FeaturedGraph small_data() {
  const Graph others = random_multigraph(nodes, 24);
  const GpuArray zero = array<Index>({0}, Device::cpu());
  return {Graph(nodes, vcat({others.sources(), zero}), vcat({others.targets(), zero})),
          {{"x", randn({nodes, 3})}},
          {{"e", randn({25, 2})}}};
}

nn::Chain sage() { return nn::Chain(nn::SAGEConv(3, 4), relu, nn::SAGEConv(4, 2, {.aggregate = Reduce::max})); }
nn::Chain gat(Index edge_dim = 0) {
  return nn::Chain(nn::Linear(3, 3), nn::GATConv(3, 2, {.heads = 2, .edge_dim = edge_dim}), elu, nn::GATConv(4, 2));
}

// Node 0 comes twice, and the last node has no edges.
MiniBatch every_neighbour(const FeaturedGraph& data, std::size_t hops = 2) {
  return *NeighborLoader(data.graph(), array<Index>({0, 5, nodes - 1, 0}), FeatureStore(data),
                         {.fanouts = Ids(hops, -1), .node_features = {"x"}, .edge_features = {"e"}})
              .begin();
}

DEVICE_TEST(ChainOnBlocks, GivesTheFullGraphsOutputsAndGradients) {
  const FeaturedGraph data = small_data();
  const MiniBatch batch = every_neighbour(data);
  const auto expect_alike = [&](const nn::Chain& model) {
    Tape tape({.persistent = true});
    const bool edges = model.takes_edge_features();
    const GpuArray x = batch.node_features.at("x");
    const GpuArray sampled = edges ? model(batch.blocks, x, "e") : model(batch.blocks, x);
    const GpuArray full = gather(
        edges ? model(data.graph(), data.node("x"), data.edge("e")) : model(data.graph(), data.node("x")), batch.seeds);
    EXPECT_EQ(sampled.shape(), (Shape{4, 2}));
    EXPECT_TRUE(near(sampled, full, tolerance));
    const GpuArray sampled_loss = sum(sin(sampled)), full_loss = sum(sin(full));
    const Gradients found = tape.gradients(sampled_loss), expected = tape.gradients(full_loss);
    for (const Parameter& weight : model.parameters()) EXPECT_TRUE(near(found[weight], expected[weight], tolerance));
  };
  expect_alike(sage());
  expect_alike(gat());
  expect_alike(gat(2));
}

struct Derived : nn::Chain {
  Derived() : Chain(nn::SAGEConv(2, 2), nn::SAGEConv(2, 2)) {}
};

DEVICE_TEST(ChainOnBlocks, GivesNestedChainsABlockForEachLayer) {
  const FeaturedGraph data = small_data();
  const MiniBatch batch = every_neighbour(data, 4);
  const nn::Chain model(sage(), nn::Chain(sigmoid), Derived());
  EXPECT_TRUE(near(model(batch.blocks, batch.node_features.at("x")),
                   gather(model(data.graph(), data.node("x")), batch.seeds), tolerance));
}

struct Doubled : nn::Chain {
  Doubled() : Chain(nn::SAGEConv(3, 2)) {}
  using Chain::operator();
  GpuArray operator()(const Graph& graph, const GpuArray& x) const { return 2 * Chain::operator()(graph, x); }
};

struct Counted : nn::Chain {
  using Chain::operator();
  GpuArray operator()(const Graph& /*graph*/, const GpuArray& x) { return x + ++calls; }
  Index calls = 0;
};

DEVICE_TEST(ChainOnBlocks, KeepsTheOwnCallOfANestedChain) {
  const FeaturedGraph data = small_data();
  const GpuArray x = data.node("x");
  seed(1);
  const GpuArray expected = relu(2 * nn::SAGEConv(3, 2)(data.graph(), x));
  seed(1);
  const nn::Chain model(Doubled(), relu);
  const MiniBatch batch = every_neighbour(data, 1);
  EXPECT_TRUE(near(model(data.graph(), x), expected, tolerance));
  EXPECT_TRUE(near(model(batch.blocks, batch.node_features.at("x")), gather(expected, batch.seeds), tolerance));
  EXPECT_TRUE(same(nn::Chain(Counted(), relu)(data.graph(), x), relu(x + 1)));
}

DEVICE_TEST(ChainOnBlocks, SaysWhatDoesNotFit) {
  const MiniBatch batch = every_neighbour(small_data()), short_batch = every_neighbour(small_data(), 1);
  const GpuArray x = batch.node_features.at("x");
  EXPECT_ERROR(ValueError, sage()(short_batch.blocks, x), "2 graph layers", "1 block for");
  EXPECT_ERROR(ValueError, nn::Chain(relu)(batch.blocks, x), "0 graph layers", "2 blocks");
  EXPECT_ERROR(ShapeError, sage()(batch.blocks, ones({99, 3})), "block 0", "(99, 3)");
  EXPECT_ERROR(KeyError, gat(2)(batch.blocks, x, "f"), "'f'", "'e'");
  EXPECT_ERROR(ValueError, gat(2)(batch.blocks, x), "without edge features");
  EXPECT_ERROR(ValueError, sage()(batch.blocks, x, "e"), "no step takes");
  const auto keeps_sources = [](const Graph& /*graph*/, const GpuArray& rows) { return rows; };
  const auto needs_edges = [](const Graph& /*graph*/, const GpuArray& rows, const GpuArray& /*edges*/) { return rows; };
  const GpuArray short_x = short_batch.node_features.at("x");
  EXPECT_ERROR(ShapeError, nn::Chain(relu, nn::Chain(keeps_sources))(short_batch.blocks, short_x), "1.0", "4 targets");
  EXPECT_ERROR(ValueError, nn::Chain(needs_edges)(short_batch.blocks, short_x), "step 0", "name one");
}

DEVICE_TEST(ChainEdgeValues, AreWeightsOnlyIfTheyAreAVectorOfFloats) {
  const Graph graph(2, array({0}), array({1}));
  const GpuArray x = ones({2, 1});
  const auto takes_any = [](const Graph& /*graph*/, const GpuArray& rows, const GpuArray& /*edges*/) { return rows; };
  nn::Chain gcn(nn::GCNConv(1, 1, {.normalize = false, .bias = false}));
  gcn.load_state({{"0.lin.weight", ones({1, 1})}});
  EXPECT_ERROR(ValueError, gcn(graph, x, ones({1, 2})), "no step takes", "(1, 2)", "vector of floats");
  EXPECT_ERROR(ValueError, nn::Chain(nn::SAGEConv(1, 1))(graph, x, ones({1})), "no step takes");
  EXPECT_FALSE(gcn.takes_edge_features());
  const nn::Chain chain(std::move(gcn), takes_any);
  EXPECT_TRUE(chain.takes_edge_weights());
  EXPECT_TRUE(holds(chain(graph, x, array({3.0F})), {2, 1}, {0, 3}));
  EXPECT_TRUE(holds(chain(graph, x, array({3})), {2, 1}, {0, 1}));
  EXPECT_TRUE(holds(chain(graph, x, full({1, 1}, 3)), {2, 1}, {0, 1}));
}

DEVICE_TEST(HeteroConvOnBlocks, GivesTheFullGraphsOutputs) {
  const HeteroGraph graph = random_library();
  const auto layer = [] {
    nn::HeteroConv conv;
    conv.append(writes(), nn::GATConv(3, 3, {.add_self_loops = false}));
    conv.append(written_by(), nn::SAGEConv(3, 3));
    conv.append(cites(), nn::GATConv(3, 3));
    return conv;
  };
  const nn::HeteroConv first = layer(), second = layer();
  const GpuArray full = second(graph, first(graph, graph.node_by_type("x"))).at("paper");
  for (const HeteroMiniBatch& batch :
       HeteroNeighborLoader(graph, NodeType{"paper"}, array({3, 7, 3, 11}), FeatureStore(graph),
                            {.fanouts = {-1, -1}, .batch_size = 3, .node_features = {"x"}})) {
    const Fields sampled = second(batch.blocks[1].graphs, first(batch.blocks[0].graphs, batch.node_features.at("x")));
    EXPECT_TRUE(near(sampled.at("paper"), gather(full, batch.seeds.at("paper")), tolerance));
  }
}

DEVICE_TEST(InferByLayer, GivesTheFullGraphsOutputsInEvaluationMode) {
  const FeaturedGraph data = small_data();
  const nn::Chain model(nn::Dropout(0.5), gat(2), nn::Dropout(0.5), nn::SAGEConv(2, 3), sigmoid);
  const GpuArray expected = [&] {
    const nn::Evaluating scope;
    return model(data.graph(), data.node("x"), data.edge("e"));
  }();
  for (const Index batch_size : {on_gpu() ? 15 : 1, 1000}) {
    const GpuArray found =
        model.infer_by_layer(data.graph(), FeatureStore(data), "x", {.batch_size = batch_size, .edge_feature = "e"});
    EXPECT_TRUE(near(found, expected, tolerance));
    EXPECT_EQ(found.device(), Device::cpu());
  }
  EXPECT_THROW(model.infer_by_layer(data.graph(), data.node("x"), {.edge_feature = "e"}), ValueError);
  EXPECT_TRUE(model.training());
  EXPECT_TRUE(same(nn::Chain(relu).infer_by_layer(data.graph(), data.node("x")), relu(data.node("x"))));
  EXPECT_EQ(sage().infer_by_layer(Graph(), ones({0, 3})).shape(), (Shape{0, 2}));
}

DEVICE_TEST(InferByLayer, HoldsOneBatchWhenItWritesToAFile) {
  const Scratch scratch;
  const Index count = on_gpu() ? 120 : 4000, width = 64, layer_bytes = count * width * 4;
  const Graph graph = random_multigraph(count, 2 * count);
  const GpuArray x = randn({count, 2}, DType::float32, Device::cpu());
  const nn::Chain model(nn::SAGEConv(2, width), relu, nn::SAGEConv(width, 1));
  static_cast<void>(NeighborSampler(graph, {{1}}));  // the graph's index is not the layers' memory
  const MemoryMeter memory;
  const GpuArray found = model.infer_by_layer(graph, x, {.batch_size = count / 10, .file = scratch.path("out.npy")});
  EXPECT_LT(memory.peak_bytes(), on_gpu() ? layer_bytes : layer_bytes / 2);
  EXPECT_TRUE(near(found, model(graph, x.to(default_device())), tolerance));
  EXPECT_TRUE(same(load_npy(scratch.path("out.npy")), found));
  EXPECT_EQ(scratch.file_count(), 1);
}

DEVICE_TEST(InferByLayer, WritesHalvesAsFloat32) {
  const Scratch scratch;
  const Graph graph = random_multigraph(30, 60);
  const GpuArray x = randn({30, 2});
  const nn::Chain model(nn::SAGEConv(2, 4), relu, nn::SAGEConv(4, 3));
  for (const DType half : half_dtypes) {
    const Autocast scope(half);
    const GpuArray found = model.infer_by_layer(graph, x, {.batch_size = 20, .file = scratch.path("out.npy")});
    EXPECT_EQ(found.dtype(), DType::float32);
    EXPECT_TRUE(near(found, model(graph, x), 4 * rounding(half))) << half;
  }
}

CPU_TEST(InferByLayer, RefusesWhatItCannotDoAndLeavesNoFile) {
  const Scratch scratch;
  const FeaturedGraph data = small_data();
  const auto infer = [&](const nn::Chain& model, Index batch_size = 6) {
    return model.infer_by_layer(data.graph(), data.node("x"), {.batch_size = batch_size, .file = scratch.path("out")});
  };
  EXPECT_ERROR(ValueError, infer(sage(), 0), "batch size");
  EXPECT_ERROR(ValueError, infer(nn::Chain(sage(), nn::SGConv(2, 2))), "SGConv");
  EXPECT_ERROR(ShapeError, infer(nn::Chain(sage(), [](const GpuArray& x) { return sum(x); })), "rows alike");
  EXPECT_ERROR(ShapeError, infer(nn::Chain([](const GpuArray& x) { return matmul(x, transpose(x)); })), "rows alike");
  EXPECT_ERROR(ShapeError, sage().infer_by_layer(data.graph(), ones({3, 3})), "(3, 3)", "14 nodes");
  EXPECT_ERROR(KeyError, sage().infer_by_layer(data.graph(), FeatureStore(data), "z"), "'z'");
  EXPECT_EQ(scratch.file_count(), 0);
}

DEVICE_TEST(ChainOnBlocks, NormalisesByTheWholeGraphsDegrees) {
  const FeaturedGraph data = small_data();
  const MiniBatch batch = every_neighbour(data);
  for (const bool loops : {true, false}) {
    const nn::GCN model(3, 4, 2, {}, {.add_self_loops = loops});
    const GpuArray whole = model(data.graph(), data.node("x"));
    EXPECT_TRUE(near(model(batch.blocks, batch.node_features.at("x")), whole[batch.seeds], tolerance));
    EXPECT_TRUE(near(model.infer_by_layer(data.graph(), data.node("x"), {.batch_size = 6}), whole, tolerance));
  }

  // With its loop each node has degree 3, of which the loop and one edge are drawn.
  const Graph triangle(3, array({0, 1, 2, 0, 1, 2}), array({1, 2, 0, 2, 0, 1}));
  const Graph block = NeighborSampler(triangle, {{1}})(arange(3)).blocks[0].graph;
  nn::GCNConv layer(1, 1, {.bias = false});
  layer.load_state({{"lin.weight", ones({1, 1})}});
  EXPECT_TRUE(holds(layer(block, full({3, 1}, 3)), {3, 1}, {2, 2, 2}, tolerance));
  EXPECT_ERROR(ValueError, layer(block, ones({3, 1}), ones({3})), "GCNConv", "sampled block", "gcn_norm");
  EXPECT_ERROR(ValueError, nn::SGConv(1, 1)(block, ones({3, 1})), "SGConv", "sampled block");
}

DEVICE_TEST(InferByLayer, KeepsItsResultWhenTheFileIsRewritten) {
  const Scratch scratch;
  const std::string path = scratch.path("out.npy");
  const GpuArray y = nn::Chain(relu).infer_by_layer(Graph(4, arange(4), arange(4)), ones({4, 1}), {.file = path});
  std::ofstream(path) << std::string(256, 'x');
  EXPECT_TRUE(holds(y, {4, 1}, {1, 1, 1, 1}));
}

}  // namespace
}  // namespace weft::test
