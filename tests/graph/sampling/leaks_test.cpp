// Training on a graph sees nothing that is held out, and nothing that is not there.

#include "graph/batches.hpp"
#include "io/scratch.hpp"
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

// The edges that a block passes messages over, in the ids of the graph that was sampled.
std::set<Pair> sampled_pairs(const Graph& whole, const GpuArray& edge_ids) {
  const Pairs all = pairs_of(whole);
  std::set<Pair> found;
  for (const Index edge : ids(edge_ids)) found.insert(all.at(edge));
  return found;
}

Pairs linked_pairs(const Links& links, const GpuArray& sources, const GpuArray& targets) {
  const Ids from = ids_at(sources, links.graph.sources()), to = ids_at(targets, links.graph.targets());
  Pairs pairs;
  for (std::size_t i = 0; i < from.size(); ++i) pairs.emplace_back(from[i], to[i]);
  return pairs;
}

DEVICE_TEST(Leaks, NoLinkOrItsReverseIsInItsBatch) {
  for (int trial = 0; trial < 10; ++trial) {
    const Graph graph = to_undirected(random_multigraph(12 + trial, 40)).data.graph();
    const EdgeSeeds seeds{graph.sources(), graph.targets()};
    Index sampled = 0;
    for (const MiniBatch& batch :
         NeighborLoader(graph, seeds, {}, {.fanouts = {-1, 3}, .batch_size = 7, .shuffle = true})) {
      for (const Block& block : batch.blocks) {
        const std::set<Pair> seen = sampled_pairs(graph, block.edge_ids);
        sampled += std::ssize(seen);
        for (const auto& [a, b] : linked_pairs(batch.links, batch.seeds, batch.seeds))
          EXPECT_FALSE(seen.contains({a, b}) || seen.contains({b, a}));
      }
    }
    EXPECT_GT(sampled, 100);
  }
}

DEVICE_TEST(Leaks, NorInAReversedRelation) {
  const HeteroGraph graph = random_library().with_reverse_relations();
  for (const auto& [relation, edges] : graph.edge_sets()) {
    const EdgeSeeds seeds{edges.graph.sources(), edges.graph.targets()};
    for (const HeteroMiniBatch& batch :
         HeteroNeighborLoader(graph, relation, seeds, {}, {.fanouts = {-1, -1}, .batch_size = 5})) {
      const Pairs links = linked_pairs(batch.links, batch.seeds.at(relation.source), batch.seeds.at(relation.target));
      for (const HeteroBlock& block : batch.blocks) {
        for (const auto& [other, edge_ids] : block.edge_ids) {
          const std::set<Pair> seen = sampled_pairs(graph.graph(other), edge_ids);
          for (const auto& [a, b] : links) {
            EXPECT_FALSE(other.source == relation.source && other.target == relation.target && seen.contains({a, b}));
            EXPECT_FALSE(other.source == relation.target && other.target == relation.source && seen.contains({b, a}));
          }
        }
      }
    }
  }
}

DEVICE_TEST(Leaks, NoSeedOfAnyBatchIsANegative) {
  const Graph graph(5, array({1}), array({2}));
  const EdgeSeeds seeds{array({0, 0, 0}), array({1, 2, 3}), 4};
  for (const Index batch_size : {1, 3}) {
    for (const MiniBatch& batch : NeighborLoader(graph, seeds, {}, {.fanouts = {1}, .batch_size = batch_size})) {
      const Pairs links = linked_pairs(batch.links, batch.seeds, batch.seeds);
      EXPECT_EQ(Pairs(links.begin() + batch_size, links.end()), Pairs(4 * batch_size, {0, 4}));
    }
  }
}

DEVICE_TEST(Leaks, NorInAnUndirectedGraphIsItsReverse) {
  const Graph graph(4, array({2, 3}), array({3, 2}));
  const MiniBatch batch = NeighborSampler(graph, {.fanouts = {1}})(EdgeSeeds{array({0, 1, 2}), array({1, 2, 0}), 8});
  const Pairs links = linked_pairs(batch.links, batch.seeds, batch.seeds);
  EXPECT_EQ(std::set(links.begin() + 3, links.end()), (std::set<Pair>{{0, 3}, {1, 3}}));
}

