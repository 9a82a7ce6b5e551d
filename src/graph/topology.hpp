// What a Graph shares between its copies: the edges on the host, and the forms derived from them on demand.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <typeindex>
#include <utility>

#include "kernels/attention.hpp"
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

  kernels::Adjacency view() const;
  AdjacencyArrays to(Device device) const;
};

// The edges grouped by target, with by_source.slots pointing into that order.
struct Adjacencies {
  AdjacencyArrays by_target, by_source;
  GpuArray edge_ids;  // for each edge of by_target, its place in the graph
};

class detail::Topology {
 public:
  // The ids are checked.
  Topology(Index num_sources, Index num_targets, const Endpoints& edges, bool is_looped = false);

  Index num_sources() const { return num_sources_; }
  Index num_targets() const { return num_targets_; }
  Index num_edges() const { return edges_.sources.size(); }
  // Whether nodes and edges are few enough for 32-bit ids, as the adjacencies need.
  bool is_compact() const { return edges_.sources.dtype() == DType::int32; }

  // Whether it is the result of with_self_loops, which would only repeat it.
  bool is_looped() const { return is_looped_; }

  // As they are kept: on the CPU, and as int32 if is_compact.
  const Endpoints& edges() const { return edges_; }
  // As int64.
  const Endpoints& endpoints(Device device) const;
  const Adjacencies& adjacencies(Device device) const;
  // The edges grouped by their node at `end`. The slots are their places in the graph, or null without `with_slots`.
  kernels::Adjacency grouped(End end, Device device, bool with_slots) const;
  // How many edges have each node at `end`, as int64.
  GpuArray degrees(End end, Device device) const;
  // The edges that are no loops, then a loop on each node that is both a source and a target.
  std::shared_ptr<const Topology> with_self_loops() const;
  // The places of the edges that are no loops, on the CPU.
  GpuArray edges_without_loops() const;

  // A place for what other code derives from the graph: one T, made on first use. Threads share it, so it needs a lock
  // of its own.
  template <class T>
  T& memo() const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<void>& slot = memos_[typeid(T)];
    if (slot == nullptr) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

 private:
  Index num_sources_, num_targets_;
  bool is_looped_;
  Endpoints edges_;

  mutable std::mutex mutex_;
  mutable std::map<int, Endpoints> endpoints_;  // by device ordinal
  mutable std::map<int, Adjacencies> adjacencies_;
  mutable std::map<int, GpuArray> edge_ids_by_source_;
  mutable std::map<std::pair<End, int>, GpuArray> degrees_;
  mutable std::map<std::type_index, std::shared_ptr<void>> memos_;
  mutable std::shared_ptr<const Topology> with_self_loops_;
  mutable std::optional<GpuArray> edges_without_loops_;
};

struct detail::GraphAccess {
  static const Topology& topology(const Graph& graph) { return *graph.topology_; }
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

inline Graph with_self_loops(const Graph& graph) {
  return topology_of(graph).is_looped() ? graph : detail::GraphAccess::with_self_loops(graph);
}

}  // namespace weft
