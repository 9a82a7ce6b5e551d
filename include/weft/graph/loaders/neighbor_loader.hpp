// Batches of sampled neighbourhoods with their features, for graphs that are too large to train on at once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/data/pipeline.hpp"
#include "weft/graph/loaders/feature_fetcher.hpp"
#include "weft/graph/sampling/neighbor_sampler.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How batch_seeds groups the seeds into batches.
struct SeedBatchOptions {
  /// Seeds in a batch: rows, or pairs without their negatives.
  Index batch_size = 1024;
  /// Whether each epoch takes the seeds in a new order.
  bool shuffle = false;
  /// Leave out a last batch that is short.
  bool drop_last = false;
  /// Without one, it is drawn from this thread's random stream now.
  std::optional<std::uint64_t> seed = {};
  /// This process's share of each epoch. By default, all of it.
  Shard shard = {};
};

/// The first stage of a pipeline: batches of the rows of an array, or of pairs with their fields, on the CPU.
Pipeline<GpuArray> batch_seeds(const GpuArray& seeds, const SeedBatchOptions& options = {});
Pipeline<EdgeSeeds> batch_seeds(const EdgeSeeds& seeds, const SeedBatchOptions& options = {});

/// The stage that calls a batch's to(device).
struct CopyTo {
  /// Where the batches go.
  Device device = default_device();

  /// For any type that has to(Device), such as MiniBatch or GpuArray.
  template <class Batch>
  auto operator()(const Batch& batch) const {
    return batch.to(device);
  }
};

/// The options of the stages: see SamplerOptions, FetchOptions and SeedBatchOptions.
struct NeighborLoaderOptions {
  /// The edges to draw for each target in each hop, starting at the seeds. -1 takes every neighbour.
  std::vector<Index> fanouts = {};
  /// Seeds in a batch.
  Index batch_size = 1024;
  /// Whether each epoch takes the seeds in a new order.
  bool shuffle = false;
  /// Draw exactly the fan-out wherever there is an edge, perhaps one edge several times.
  bool replace = false;
  /// The names in the store of a batch's node_features, edge_features and seed_features.
  std::vector<std::string> node_features = {};
  std::vector<std::string> edge_features = {};
  std::vector<std::string> seed_features = {};
  /// Without one, it is drawn from this thread's random stream when the loader is built.
  std::optional<std::uint64_t> seed = {};
  /// Where the batches go. The graph and the features may be anywhere.
  Device device = default_device();
  /// The edge feature to sample in proportion to. A relation without it is sampled uniformly.
  std::optional<std::string> edge_weights = {};
  /// For a HeteroGraph: the relations whose fan-outs differ.
  std::map<EdgeType, std::vector<Index>> relation_fanouts = {};
  /// Leave out a last batch that is smaller than the others.
  bool drop_last = false;
  /// The batches that a background thread prepares ahead. With 0 there is no such thread.
  Index prefetch = 2;
  /// This process's share of each epoch. By default, all of it.
  Shard shard = {};
};

/// batch_seeds(...).then(NeighborSampler(...)).then(FeatureFetcher(...)).then(CopyTo{device}).prefetch().
/// It owns its inputs, and checks keys, row counts and seeds when it is built.
class NeighborLoader : public Pipeline<MiniBatch> {
 public:
  /// `seeds` is a vector of node ids, such as those to train on.
  NeighborLoader(const Graph& graph, const GpuArray& seeds, const FeatureStore& store,
                 const NeighborLoaderOptions& options);
  /// For link prediction: each batch has `links`.
  NeighborLoader(const Graph& graph, const EdgeSeeds& seeds, const FeatureStore& store,
                 const NeighborLoaderOptions& options);
};

/// A NeighborLoader for a HeteroGraph. Features come from the store alone: FeatureStore(graph) holds the graph's own.
class HeteroNeighborLoader : public Pipeline<HeteroMiniBatch> {
 public:
  /// `seeds` is a vector of ids of nodes of this type.
  HeteroNeighborLoader(const HeteroGraph& graph, const NodeType& type, const GpuArray& seeds, const FeatureStore& store,
                       const NeighborLoaderOptions& options);
  /// For link prediction: `seeds` are pairs from the relation's source type to its target type.
  HeteroNeighborLoader(const HeteroGraph& graph, const EdgeType& relation, const EdgeSeeds& seeds,
                       const FeatureStore& store, const NeighborLoaderOptions& options);
};

}  // namespace weft
#pragma GCC visibility pop
