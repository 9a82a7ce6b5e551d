// Held-out nodes and edges, and pairs that are not edges. All draw from this thread's random stream, the same on every
// device, and give their ids on the graph's device.
#pragma once

#include <optional>

#include "weft/graph/transforms/subgraph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Which pairs negative_edges regards as the same.
struct NegativeEdgeOptions {
  /// Whether a pair counts as one with its reverse: it is drawn at most once, in a random direction, and never if
  /// either direction is an edge. In a bipartite graph no pair has a reverse.
  bool undirected = false;
};
/// `count` different pairs that are not edges, drawn uniformly, in random order; or all of them, if there are fewer.
/// None is a loop, unless the graph is bipartite. The time does not depend on how dense the graph is.
Graph negative_edges(const Graph& graph, Index count, const NegativeEdgeOptions& options = {});

/// The sizes of the parts that split_nodes holds out.
struct NodeSplitOptions {
  /// Fractions of the nodes, rounded down. The rest are for training.
  double validation = 0.1, test = 0.2;
  /// If given, each node's class; the fractions are then taken of each class, as nearly as the totals allow.
  std::optional<GpuArray> labels = {};
};
/// Three sets of nodes, of which each node is in one.
struct NodeSplit {
  /// int64 node ids, ascending.
  GpuArray train, validation, test;
};
/// Splits the nodes at random: the sources, of a bipartite graph.
NodeSplit split_nodes(const Graph& graph, const NodeSplitOptions& options = {});

/// The sizes of the parts that split_edges holds out, and what it regards as one link.
struct EdgeSplitOptions {
  /// Fractions of the links, rounded down. The rest are for training.
  double validation = 0.1, test = 0.2;
  /// A link is all the edges from one node to another and, if this holds, their reverses too. The default is true,
  /// unlike elsewhere, so that a held-out link never leaks through a repeated or a reverse edge.
  bool undirected = true;
  /// Negative pairs for each positive one, rounded down. A graph that has too few shares them out in proportion.
  double negative_ratio = 1;
};
/// One stage of link prediction. Each part has all the nodes.
struct LinkSet {
  /// The edges to pass messages over: the training links' and, at the test stage, the validation links' too.
  Subgraph messages;
  /// One edge of each of the stage's links, chosen at random.
  Subgraph positives;
  /// Pairs that are no link of the whole graph, and no negative of another stage.
  Graph negatives;
};
/// What split_edges returns.
struct EdgeSplit {
  /// Each link is a positive of exactly one stage.
  LinkSet train, validation, test;
};
/// Splits the links at random, as PyG's RandomLinkSplit does.
EdgeSplit split_edges(const FeaturedGraph& data, const EdgeSplitOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
