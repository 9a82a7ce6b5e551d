// Training on a few parts of a graph at a time, as in Cluster-GCN (Chiang et al., 2019).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "weft/data/epochs.hpp"
#include "weft/graph/partition/partition.hpp"
#include "weft/graph/transforms/subgraph.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How a ClusterLoader groups the parts into batches.
struct ClusterLoaderOptions {
  /// At least 1. The more there are, the fewer edges between parts are lost.
  Index parts_per_batch = 1;
  /// Whether each epoch groups and orders the parts anew.
  bool shuffle = false;
  /// Without one, it is drawn from this thread's random stream when the loader is built.
  std::optional<std::uint64_t> seed = {};
  /// Where the batches go. The graph and its fields may be anywhere.
  Device device = default_device();
  /// Leave out a last batch that has fewer parts than the others.
  bool drop_last = false;
  /// This process's share of each epoch. By default, all of it.
  Shard shard = {};
};

/// A batch is the subgraph of a few parts: their nodes, part after part, with every directed edge between them and
/// every field. It takes time in proportion to its own size. The partition need not come from `partition`.
class ClusterLoader : public Loader<Subgraph> {
 public:
  /// ValueError for a bipartite graph; ShapeError or IndexError unless each node has a part below num_parts.
  ClusterLoader(const FeaturedGraph& data, const Partition& partition, const ClusterLoaderOptions& options = {});

 private:
  class Clusters;
  Pass start(detail::Epoch epoch) const override;

  std::shared_ptr<const Clusters> clusters_;
  Device device_;
};

}  // namespace weft
#pragma GCC visibility pop
