// Cutting a graph into parts, with METIS (Karypis and Kumar, 1998).
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "weft/graph/graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How `partition` cuts, and where it keeps its results.
struct PartitionOptions {
  /// The same seed gives the same parts. This thread's random stream plays no role.
  std::uint64_t seed = 0;
  /// Whether to use recursive bisection instead of the k-way method.
  bool recursive = false;
  /// A folder in which results are kept, by the graph's content and the other options. It is made if it is missing.
  std::string cache_dir = {};
  /// An integer or a boolean for each node, none negative. The parts get about equal sums of them, not equal sizes.
  std::optional<GpuArray> node_weights = {};
};

/// An assignment of nodes to parts: from `partition`, or your own as Partition{labels, count}.
struct Partition {
  /// Each node's part: int64, on the graph's device.
  GpuArray part;
  /// The parts are numbered from 0 to one below this.
  Index num_parts = 0;
  /// How many of the graph's own edges lead from one part to another.
  Index edge_cut = 0;
};

/// Parts of about equal size with few edges between them, whatever the edges' directions. No part is empty, so a graph
/// without nodes has no parts. ValueError for more parts than nodes, a bipartite graph, or one too large for METIS.
Partition partition(const Graph& graph, Index num_parts, const PartitionOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
