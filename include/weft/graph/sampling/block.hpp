// What sampling yields: a block for each graph layer, and the batch that holds them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "weft/graph/hetero_graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// One hop: a bipartite graph whose targets are its first num_targets() sources.
struct Block {
  /// The sampled edges, between nodes that are numbered within the block.
  Graph graph = {};
  /// The ids of its sources and edges in the graph that was sampled, as int64.
  GpuArray source_ids = {}, edge_ids = {};
  /// Those that the loader was asked for, with a row for each edge.
  Fields edge_features = {};
};

/// The pairs of nodes to score, in a batch from edge seeds.
struct Links {
  /// The seed edges in order, then the negatives. Its nodes are rows of the batch's seeds.
  Graph graph = {};
  /// float32: 1 for a seed edge and 0 for a negative.
  GpuArray labels = {};
  /// The seed edges' own fields. The negatives have no rows in them.
  Fields fields = {};
};

/// The sampled neighbourhood of some seeds, with the features that a model needs for them.
struct MiniBatch {
  /// Node ids, as int64. From edge seeds, each end of `links` once.
  GpuArray seeds = {};
  /// The input layer's first. The last one's targets are the seeds, in order.
  std::vector<Block> blocks = {};
  /// A row for each of blocks.front().source_ids.
  Fields node_features = {};
  /// A row for each seed: labels, say.
  Fields seed_features = {};
  /// Empty unless the batch comes from edge seeds.
  Links links = {};

  /// This batch on `device`. For a GPU it also uploads the blocks' edges in the form that layers read.
  [[nodiscard]] MiniBatch to(Device device) const;
};

/// A Block with types. It has every node type and relation of the graph, though perhaps without nodes or edges.
struct HeteroBlock {
  /// A relation's targets are the first sources of its target type.
  std::map<EdgeType, Graph> graphs = {};
  /// The int64 ids in the graph that was sampled: source_ids by node type, and edge_ids by relation.
  Fields source_ids = {};
  std::map<EdgeType, GpuArray> edge_ids = {};
  /// By name, then by relation.
  std::map<std::string, std::map<EdgeType, GpuArray>> edge_features = {};
};

/// A MiniBatch with types.
struct HeteroMiniBatch {
  /// By node type.
  Fields seeds = {};
  /// The input layer's first.
  std::vector<HeteroBlock> blocks = {};
  /// By name, then by node type, so that node_features.at("x") is what HeteroConv takes.
  std::map<std::string, Fields> node_features = {}, seed_features = {};
  /// Its sources are rows of the seeds of the relation's source type, and its targets likewise.
  Links links = {};

  /// As MiniBatch::to.
  [[nodiscard]] HeteroMiniBatch to(Device device) const;
};

}  // namespace weft
#pragma GCC visibility pop
