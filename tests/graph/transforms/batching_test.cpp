#include "weft/graph/transforms/batching.hpp"

#include <algorithm>

#include "graph/edge_lists.hpp"
#include "weft/graph/loaders/graph_loader.hpp"

namespace weft::test {
namespace {

// The second has no edges, and the third no nodes.
std::vector<FeaturedGraph> collection() {
  std::vector<FeaturedGraph> graphs;
  for (const Graph& graph : {Graph(3, array({2, 0}), array({1, 0})), Graph(1, arange(0), arange(0)),
                             Graph(0, arange(0), arange(0)), Graph(2, array({1}), array({0})), random_edges(2, 2, 0)}) {
    graphs.push_back(with_random_fields(graph).with_graph_field("y", full({}, graphs.size(), DType::int64)));
  }
  return graphs;
}

DEVICE_TEST(Batching, JoinsGraphsAndPartsThemAgain) {
  const std::vector<FeaturedGraph> graphs = collection();
  const GraphBatch batch = batch_graphs(graphs);
  EXPECT_EQ(batch.num_graphs, 5);
  EXPECT_EQ(pairs_of(batch.data.graph()), (Pairs{{2, 1}, {0, 0}, {5, 4}}));
  EXPECT_EQ(ids(batch.graph_of_node), (IdList{0, 0, 0, 1, 3, 3, 4, 4}));
  EXPECT_EQ(ids(batch.graph_of_edge), (IdList{0, 0, 3}));
  EXPECT_EQ(batch.graph_of_node.device(), default_device());
  EXPECT_TRUE(same(batch.graph_ids, arange(5)));
  EXPECT_TRUE(same(batch.data.graph_field("y"), arange(5)));
  EXPECT_EQ(batch.data.graph_field("g").shape(), Shape({5, 3}));
  const std::vector<FeaturedGraph> parts = unbatch_graphs(batch);
  ASSERT_EQ(parts.size(), graphs.size());
  for (std::size_t i = 0; i < parts.size(); ++i) expect_same_graph(parts[i], graphs[i]);
  EXPECT_TRUE(unbatch_graphs(batch_graphs({})).empty());
}

DEVICE_TEST(Batching, PartsGraphsWhoseNodesAreMixed) {
  const FeaturedGraph data(Graph(4, array({2, 3, 0}), array({0, 1, 2})), {{"x", arange(4)}}, {{"e", arange(3)}});
  const std::vector<FeaturedGraph> parts = unbatch_graphs({data, array({1, 0, 1, 0}), {}, 2});
  expect_same_graph(
      parts.at(1),
      {Graph(2, array({1, 0}), array({0, 1})), {{"x", array<Index>({0, 2})}}, {{"e", array<Index>({0, 2})}}});
  EXPECT_ERROR(ValueError, unbatch_graphs({data, array({0, 0, 0, 1}), {}, 2}), "edge 1", "graph 1 to graph 0");
  EXPECT_ERROR(IndexError, unbatch_graphs({data, array({2, 0, 2, 0}), {}, 2}), "graph_of_node", "not below 2");
  EXPECT_ERROR(ShapeError, unbatch_graphs({data, array({0}), {}, 2}), "graph_of_node", "4 nodes");
  EXPECT_ERROR(ShapeError, unbatch_graphs({data.with_graph_field("y", ones({3})), array({1, 0, 1, 0}), {}, 2}), "'y'");
}

DEVICE_TEST(Batching, PassesGradientsBothWays) {
  const Graph graph(2, array({1}), array({0}));
  const auto there_and_back = [&](const Arrays& in) {
    GraphBatch batch = batch_graphs({{graph, {{"x", in[0]}}, {{"e", in[1]}}, {{"g", in[1]}}},
                                     {graph, {{"x", in[0] * 3}}, {{"e", sin(in[1])}}, {{"g", exp(in[1])}}}});
    batch.data = batch.data.with_node("x", cumsum(batch.data.node("x"), 0));
    const FeaturedGraph last = unbatch_graphs(batch).back();
    return vcat({last.node("x"), last.edge("e"), last.graph_field("g")});
  };
  EXPECT_TRUE(passed(gradcheck(there_and_back, {randn({2}, DType::float64), randn({1}, DType::float64)})));
}

DEVICE_TEST(Batching, NamesTheGraphAndTheFieldThatDoNotFit) {
  const FeaturedGraph data = collection().front();
  const auto after = [&](const FeaturedGraph& odd) { return batch_graphs({data, data, odd}); };
  EXPECT_ERROR(KeyError, after(data.with_edge("more", ones({2}))), "batch_graphs", "edge", "graph 2", "'more'");
  EXPECT_ERROR(ShapeError, after(data.with_node("x", ones({3, 5}))), "node field 'x'", "(3, 5) in graph 2");
  EXPECT_ERROR(ShapeError, after(data.with_graph_field("g", ones({4}))), "graph field 'g'", "(4) in graph 2");
  EXPECT_ERROR(DTypeError, after(data.with_edge("e", ones({2, 2}, DType::float64))), "'e'", "float64 in graph 2");
  EXPECT_ERROR(ValueError, after(random_edges(2, 3, 1)), "graph 2", "bipartite");
  if (on_gpu()) {
    EXPECT_ERROR(DeviceError, after(data.to(Device::cpu())), "'x'", "cpu in graph 2");
  }
  EXPECT_ERROR(KeyError, GraphLoader({data, data.graph()}, {.batch_size = 1}), "GraphLoader", "graph 1", "'x'");
}

// The graphs of one epoch, batch by batch.
std::vector<IdList> epoch_of(GraphLoader& loader) {
  std::vector<IdList> batches;
  for (const GraphBatch& batch : loader) {
    EXPECT_TRUE(same(batch.data.graph_field("y"), batch.graph_ids));
    for (const GpuArray& part : {batch.data.node("x"), batch.graph_of_node, batch.data.graph().sources()})
      EXPECT_EQ(part.device(), default_device());
    batches.push_back(ids(batch.graph_ids));
  }
  return batches;
}

DEVICE_TEST(GraphLoader, YieldsEveryGraphOnceAnEpoch) {
  std::vector<FeaturedGraph> graphs = collection();
  for (FeaturedGraph& data : graphs) data = data.to(Device::cpu());
  GraphLoader in_order(graphs, {.batch_size = 2});
  EXPECT_EQ(epoch_of(in_order), (std::vector<IdList>{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(GraphLoader(graphs, {.batch_size = 2, .drop_last = true}).size(), 2);
  EXPECT_EQ(GraphLoader(graphs, {.batch_size = 2, .shard = {1, 3}}).size(), 1);
  EXPECT_EQ(GraphLoader(std::vector<FeaturedGraph>()).size(), 0);

  GraphLoader shuffled(graphs, {.shuffle = true, .seed = 3});
  graphs.clear();
  const IdList first = epoch_of(shuffled).at(0), all{0, 1, 2, 3, 4};
  EXPECT_TRUE(std::is_permutation(first.begin(), first.end(), all.begin(), all.end()));
  EXPECT_NE(epoch_of(shuffled).at(0), first);
  shuffled.set_epoch(0);
  EXPECT_EQ(epoch_of(shuffled).at(0), first);
}

DEVICE_TEST(GraphLoader, PassesGradientsToTheFields) {
  Tape tape;
  const GpuArray x = tape.watch(ones({1}));
  GraphLoader loader({FeaturedGraph(Graph(1, arange(0), arange(0)), {{"x", x}})});
  EXPECT_TRUE(holds(tape.gradients(sum(loader.begin()->data.node("x") * x))[x], {1}, {2}));
}

}  // namespace
}  // namespace weft::test
