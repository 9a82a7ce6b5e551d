// Batches of sampled neighbourhoods with their features, for graphs that are too large to train on at once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/graph/feature_fetcher.hpp"
#include "weft/graph/neighbor_sampler.hpp"
#include "weft/graph/pipeline.hpp"
#include "weft/kernels/devices.hpp"

namespace weft {

struct SeedBatchOptions {
  Index batch_size = 1024;
  bool shuffle = false;
  /// Leave out a last batch that is short.
  bool drop_last = false;
  /// Without one, it is drawn from this thread's random stream now.
  std::optional<std::uint64_t> seed = {};
  Shard shard = {};
};

/// The first stage of a pipeline: batches of the rows of an array, or of pairs with their fields, on the CPU.
Pipeline<GpuArray> batch_seeds(const GpuArray& seeds, const SeedBatchOptions& options = {});
Pipeline<EdgeSeeds> batch_seeds(const EdgeSeeds& seeds, const SeedBatchOptions& options = {});

/// The stage that calls a batch's to(device).
struct CopyTo {
  Device device = default_device();

  template <class Batch>
  auto operator()(const Batch& batch) const {
    return batch.to(device);
  }
};

/// The options of the stages: see SamplerOptions, FetchOptions and SeedBatchOptions.
struct NeighborLoaderOptions {
  /// The first hop from the seeds first. -1 takes every neighbour.
  std::vector<Index> fanouts = {};
  Index batch_size = 1024;
  bool shuffle = false;
  bool replace = false;
  std::vector<std::string> node_features = {};
  std::vector<std::string> edge_features = {};
  std::vector<std::string> seed_features = {};
  std::optional<std::uint64_t> seed = {};
  Device device = default_device();
  /// The edge feature to sample in proportion to. A relation without it is sampled uniformly.
  std::optional<std::string> edge_weights = {};
  /// For a HeteroGraph: the relations whose fan-outs differ.
  std::map<EdgeType, std::vector<Index>> relation_fanouts = {};
  bool drop_last = false;
  /// The batches that a background thread prepares ahead. With 0 there is no such thread.
  Index prefetch = 2;
  Shard shard = {};
};

/// batch_seeds(...).then(NeighborSampler(...)).then(FeatureFetcher(...)).then(CopyTo{device}).prefetch().
/// It owns its inputs, and checks keys, row counts and seeds when it is built.
class NeighborLoader : public Pipeline<MiniBatch> {
 public:
  NeighborLoader(const Graph& graph, const GpuArray& seeds, const FeatureStore& store,
                 const NeighborLoaderOptions& options);
  NeighborLoader(const Graph& graph, const EdgeSeeds& seeds, const FeatureStore& store,
                 const NeighborLoaderOptions& options);
};

/// The same with types. Features come from the store alone: FeatureStore(graph) holds the graph's own.
class HeteroNeighborLoader : public Pipeline<HeteroMiniBatch> {
 public:
  HeteroNeighborLoader(const HeteroGraph& graph, const NodeType& type, const GpuArray& seeds, const FeatureStore& store,
                       const NeighborLoaderOptions& options);
  HeteroNeighborLoader(const HeteroGraph& graph, const EdgeType& relation, const EdgeSeeds& seeds,
                       const FeatureStore& store, const NeighborLoaderOptions& options);
};

}  // namespace weft