DEVICE_TEST(Leaks, AGraphWithEqualSidesStaysBipartite) {
  const Graph graph = Graph::bipartite(2, 2, array({0, 1}), array({1, 0}));
  EXPECT_EQ(pair_set(negative_edges(graph, 2)), (std::set<Pair>{{0, 0}, {1, 1}}));
  EXPECT_EQ(split_edges(graph, {.validation = 0, .test = 0.5}).test.messages.data.graph().num_edges(), 1);
  const Scratch scratch;
  for (const Graph& given : {graph, Graph(2, graph.sources(), graph.targets())}) {
    save_graph(scratch.path("graph"), given);
    for (const Graph& derived :
         {given.to(Device::cpu()), coalesce(given).data.graph(), reverse_edges(given).data.graph(),
          dropout_edges(given, 0.5).data.graph(), edge_subgraph(given, array({0})).data.graph(),
          negative_edges(given, 1), split_edges(given).train.negatives, load_graph(scratch.path("graph")).graph()}) {
      EXPECT_EQ(derived.is_bipartite(), given.is_bipartite());
    }
  }
  const HeteroGraph typed({{"author", {2}}, {"paper", {2}}},
                          {{writes(), {Graph(2, array({0}), array({1}))}}, {cites(), {graph}}});
  EXPECT_TRUE(typed.with_reverse_relations().graph(written_by()).is_bipartite());
  EXPECT_FALSE(typed.graph(cites()).is_bipartite());
  EXPECT_ERROR(ValueError, to_undirected(graph), "bipartite");
  EXPECT_ERROR(ValueError, remove_self_loops(graph), "bipartite");
  EXPECT_ERROR(ValueError, partition(graph, 2), "bipartite");
  EXPECT_ERROR(ValueError, nn::GCNConv(1, 1)(graph, ones({2, 1})), "bipartite");
}

DEVICE_TEST(Leaks, AttentionInventsNoLoopsBetweenTwoKindsOfNode) {
  const nn::GATConv layer(2, 2);
  const GpuArray x = randn({3, 2});
  const Graph two_kinds = Graph::bipartite(3, 3, array({1}), array({0}));
  EXPECT_ERROR(ValueError, layer(two_kinds, nn::NodePair{x, randn({3, 2})}), "add_self_loops = false");
  EXPECT_ERROR(ValueError, nn::GATv2Conv(2, 2)(two_kinds, nn::NodePair{x, x}), "add_self_loops = false");
  EXPECT_ERROR(ShapeError, layer(two_kinds, x), "NodePair");
  const Graph block =
      NeighborSampler(Graph(3, array({1, 2}), array({0, 0})), {.fanouts = {-1}})(array({0})).blocks[0].graph;
  EXPECT_EQ(layer.attend(block, nn::NodePair{x, x[Range(0, 1)]}).graph.num_edges(), 3);
}

DEVICE_TEST(Leaks, ToUndirectedKeepsLabels) {
  const Graph graph(3, array({0, 1, 2, 2}), array({1, 0, 2, 0}));
  const FeaturedGraph data(graph, {}, {{"label", array({2, 2, 5, 7})}, {"weight", ones({4})}});
  const FeaturedGraph both = to_undirected(data).data;
  EXPECT_TRUE(same(both.edge("label"), array({2, 7, 2, 7, 5})));
  EXPECT_TRUE(holds(both.edge("weight"), {5}, {2, 1, 2, 1, 2}));
  const FeaturedGraph torn = data.with_edge("label", array({2, 3, 5, 7}));
  EXPECT_ERROR(ValueError, to_undirected(torn), "edge 0", "'label'", "Merge");
  EXPECT_TRUE(holds(to_undirected(torn, Merge::max).data.edge("label"), {5}, {3, 7, 3, 7, 5}));
}

DEVICE_TEST(Leaks, AStageThatIsAddedEachEpochGetsANewOrder) {
  auto pipeline = batch_seeds(arange(50), {.batch_size = 50, .shuffle = true, .seed = 1}), plain = pipeline;
  auto sibling = pipeline.prefetch(1);
  for (int epoch = 0; epoch < 3; ++epoch) {
    const GpuArray expected = *plain.begin();
    for (const GpuArray& batch : pipeline.then([](GpuArray x) { return x; }).prefetch(2))
      EXPECT_TRUE(same(batch, expected));
    EXPECT_TRUE(same(*sibling.begin(), expected));
  }
  EXPECT_EQ(pipeline.epoch(), 3);
}

// Rank 3 of 4 has nothing left in the second step.
template <class Range>
auto second_batch(Range&& loader) {
  return *++loader.begin();
}

template <class Loss>
void expect_zero_gradients(const Loss& loss) {
  Tape tape;
  const Gradients gradients = tape.gradients(loss());
  for (const Parameter& parameter : gradients.parameters())
    EXPECT_TRUE(same(gradients[parameter], zeros_like(parameter)));
}

