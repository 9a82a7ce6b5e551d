// Samples the neighbourhoods of seed nodes or seed edges, on the CPU's threads.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "weft/graph/sampling/block.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {
class Sampler;
class NodePairs;
}  // namespace detail

/// Which edges a batch from edge seeds never samples, lest the model see what it is to predict. Edges are matched by
/// their ends, so a repeated edge goes with all its copies.
enum class Exclude { nothing, seeds, seeds_and_reverses };

/// Pairs of nodes to learn from or to score. They need not be edges of the graph.
struct EdgeSeeds {
  /// The pairs' two ends: int32 or int64 vectors of one length.
  GpuArray sources = {}, targets = {};
  /// For each pair, this many others with its source and a uniformly drawn target. None is an edge of the graph, a loop
  /// or one of the pairs, nor in an undirected graph a pair's reverse; one for which 64 draws find no such target is
  /// left out.
  Index negatives = 0;
  /// By default, no batch passes messages over its own pairs, in either direction.
  Exclude exclude = Exclude::seeds_and_reverses;
  /// A row for each pair: ratings, say. A batch's rows are its links.fields.
  Fields fields = {};
  /// Where a HeteroGraph keeps the reverses. Without it, they are excluded from every relation that leads back.
  std::optional<EdgeType> reverse_relation = {};
  /// For Weft's own use: batch_seeds leaves the pairs of all the batches here, so that none is drawn as a negative.
  std::shared_ptr<const detail::NodePairs> all_pairs = {};
};

/// How many neighbours a NeighborSampler draws, and how. The fan-outs must be given.
struct SamplerOptions {
  /// The incoming edges to draw for each target of each hop, the first hop from the seeds first. -1 takes them all.
  std::vector<Index> fanouts = {};
  /// Draw exactly the fan-out wherever there is an edge, perhaps one edge several times.
  bool replace = false;
  /// A finite weight of at least 0 for each edge. Each draw picks an edge in proportion to it, and so never one of 0.
  std::optional<GpuArray> edge_weights = {};
};

/// Each hop samples for all of its block's targets. A call draws from this thread's random stream, and gives a batch on
/// the CPU without features. Copies share their state, and several threads may call.
class NeighborSampler {
 public:
  /// The graph is not bipartite, and has under 2^31 nodes and edges. It remembers the index that is built here.
  NeighborSampler(const Graph& graph, const SamplerOptions& options);

  /// `seeds` is a vector of node ids. One that comes twice gets two rows.
  MiniBatch operator()(const GpuArray& seeds) const;
  /// The batch's seeds are the ends of these pairs and of their negatives, and its `links` join them.
  MiniBatch operator()(const EdgeSeeds& seeds) const;

 private:
  std::shared_ptr<const detail::Sampler> sampler_;
};

/// SamplerOptions with types.
struct HeteroSamplerOptions {
  /// For each relation by itself.
  std::vector<Index> fanouts = {};
  /// Draw exactly the fan-out wherever there is an edge, perhaps one edge several times.
  bool replace = false;
  /// For the relations that are not sampled uniformly.
  std::map<EdgeType, GpuArray> edge_weights = {};
  /// For the relations whose fan-outs differ. Each list is as long as `fanouts`.
  std::map<EdgeType, std::vector<Index>> relation_fanouts = {};
};

/// A NeighborSampler with types.
class HeteroNeighborSampler {
 public:
  /// KeyError if the options name a relation that the graph lacks.
  HeteroNeighborSampler(const HeteroGraph& graph, const HeteroSamplerOptions& options);

  /// `seeds` are by node type.
  HeteroMiniBatch operator()(const Fields& seeds) const;
  /// From pairs of the relation's source type and its target type.
  HeteroMiniBatch operator()(const EdgeType& relation, const EdgeSeeds& seeds) const;

 private:
  std::shared_ptr<const detail::Sampler> sampler_;
};

}  // namespace weft
#pragma GCC visibility pop
