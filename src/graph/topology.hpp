// What a Graph shares between its copies: the edges, and the forms derived from them on demand.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "array/transfers.hpp"
#include "graph/graph_cache.hpp"
#include "kernels/graph/attention.hpp"
#include "weft/graph/graph.hpp"

namespace weft {

struct Endpoints {
  GpuArray sources, targets;
};

// One of an edge's two nodes.
enum class End { source, target };

constexpr End opposite(End end) { return end == End::source ? End::target : End::source; }

// The int32 arrays behind a kernels::Adjacency.
struct AdjacencyArrays {
  GpuArray offsets, neighbours, slots, hub_rows, hub_offsets, piece_hubs;
  // The first of hub_rows on a GPU, whose lists have spare entries. Once it shows no hub, kernels skip the lists.
  std::optional<raw::Download> first_hub;

  kernels::Adjacency view() const;
};

// The edges grouped by target, with by_source.slots pointing into that order.
struct Adjacencies {
  AdjacencyArrays by_target, by_source;
  GpuArray edge_ids;  // for each edge of by_target, its place in the graph
};

// A view for a kernel, and the arrays that it points into.
struct GroupedEdges {
  kernels::Adjacency view;
  std::shared_ptr<const Adjacencies> adjacencies;
  GpuArray slots;
};

// Where a topology's edges come from: from the caller, from with_self_loops, or from a sampler's draw of some edges.
enum class EdgeOrigin { given, looped, sampled };

// The graph that a block of one node type was sampled from, and the ids there of the block's sources, on the CPU.
struct WholeGraph {
  Graph graph;
  GpuArray source_ids;
};

class detail::Topology {
 public:
  // The ids are checked.
  Topology(Index num_sources, Index num_targets, const Endpoints& edges, EdgeOrigin origin = EdgeOrigin::given,
           std::optional<WholeGraph> whole = {});

  Index num_sources() const { return num_sources_; }
  Index num_targets() const { return num_targets_; }
  Index num_edges() const { return edges_.sources.size(); }
  // Whether nodes and edges are few enough for 32-bit ids, as the adjacencies need.
  bool is_compact() const { return edges_.sources.dtype() == DType::int32; }
  EdgeOrigin origin() const { return origin_; }
  const std::optional<WholeGraph>& whole() const { return whole_; }

  // The edges, as int32 if is_compact. They are kept on the device that they were given on, and cached for any other.
  Endpoints edges(Device device) const;
  // The edges as int64.
  Endpoints endpoints(Device device) const;
  // The adjacencies are built on that device, and the host does not wait for it.
  std::shared_ptr<const Adjacencies> adjacencies(Device device) const;
  // The edges grouped by their node at `end`. The slots are their places in the graph, or null without `with_slots`.
  GroupedEdges grouped(End end, Device device, bool with_slots) const;
  // How many edges have each node at `end`, as int64.
  GpuArray degrees(End end, Device device) const;
  // The edges that are no loops, then a loop on each node that is both a source and a target.
  std::shared_ptr<const Topology> with_self_loops() const;
  // The places of the edges that are no loops, where the edges are kept. The host waits for their number.
  GpuArray edges_without_loops() const;

  // Holds those forms, and whatever other code derives from the graph.
  const GraphCache& cache() const { return cache_; }

 private:
  Index num_sources_, num_targets_;
  EdgeOrigin origin_;
  std::optional<WholeGraph> whole_;
  Endpoints edges_;
  GraphCache cache_;
};

struct detail::GraphAccess {
  static const Topology& topology(const Graph& graph) { return *graph.topology_; }
  static Graph on_cpu(std::shared_ptr<const Topology> topology, bool two_kinds) {
    return {std::move(topology), Device::cpu(), two_kinds};
  }
  static bool has_two_kinds(const Graph& graph) { return graph.has_two_kinds_; }
  static Graph with_two_kinds(const Graph& graph, bool two) { return {graph.topology_, graph.device_, two}; }
  static Graph with_self_loops(const Graph& graph) {
    return {graph.topology_->with_self_loops(), graph.device_, false};
  }
};

inline const detail::Topology& topology_of(const Graph& graph) { return detail::GraphAccess::topology(graph); }

// Whether source i and target i are different nodes. In a sampled block they are the same, though its sides differ.
inline bool has_two_kinds(const Graph& graph) { return detail::GraphAccess::has_two_kinds(graph); }
inline Graph with_two_kinds(const Graph& graph, bool two) { return detail::GraphAccess::with_two_kinds(graph, two); }

// graph.to(device), for a loader: it starts the upload of the edges, which their first use would otherwise do.
inline Graph uploaded(const Graph& graph, Device device) {
  if (device.is_gpu()) topology_of(graph).edges(device);
  return graph.to(device);
}

inline Graph with_self_loops(const Graph& graph) {
  return topology_of(graph).origin() == EdgeOrigin::looped ? graph : detail::GraphAccess::with_self_loops(graph);
}

}  // namespace weft
