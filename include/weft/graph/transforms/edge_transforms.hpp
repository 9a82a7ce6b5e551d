// Transforms that keep a graph's nodes and change its edges. Each takes time linear in the nodes and edges.
#pragma once

#include <optional>

#include "weft/autodiff/ops/indexing.hpp"
#include "weft/graph/transforms/subgraph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// What the fields of merged edges become. A sum of integers is int64, one of booleans is their `or`, and a mean of
/// either has the default dtype. `first` takes the row of the edge that `edge_ids` names.
enum class Merge { sum, mean, max, min, first };

/// One edge for each pair that has any, sorted by source and then by target. Its id is the first of those merged.
Subgraph coalesce(const FeaturedGraph& data, Merge merge = Merge::sum);

/// The edges and their reverses, coalesced. Without `merge`, float fields are weights and become A + transpose(A), as
/// in PyG; other fields are labels, which are kept, and must agree or it is a ValueError. An edge's id is the first
/// that had its direction, or else the first that it reverses. ValueError for a bipartite graph.
Subgraph to_undirected(const FeaturedGraph& data, std::optional<Merge> merge = {});

/// Every edge turned round, in the same order. A bipartite graph swaps its sides, so it must have no node fields.
Subgraph reverse_edges(const FeaturedGraph& data);

/// Which nodes add_self_loops gives a loop, and what its edge fields hold.
struct SelfLoopOptions {
  /// What a new loop has in every edge field.
  Scalar fill_value = 1;
  /// Instead of `fill_value`, this reduction of the edges into the node, or 0 if there are none.
  std::optional<Reduce> reduce = {};
  /// Whether to leave out the nodes that have a loop already.
  bool only_missing = false;
};
/// The edges, then a new loop on each node, whose id is -1. ValueError for a bipartite graph.
Subgraph add_self_loops(const FeaturedGraph& data, const SelfLoopOptions& options = {});
/// The edges whose ends differ, in the same order. ValueError for a bipartite graph.
Subgraph remove_self_loops(const FeaturedGraph& data);

/// When dropout_edges drops, and which edges go together.
struct EdgeDropoutOptions {
  /// Whether all the edges between two nodes, in both directions, stay or go together.
  bool undirected = false;
  /// If not, every edge stays and nothing is drawn.
  bool training = true;
};
/// Drops each edge with probability `p`, by this thread's random stream. Fields are not rescaled.
Subgraph dropout_edges(const FeaturedGraph& data, double p, const EdgeDropoutOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
