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
  /// Between two kinds of node, which are numbered apart: source i is not target i, even if the sides are of one size.
  static Graph bipartite(Index num_sources, Index num_targets, const GpuArray& sources, const GpuArray& targets);

  /// Whether it joins two kinds of node, or is a sampled block with more sources than targets.
  bool is_bipartite() const { return has_two_kinds_ || num_sources() != num_targets(); }
  /// ValueError if it is bipartite.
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
  Graph(std::shared_ptr<const detail::Topology> topology, Device device, bool has_two_kinds);
  std::shared_ptr<const detail::Topology> topology_;
  Device device_;
  bool has_two_kinds_;
};

}  // namespace weft
#pragma GCC visibility pop
