// Parts of a graph. Nodes and edges are chosen by a vector of int32 or int64 ids, or by a boolean mask, on any device.
#pragma once

#include "weft/graph/featured_graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A graph that was made from another, its parent. The fields come along, differentiably, each on its own device.
struct Subgraph {
  /// Its own graph and fields, with nodes and edges numbered from 0.
  FeaturedGraph data;
  /// Each node's and each edge's id in the parent: int64, on the graph's device.
  GpuArray node_ids, edge_ids;
};

/// These nodes, in the order given, and the edges between them, in the parent's order.
/// ValueError for a repeated node or a bipartite graph.
Subgraph subgraph(const FeaturedGraph& data, const GpuArray& nodes);

/// By default edge_subgraph keeps all the nodes.
struct EdgeSubgraphOptions {
  /// Whether to keep only the nodes that the edges touch, in the parent's order. Not for a bipartite graph.
  bool drop_isolated_nodes = false;
};
/// These edges, in the order given. An id that is repeated gives a repeated edge.
Subgraph edge_subgraph(const FeaturedGraph& data, const GpuArray& edges, const EdgeSubgraphOptions& options = {});

/// The direction in which k_hop_subgraph follows the edges.
struct KHopOptions {
  /// Whether to take the nodes that the seeds reach, instead of those that reach the seeds.
  bool outgoing = false;
};
/// The subgraph of the nodes whose messages reach a seed in at most `hops` steps. The seeds come first, in the order
/// given, then each hop's nodes by id. ValueError for a repeated seed or a bipartite graph.
Subgraph k_hop_subgraph(const FeaturedGraph& data, const GpuArray& seeds, Index hops, const KHopOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
