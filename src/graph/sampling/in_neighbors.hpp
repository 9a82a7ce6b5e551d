// The edges into each node of one relation, and drawing from them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/sampling/weighted_row.hpp"
#include "kernels/graph/attention.hpp"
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

  // Finds edges by their two ends, without reading all of a long row.
  class Search {
   public:
    bool contains(Id source, Id target) const;
    // The positions in into(target) of the edges that `excluded` names, ascending.
    void find_all(std::span<const ExcludedEdge> excluded, Id target, std::vector<Id>& positions) const;

   private:
    friend class InNeighbors;
    Search(const InNeighbors& neighbors, GpuArray by_source)
        : neighbors_(&neighbors), by_source_(std::move(by_source)) {}
    std::span<const Id> in_long_row(Id source, Id target) const;

    const InNeighbors* neighbors_;
    GpuArray by_source_;  // in the place of each long row, its positions in the order of their sources
  };

  // `owner` starts the error messages.
  InNeighbors(std::string owner, const Graph& graph, const std::optional<GpuArray>& weights = {});
  // The long rows point into the weights.
  InNeighbors(const InNeighbors&) = delete;
  InNeighbors(InNeighbors&&) = default;

  std::span<const Edge> into(Index target) const { return {edges_ + offsets_[target], edges_ + offsets_[target + 1]}; }

  // The first call on a graph with long rows sorts them.
  Search search() const;

  // What a target gets depends on the key and on its place alone.
  DrawnEdges draw(std::span<const Id> targets, const Draw& draw) const;

 private:
  struct EdgesByTarget;
  class Chooser;

  // A row of more edges than this is searched rather than scanned.
  static constexpr Index longest_scanned_row = 128;

  static GpuArray empty_on_host(const Shape& shape, DType dtype);

  std::string owner_;
  Graph graph_;
  std::shared_ptr<const EdgesByTarget> index_;  // keeps the next two alive
  const Id* offsets_;
  const Edge* edges_;
  std::vector<double> weights_;                        // in the order of edges_, if there are any
  std::unordered_map<Id, WeightedRow> weighted_rows_;  // the long ones, by target
};

}  // namespace weft
