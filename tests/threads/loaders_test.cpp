// Each kind of loader, with copies of it on several threads. ThreadSanitizer runs these too.
#include <filesystem>
#include <future>

#include "graph/batches.hpp"
#include "io/files.hpp"
#include "weft/data/array_loader.hpp"
#include "weft/graph/loaders/cluster_loader.hpp"
#include "weft/graph/loaders/graph_loader.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

// Two threads each leave an epoch early and then take a whole one. They must find what one thread finds afterwards.
template <class Loader, class Read>
void expect_shared_soundly(const Loader& loader, const Read& read) {
  const auto second_epoch = [&] {
    Loader own = loader;
    read(*own.begin());
    std::vector<Values> found;
    for (const auto& batch : own) found.push_back(values(read(batch)));
    return found;
  };
  auto beside = std::async(std::launch::async, second_epoch);
  const std::vector<Values> here = second_epoch(), there = beside.get(), alone = second_epoch();
  EXPECT_GT(alone.size(), 2);
  EXPECT_EQ(here, alone);
  EXPECT_EQ(there, alone);
}

GpuArray features_by_edge(const FeaturedGraph& data) { return gather(data.node("x"), data.graph().sources()); }

DEVICE_TEST(LoaderThreads, ShareArrays) {
  expect_shared_soundly(ArrayLoader({randn({20, 2}), randperm(20)}, {.batch_size = 4, .shuffle = true}),
                        [](const Arrays& batch) { return scatter(batch[0], batch[1], 20); });
}

DEVICE_TEST(LoaderThreads, ShareClusters) {
  const FeaturedGraph data = with_random_fields(random_multigraph(30, 200));
  expect_shared_soundly(ClusterLoader(data, partition(data.graph(), 6), {.parts_per_batch = 2, .shuffle = true}),
                        [](const Subgraph& batch) { return features_by_edge(batch.data); });
}

DEVICE_TEST(LoaderThreads, ShareGraphs) {
  std::vector<FeaturedGraph> graphs;
  for (Index nodes = 2; nodes < 10; ++nodes) graphs.push_back(with_random_fields(random_multigraph(nodes, 6)));
  expect_shared_soundly(GraphLoader(graphs, {.batch_size = 2, .shuffle = true}),
                        [](const GraphBatch& batch) { return features_by_edge(batch.data); });
}

DEVICE_TEST(LoaderThreads, ShareAHeteroGraph) {
  const HeteroGraph library = random_library();
  const NeighborLoaderOptions options{
      .fanouts = {2, 2}, .batch_size = 2, .shuffle = true, .node_features = {"x"}, .edge_weights = "w"};
  const auto authors = [](const HeteroMiniBatch& batch) { return batch.node_features.at("x").at("author"); };
  expect_shared_soundly(HeteroNeighborLoader(library, NodeType{"paper"}, arange(12), FeatureStore(library), options),
                        authors);
  expect_shared_soundly(
      HeteroNeighborLoader(library, writes(), EdgeSeeds{arange(8), arange(8), 1}, FeatureStore(library), options),
      authors);
}

CPU_TEST(LoaderThreads, ShareAMappedFileAndReportItsLoss) {
  const Scratch folder;
  const std::string path = folder.path("x.npy");
  save_npy(path, randn({20, 2}));
  FeatureStore store;
  store.add_file(FeatureKey::node("x"), path);
  const NeighborLoader loader(random_multigraph(20, 60), arange(20), store,
                              {.fanouts = {2}, .batch_size = 4, .node_features = {"x"}});
  expect_shared_soundly(loader, [](const MiniBatch& batch) { return batch.node_features.at("x"); });

  std::filesystem::resize_file(path, 0);
  const auto fails = [&] { EXPECT_ERROR(IoError, NeighborLoader(loader).begin(), "x.npy"); };
  const auto beside = std::async(std::launch::async, fails);
  fails();
}

}  // namespace
}  // namespace weft::test
