// Graphs from points, by Euclidean distance. `points` has a row for each node, or is a vector of positions on a line.
// An edge leads from a neighbour to its centre, and edges are sorted by centre and then by distance. The search is
// on the host, in float64, and the graph is on the device of the points. Where neighbours tie for the last
// place, the choice is arbitrary but repeats. A coordinate that is not finite is a ValueError.
#pragma once

#include <optional>

#include "weft/graph/graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Which points knn_graph takes as candidates.
struct KnnGraphOptions {
  /// Whether a point is its own nearest neighbour.
  bool loops = false;
  /// If given, neighbours are sought only within each graph of a batch. It need not be sorted.
  std::optional<GpuArray> graph_of_node = {};
};
/// Joins each point to the `k` nearest, or to all if there are fewer.
Graph knn_graph(const GpuArray& points, Index k, const KnnGraphOptions& options = {});

/// Which points radius_graph takes as candidates, and how many it keeps.
struct RadiusGraphOptions {
  /// loops and graph_of_node are as in KnnGraphOptions.
  bool loops = false;
  std::optional<GpuArray> graph_of_node = {};
  /// If given, each point keeps only so many, the nearest.
  std::optional<Index> max_neighbors = {};
};
/// Joins each point to those that are less than `radius` away.
Graph radius_graph(const GpuArray& points, double radius, const RadiusGraphOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
