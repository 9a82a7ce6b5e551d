#pragma once

#include <optional>

#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/layers/linear.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyG's.
struct TransformerConvOptions {
  /// How many attentions run side by side, each with weights of its own.
  Index heads = 1;
  /// Join the heads' outputs; otherwise average them.
  bool concat = true;
  /// Mix the target's own term with its neighbours' by a learned gate, rather than add the two.
  bool beta = false;
  /// The probability of dropping an attention weight while training.
  double dropout = 0.0;
  /// The width of the edge features, which every call must then give. They are added to keys and values.
  Index edge_dim = 0;
  /// Whether lin_key, lin_query, lin_value and lin_skip have a bias.
  bool bias = true;
  /// Whether the target has a term of its own. Without one, lin_skip is kept but unused, and there is no gate.
  bool root_weight = true;
  /// The width of the targets' features in a NodePair, if it is not `in`.
  Index target_in = 0;
};

/// Dot-product attention over a graph's edges (Shi et al., 2021), with the numbers and the weight names of PyG's
/// TransformerConv: the linear layers lin_key, lin_query, lin_value, lin_edge, lin_skip and lin_beta.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
class TransformerConv : public Module {
 public:
  /// `in` is the width of the sources' features.
  TransformerConv(Index in, Index out_per_head, const TransformerConvOptions& options = {});

  /// Gives (targets, heads * out_per_head), or (targets, out_per_head) without concat. The edge features are
  /// (edges, edge_dim); it is a ValueError to give them without an edge_dim, or to leave them out with one.
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const;
  GpuArray operator()(const Graph& graph, const NodePair& x) const;
  GpuArray operator()(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const;

  /// The output, together with the attention behind it.
  Attended attend(const Graph& graph, const GpuArray& x) const;
  Attended attend(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const;
  Attended attend(const Graph& graph, const NodePair& x) const;
  Attended attend(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const;

  /// Whether there is an edge_dim. Chain asks this.
  bool takes_edge_features() const { return options_.edge_dim > 0; }

 private:
  Attended run(const Graph& graph, const NodePair& x, const GpuArray* edge_features) const;
  GpuArray with_root(GpuArray neighbours, const GpuArray& targets) const;

  TransformerConvOptions options_;
  Index in_, width_;
  const Linear *key_ = nullptr, *query_ = nullptr, *value_ = nullptr, *skip_ = nullptr, *gate_ = nullptr;
  std::optional<Parameter> edge_weight_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
