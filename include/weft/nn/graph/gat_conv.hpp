#pragma once

#include <optional>

#include "weft/graph/graph.hpp"
#include "weft/io/sparse_matrix.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// For GATConv and GATv2Conv. The defaults are PyG's.
struct GATOptions {
  /// How many attentions run side by side, each with weights of its own.
  Index heads = 1;
  /// Join the heads' outputs; otherwise average them.
  bool concat = true;
  /// The slope of the leaky_relu in the scores.
  double negative_slope = 0.2;
  /// The probability of dropping an attention weight while training.
  double dropout = 0.0;
  /// Attend as if each node had exactly one self loop. A NodePair between two kinds of node is then a ValueError.
  bool add_self_loops = true;
  /// The width of the edge features, which every call must then give.
  Index edge_dim = 0;
  /// Add a learned vector to the output. GATv2Conv's lin_l and lin_r then have a bias too.
  bool bias = true;
  /// Make GATv2Conv project sources and targets with the same weights. GATConv does so unless it has a target_in.
  bool share_weights = false;
  /// Add a linear function of the target's own features.
  bool residual = false;
  /// Every edge feature of an added loop. By default they are the mean of those of the node's other incoming edges.
  std::optional<double> fill_value = {};
  /// The width of the targets' features in a NodePair, as where PyG is given a pair of widths. 0 stands for `in`.
  Index target_in = 0;
};

/// What a graph layer's `attend` returns.
struct Attended {
  /// What calling the layer gives.
  GpuArray output;
  /// The edges attended over: with add_self_loops, the caller's without its loops, then one loop for each node.
  Graph graph;
  /// (graph's edges, heads), after dropout.
  GpuArray attention;
};

/// What GATConv and GATv2Conv share. `x` has a row for each source. Given alone, it serves the targets too, which are
/// then the first sources.
class GraphAttention : public Module {
 public:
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
  /// The option add_self_loops. HeteroConv refuses such a layer between two node types.
  bool adds_self_loops() const { return options_.add_self_loops; }

 private:
  friend class GATConv;
  friend class GATv2Conv;
  struct Call;

  GraphAttention(const char* name, Index in, Index out_per_head, const GATOptions& options);
  const GATOptions& options() const { return options_; }
  Index target_in() const { return options_.target_in > 0 ? options_.target_in : in_; }
  // These two register the optional parameters. Subclasses call them where those come in PyG's order.
  void add_bias();
  void add_last_weights();
  // x * weight^T, as (rows, heads, width).
  GpuArray project(const Call& call, const GpuArray& x, const GpuArray& weight) const;

  // The output is (targets, heads, width).
  virtual Attended attend_in_heads(const Call& call) const = 0;
  Attended run(const Graph& graph, const GpuArray& x, const GpuArray* target_x, const GpuArray* edge_features,
               bool wants_attention, const SparseMatrix* sparse = nullptr) const;
  Index out() const { return options_.concat ? options_.heads * out_per_head_ : out_per_head_; }

  const char* name_;
  Index in_, out_per_head_;
  GATOptions options_;
  std::optional<Parameter> bias_, edge_weight_, residual_weight_;
};

/// Graph attention (Velickovic et al., 2018), with the numbers and the weight names of PyG's GATConv: att_src, att_dst,
/// att_edge, bias, lin.weight, lin_edge.weight and res.weight. With a target_in, lin_src and lin_dst replace lin.
class GATConv : public GraphAttention {
 public:
  /// `in` is the width of the sources' features.
  GATConv(Index in, Index out_per_head, const GATOptions& options = {});

  using GraphAttention::operator();
  /// With sparse features, whose projection costs their entries alone.
  GpuArray operator()(const Graph& graph, const SparseMatrix& x) const;

 private:
  Attended attend_in_heads(const Call& call) const override;

  Parameter att_src_, att_dst_;
  std::optional<Parameter> att_edge_, weight_, target_weight_;
};

/// Graph attention in which each target ranks its sources in its own way (Brody et al., 2022), with the numbers and the
/// weight names of PyG's GATv2Conv: att, bias, lin_l and lin_r (a weight and a bias each, for the sources and the
/// targets), lin_edge.weight and res.weight.
class GATv2Conv : public GraphAttention {
 public:
  /// `in` is the width of the sources' features.
  GATv2Conv(Index in, Index out_per_head, const GATOptions& options = {});

 private:
  struct Side;
  Attended attend_in_heads(const Call& call) const override;

  Parameter att_;
  const Side *source_side_ = nullptr, *target_side_ = nullptr;
};

}  // namespace weft::nn
#pragma GCC visibility pop
