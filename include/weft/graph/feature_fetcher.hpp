// Fills a sampled batch with rows from a FeatureStore.
#pragma once

#include <string>
#include <vector>

#include "weft/graph/block.hpp"
#include "weft/graph/feature_store.hpp"

namespace weft {

struct FetchOptions {
  /// The features to read for the first block's sources, for each block's edges, and for the seeds.
  std::vector<std::string> node_features = {};
  std::vector<std::string> edge_features = {};
  std::vector<std::string> seed_features = {};
  /// If it is a GPU, rows that are read on the host land in pinned memory, from which that GPU copies fastest.
  Device pinned_for = Device::cpu();
};

/// Keys (KeyError) and row counts (ShapeError) are checked against the graph when it is built.
class FeatureFetcher {
 public:
  FeatureFetcher(const Graph& graph, FeatureStore store, FetchOptions options);
  MiniBatch operator()(MiniBatch batch) const;

 private:
  FeatureStore store_;
  FetchOptions options_;
};

/// Reads a name for each type that has it. It is a KeyError if none has, or if the store has it for a type that the
/// graph lacks.
class HeteroFeatureFetcher {
 public:
  HeteroFeatureFetcher(const HeteroGraph& graph, FeatureStore store, FetchOptions options);
  HeteroMiniBatch operator()(HeteroMiniBatch batch) const;

 private:
  FeatureStore store_;
  FetchOptions options_;
};

}  // namespace weft
