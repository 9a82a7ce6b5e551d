#pragma once

#include <memory>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {
class Topology;
struct GraphAccess;
}  // namespace detail

/// A directed multigraph's topology alone: immutable and cheap to copy. Messages flow from source to target, and edges
/// keep the order that they were given in. It works with features on any device.
class Graph {
 public:
  /// No nodes and no edges.
  Graph();
  /// `sources` and `targets` are int32 or int64 vectors of one length. A node id out of range is an IndexError.
  Graph(Index num_nodes, const GpuArray& sources, const GpuArray& targets);
  // Moving copies, so that no graph is ever without a topology.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) & = default;
  ~Graph() = default;

  /// From an array of shape (2, edges), with the sources in row 0.
  static Graph from_edge_index(Index num_nodes, const GpuArray& edge_index);
  /// Sources and targets are numbered apart.
  static Graph bipartite(Index num_sources, Index num_targets, const GpuArray& sources, const GpuArray& targets);

  /// ValueError if there are not as many sources as targets.
  Index num_nodes() const;
  /// num_sources and num_targets count the two sides. Unless the graph is bipartite, both are num_nodes().
  Index num_sources() const;
  Index num_targets() const;
  /// Loops and repeats count, and so does each direction.
  Index num_edges() const;

  /// sources and targets give each edge's two ends, as int64 on device().
  GpuArray sources() const;
  GpuArray targets() const;
  /// The device on which the sources were given.
  Device device() const { return device_; }
  /// The same graph, giving its ids on `device`.
  [[nodiscard]] Graph to(Device device) const;

 private:
  friend struct detail::GraphAccess;
  Graph(std::shared_ptr<const detail::Topology> topology, Device device);
  std::shared_ptr<const detail::Topology> topology_;
  Device device_;
};

}  // namespace weft
#pragma GCC visibility pop
