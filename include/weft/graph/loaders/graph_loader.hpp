#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "weft/data/epochs.hpp"
#include "weft/graph/transforms/batching.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How a GraphLoader groups the graphs into batches.
struct GraphLoaderOptions {
  /// Graphs in a batch.
  Index batch_size = 32;
  /// Whether each epoch takes the graphs in a new order.
  bool shuffle = false;
  /// Leave out a last batch that is smaller than the others.
  bool drop_last = false;
  /// Without one, it is drawn from this thread's random stream when the loader is built.
  std::optional<std::uint64_t> seed = {};
  /// Where the batches go. Small graphs are best kept on the CPU, so that a batch's field is one upload.
  Device device = default_device();
  /// This process's share of each epoch. By default, all of it.
  Shard shard = {};
};

/// Mini-batches of a collection of graphs. When it is built, it checks that batch_graphs could join them all.
class GraphLoader : public Loader<GraphBatch> {
 public:
  /// It keeps the graphs, and shares their arrays.
  explicit GraphLoader(const std::vector<FeaturedGraph>& graphs, const GraphLoaderOptions& options = {});

 private:
  Pass start(detail::Epoch epoch) const override;

  std::shared_ptr<const std::vector<FeaturedGraph>> graphs_;
  Device device_;
};

}  // namespace weft
#pragma GCC visibility pop
