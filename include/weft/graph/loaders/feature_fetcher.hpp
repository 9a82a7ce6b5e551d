// Fills a sampled batch with rows from a FeatureStore.
#pragma once

#include <string>
#include <vector>

#include "weft/graph/loaders/feature_store.hpp"
#include "weft/graph/sampling/block.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// What a fetcher reads from the store, by the features' names.
struct FetchOptions {
  /// To read for the first block's sources.
  std::vector<std::string> node_features = {};
  /// To read for each block's edges.
  std::vector<std::string> edge_features = {};
  /// To read for the seeds: node features such as labels.
  std::vector<std::string> seed_features = {};
  /// If it is a GPU, rows that are read on the host land in pinned memory, from which that GPU copies fastest.
  Device pinned_for = Device::cpu();
};

/// The stage of a pipeline that follows a NeighborSampler.
class FeatureFetcher {
 public:
  /// Checks the keys (KeyError) and the row counts (ShapeError) against the graph now.
  FeatureFetcher(const Graph& graph, FeatureStore store, FetchOptions options);
  /// The batch with its features, each on the device that holds it. ValueError if it has no blocks.
  MiniBatch operator()(MiniBatch batch) const;

 private:
  FeatureStore store_;
  FetchOptions options_;
};

/// A FeatureFetcher for a HeteroGraph. It reads a name for each type that has it.
class HeteroFeatureFetcher {
 public:
  /// KeyError if no type has a name, or if the store has it for a type that the graph lacks.
  HeteroFeatureFetcher(const HeteroGraph& graph, FeatureStore store, FetchOptions options);
  /// The batch with its features, by name and then by type.
  HeteroMiniBatch operator()(HeteroMiniBatch batch) const;

 private:
  FeatureStore store_;
  FetchOptions options_;
};

}  // namespace weft
#pragma GCC visibility pop
