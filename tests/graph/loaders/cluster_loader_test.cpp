#include "weft/graph/loaders/cluster_loader.hpp"

#include <set>

#include "support/test.hpp"

namespace weft::test {
namespace {

using Numbers = std::vector<Index>;

constexpr Index nodes = 30, edges = 150, parts = 7;

FeaturedGraph clustered_data() {
  return {Graph(nodes, randint(0, nodes, {edges}), randint(0, nodes, {edges})),
          {{"x", randn({nodes, 2})}, {"mask", rand({nodes}) < 0.5}},
          {{"e", randn({edges, 2, 2}, DType::float64)}},
          {{"label", array({3})}}};
}

// Node i is in part i % parts.
Partition in_turn() {
  std::vector<int> part(nodes);
  for (int node = 0; node < nodes; ++node) part[node] = node % parts;
  return {array(part), parts};
}

std::set<Index> parts_in(const Subgraph& batch) {
  std::set<Index> found;
  for (const Index node : batch.node_ids.to_vector<Index>()) found.insert(node % parts);
  return found;
}

std::vector<std::set<Index>> next_clusters(ClusterLoader& loader) {
  std::vector<std::set<Index>> batches;
  for (const Subgraph& batch : loader) batches.push_back(parts_in(batch));
  return batches;
}

void expect_induced(const Subgraph& batch, const FeaturedGraph& parent) {
  const Numbers sources = parent.graph().sources().to_vector<Index>(),
                targets = parent.graph().targets().to_vector<Index>();
  const std::set<Index> inside = parts_in(batch);
  Numbers expected, found = batch.edge_ids.to_vector<Index>();
  for (Index edge = 0; edge < edges; ++edge) {
    if (inside.contains(sources[edge] % parts) && inside.contains(targets[edge] % parts)) expected.push_back(edge);
  }
  std::sort(found.begin(), found.end());
  EXPECT_EQ(found, expected);

  const Graph& graph = batch.data.graph();
  EXPECT_TRUE(same(gather(batch.node_ids, graph.sources()), gather(parent.graph().sources(), batch.edge_ids)));
  EXPECT_TRUE(same(gather(batch.node_ids, graph.targets()), gather(parent.graph().targets(), batch.edge_ids)));
  for (const char* name : {"x", "mask"})
    EXPECT_TRUE(same(batch.data.node(name), gather(parent.node(name), batch.node_ids)));
  EXPECT_TRUE(same(batch.data.edge("e"), gather(parent.edge("e"), batch.edge_ids)));
  EXPECT_TRUE(same(batch.data.graph_fields().at("label"), array({3})));
}

DEVICE_TEST(ClusterLoader, KeepsEveryFieldAndTheEdgesBetweenABatchsParts) {
  const FeaturedGraph data = clustered_data();
  for (const auto& [parts_per_batch, steps] : {std::pair(1, 7), {3, 3}, {7, 1}, {100, 1}}) {
    TRACE(parts_per_batch << " parts in a batch");
    ClusterLoader loader(data, in_turn(), {.parts_per_batch = parts_per_batch, .shuffle = true});
    EXPECT_EQ(loader.size(), steps);
    Numbers visits(nodes);
    for (const Subgraph& batch : loader) {
      expect_induced(batch, data);
      for (const Index node : batch.node_ids.to_vector<Index>()) ++visits[node];
    }
    EXPECT_EQ(visits, Numbers(nodes, 1));
  }
}

CPU_TEST(ClusterLoader, OrdersByTheSeedAndTheEpoch) {
  const FeaturedGraph data = clustered_data();
  ClusterLoader plain(data, in_turn(), {.parts_per_batch = 3});
  EXPECT_EQ(next_clusters(plain), (std::vector<std::set<Index>>{{0, 1, 2}, {3, 4, 5}, {6}}));

  const ClusterLoaderOptions options{.parts_per_batch = 2, .shuffle = true, .seed = 5};
  ClusterLoader first(data, in_turn(), options), second(data, in_turn(), options);
  const auto epoch_0 = next_clusters(first), epoch_1 = next_clusters(first);
  EXPECT_NE(epoch_0, epoch_1);
  second.set_epoch(1);
  EXPECT_EQ(next_clusters(second), epoch_1);
}

CPU_TEST(ClusterLoader, GivesEveryRankAsManySteps) {
  const FeaturedGraph data = clustered_data();
  for (const Index ranks : {2, 3, 9}) {
    std::set<Index> seen;
    for (Index rank = 0; rank < ranks; ++rank) {
      ClusterLoader loader(data, in_turn(), {.parts_per_batch = 2, .shuffle = true, .seed = 1, .shard = {rank, ranks}});
      Index steps = 0;
      for (const Subgraph& batch : loader) {
        expect_induced(batch, data);
        seen.merge(parts_in(batch));
        ++steps;
      }
      EXPECT_EQ(steps, (parts + 2 * ranks - 1) / (2 * ranks));
    }
    EXPECT_EQ(std::ssize(seen), parts);
  }
}

GPU_TEST(ClusterLoader, MovesBatchesToItsDevice) {
  for (const auto& [from, to] : {std::pair(Device::cpu(), Device::gpu()), {Device::gpu(), Device::cpu()}}) {
    const Subgraph batch = *ClusterLoader(clustered_data().to(from), in_turn(), {.device = to}).begin();
    for (const GpuArray& part : {batch.node_ids, batch.edge_ids, batch.data.graph().sources(), batch.data.node("x"),
                                 batch.data.edge("e"), batch.data.graph_fields().at("label")}) {
      EXPECT_EQ(part.device(), to);
    }
  }
}

DEVICE_TEST(ClusterLoader, DropsAShortLastBatchIfAsked) {
  ClusterLoader loader(clustered_data(), in_turn(), {.parts_per_batch = 3, .drop_last = true});
  EXPECT_EQ(loader.size(), 2);
  EXPECT_EQ(next_clusters(loader), (std::vector<std::set<Index>>{{0, 1, 2}, {3, 4, 5}}));
}

DEVICE_TEST(ClusterLoader, PassesGradientsToTheParentsFields) {
  Tape tape;
  const GpuArray x = tape.watch(ones({3}));
  const FeaturedGraph data(Graph(3, arange(0), arange(0)), {{"x", x}});
  const Subgraph batch = *ClusterLoader(data, {array({0, 1, 0}), 2}).begin();
  EXPECT_TRUE(holds(tape.gradients(sum(batch.data.node("x")))[x], {3}, {1, 0, 1}));
}

DEVICE_TEST(ClusterLoader, TakesEmptyGraphsAndParts) {
  ClusterLoader nothing(FeaturedGraph(), partition(Graph(), 1));
  EXPECT_EQ(nothing.begin(), nothing.end());

  const FeaturedGraph data(Graph(2, array({0}), array({1})), {{"x", ones({2, 4})}}, {{"e", ones({1})}});
  const Subgraph empty = *ClusterLoader(data, {array({1, 1}), 2}).begin();
  EXPECT_EQ(empty.data.node("x").shape(), (Shape{0, 4}));
  EXPECT_EQ(empty.data.graph().num_edges(), 0);
}

CPU_TEST(ClusterLoader, ABatchNeedsMemoryForItselfAlone) {
  const Index many = 100'000;
  const FeaturedGraph data(Graph(many, randint(0, many, {many}), randint(0, many, {many})), {{"x", ones({many})}});
  ClusterLoader loader(data, {randint(0, 1000, {many}), 1000}, {.parts_per_batch = 2});
  const MemoryMeter meter;
  EXPECT_GT(loader.begin()->node_ids.size(), 100);
  EXPECT_LT(meter.peak_bytes(), 10'000);
}

DEVICE_TEST(ClusterLoader, RefusesAPartitionThatDoesNotFit) {
  const FeaturedGraph data(Graph(3, arange(2), arange(2)), {});
  EXPECT_ERROR(ShapeError, ClusterLoader(data, {array({0, 1}), 2}), "ClusterLoader", "(2)", "3 nodes");
  EXPECT_ERROR(IndexError, ClusterLoader(data, {array({0, 2, 1}), 2}), "ClusterLoader", "2 at position 1");
  EXPECT_ERROR(IndexError, ClusterLoader(data, {array({0, 1, -1}), 2}), "-1 at position 2");
  EXPECT_ERROR(DTypeError, ClusterLoader(data, {zeros({3}), 2}), "ClusterLoader", "float32");
  for (const Index count : {-1, 4})
    EXPECT_ERROR(ValueError, ClusterLoader(data, {arange(3), count}), "3 nodes", std::to_string(count) + " parts");
  EXPECT_ERROR(ValueError, ClusterLoader(data, {arange(3), 3}, {.parts_per_batch = 0}), "ClusterLoader", "at least 1");
  const FeaturedGraph two_sided(Graph::bipartite(3, 2, arange(2), arange(2)), {});
  EXPECT_ERROR(ValueError, ClusterLoader(two_sided, {arange(3), 3}), "ClusterLoader", "bipartite");
}

}  // namespace
}  // namespace weft::test