DEVICE_TEST(Leaks, EveryLayerTakesTheEmptyBatchOfAShard) {
  const Shard shard{3, 4};
  const FeaturedGraph data(random_multigraph(9, 20), {{"x", randn({9, 4})}, {"y", randint(0, 4, {9})}});
  const Arrays rows = second_batch(ArrayLoader({data.node("x"), data.node("y")}, {.batch_size = 2, .shard = shard}));
  ASSERT_EQ(rows[0].shape(), Shape({0, 4}));
  const nn::Chain dense{nn::Linear(4, 4), nn::BatchNorm(4), nn::LayerNorm(4), nn::Dropout(0.5), nn::MLP({4, 4, 4})};
  const nn::Chain images{nn::Conv2d(1, 2, 1), nn::MaxPool2d(1), nn::AvgPool2d(2)};
  const GpuArray steps = reshape(rows[0], {2, 0, 4});
  expect_zero_gradients([&] { return nn::cross_entropy(dense(rows[0] + nn::Embedding(4, 4)(rows[1])), rows[1]); });
  expect_zero_gradients([&] { return mean(images(reshape(rows[0], {0, 1, 2, 2}))); });
  expect_zero_gradients([&] { return nn::mse_loss(nn::LSTM(4, 4)(steps).output, steps); });
  expect_zero_gradients([&] { return mean(nn::MultiheadAttention(4, 2)(steps, {.causal = true})); });

  const MiniBatch sampled =
      second_batch(NeighborLoader(data.graph(), arange(9), FeatureStore(data),
                                  {.fanouts = {2, 2}, .batch_size = 2, .node_features = {"x"}, .shard = shard}));
  const nn::Chain on_blocks{nn::SAGEConv(4, 4), nn::GATConv(4, 4)};
  EXPECT_EQ(sampled.seeds.size(), 0);
  expect_zero_gradients([&] { return mean(on_blocks(sampled.blocks, sampled.node_features.at("x"))); });

  const nn::Chain on_graphs{nn::GCNConv(4, 4),
                            nn::GATv2Conv(4, 4),
                            nn::TransformerConv(4, 4),
                            nn::GINConv(nn::Linear(4, 4)),
                            nn::EdgeConv(nn::Linear(8, 4)),
                            nn::GatedGraphConv(4, 2)};
  const GraphBatch graphs = second_batch(
      GraphLoader(std::vector(9, data.with_graph_field("z", ones({3}))), {.batch_size = 2, .shard = shard}));
  const Subgraph clusters = second_batch(ClusterLoader(data, {arange(9), 9}, {.parts_per_batch = 2, .shard = shard}));
  EXPECT_EQ(graphs.data.graph_field("z").shape(), Shape({0, 3}));
  for (const FeaturedGraph& empty : {graphs.data, clusters.data}) {
    EXPECT_EQ(empty.graph().num_nodes(), 0);
    expect_zero_gradients([&] { return mean(on_graphs(empty.graph(), empty.node("x"))); });
  }
}

struct OptionallyWeighted : nn::Module {
  GpuArray operator()(const Graph& graph, const GpuArray& x) const { return aggregate(graph, x); }
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& weights) const {
    return aggregate(graph, x, weights);
  }
};

DEVICE_TEST(Leaks, AChainHandsEdgeWeightsToALayerThatCanTakeThem) {
  const Graph loop(1, array({0}), array({0}));
  const nn::Chain chain{OptionallyWeighted(), [](const Graph&, const GpuArray& x, const GpuArray&) { return x; }};
  EXPECT_TRUE(holds(chain(loop, ones({1, 1}), full({1}, 3)), {1, 1}, {3}));
}

DEVICE_TEST(Leaks, InferenceByLayerRefusesAStepThatMixesRows) {
  const Graph graph = random_multigraph(30, 60);
  const GpuArray x = randn({30, 3});
  const nn::Chain with_norm{nn::SAGEConv(3, 3), nn::BatchNorm(3, {.track_running_stats = false})};
  const nn::Chain centred{nn::SAGEConv(3, 3), [](const GpuArray& h) { return h - mean(h, 0) + 1000; }};
  for (const nn::Chain* chain : {&with_norm, &centred}) {
    EXPECT_ERROR(ValueError, chain->infer_by_layer(graph, x, {.batch_size = 50}), "other nodes of its batch");
    EXPECT_TRUE(near(chain->infer_by_layer(graph, x), (*chain)(graph, x), 1e-5));
  }
}

}  // namespace
}  // namespace weft::test
