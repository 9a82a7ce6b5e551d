// The three steps of a graph layer of one's own: message, aggregate, update.
#pragma once

#include <functional>

#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/node_pair.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The node features at the two ends of the edges, with a row for each edge in the graph's order. Each call gathers
/// them, so an end that a message does not read costs nothing.
class EdgeEnds {
 public:
  /// ShapeError unless `x` has a row for each source and for each target.
  EdgeEnds(const Graph& graph, NodePair x);
  /// source and target are PyG's x_j and x_i.
  GpuArray source() const;
  GpuArray target() const;

 private:
  Graph graph_;
  NodePair x_;
};

/// Gives a row for each edge. Edge features are in edge order already, so the function can capture them.
using MessageFunction = std::function<GpuArray(const EdgeEnds& edges)>;
/// Gives the targets' new features, from their aggregated messages and their present features.
using UpdateFunction = std::function<GpuArray(const GpuArray& messages, const GpuArray& x)>;

/// Computes the messages, reduces them at each target (to zeros where there is none), and updates the targets. Without
/// an update, the result is the reduced messages.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
GpuArray message_passing(const Graph& graph, const GpuArray& x, const MessageFunction& message,
                         Reduce reduce = Reduce::sum, const UpdateFunction& update = {});
GpuArray message_passing(const Graph& graph, const NodePair& x, const MessageFunction& message,
                         Reduce reduce = Reduce::sum, const UpdateFunction& update = {});

}  // namespace weft::nn
#pragma GCC visibility pop
