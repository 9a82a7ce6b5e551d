// The edges into each node of one relation, and drawing from them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/attention.hpp"
#include "kernels/philox.hpp"
#include "weft/graph/graph.hpp"

namespace weft {

using kernels::Id;

// The edges from the node `source` into the target at `place` among those that are drawn for.
struct ExcludedEdge {
  Id place, source;
  friend auto operator<=>(const ExcludedEdge&, const ExcludedEdge&) = default;
};

struct Draw {
  Index fanout = -1;
  bool replace = false;
  std::span<const ExcludedEdge> excluded = {};  // sorted
  kernels::RandomKey key = {};
};

// For each edge, in the order of the targets: its source as an int32 node id, its target as an int32 place, and its id.
struct DrawnEdges {
  GpuArray sources, places, edge_ids;
};

class InNeighbors {
 public:
  struct Edge {
    Id source, id;
  };

  // `owner` starts the error messages.
  InNeighbors(std::string owner, const Graph& graph, const std::optional<GpuArray>& weights = {});

  std::span<const Edge> into(Index target) const { return {edges_ + offsets_[target], edges_ + offsets_[target + 1]}; }

  // What a target gets depends on the key and on its place alone.
  DrawnEdges draw(std::span<const Id> targets, const Draw& draw) const;

 private:
  std::string owner_;
  Graph graph_;  // keeps the next two alive
  const Id* offsets_;
  const Edge* edges_;
  std::vector<double> weights_;  // in the order of edges_, if there are any
};

}  // namespace weft
