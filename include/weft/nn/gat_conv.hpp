#pragma once

#include <optional>

#include "weft/graph/graph.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/node_pair.hpp"

namespace weft::nn {

struct GATOptions {
  Index heads = 1;
  /// Join the heads' outputs; otherwise average them.
  bool concat = true;
  double negative_slope = 0.2;
  /// The probability of dropping an attention weight while training.
  double dropout = 0.0;
  /// Attend as if each node had exactly one self loop, whose edge features are the mean of those of its other
  /// incoming edges.
  bool add_self_loops = true;
  /// The width of the edge features, which every call must then give.
  Index edge_dim = 0;
  bool bias = true;
};

struct Attended {
  GpuArray output;
  /// The edges attended over: with add_self_loops, the caller's without its loops, then one loop for each node.
  Graph graph;
  /// (graph's edges, heads), after dropout.
  GpuArray attention;
};

/// Graph attention (Velickovic et al., 2018), with the numbers and the weight names of PyG's GATConv:
/// att_src, att_dst, att_edge, bias, lin.weight and lin_edge.weight.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
class GATConv : public Module {
 public:
  GATConv(Index in, Index out_per_head, const GATOptions& options = {});

  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const;
  GpuArray operator()(const Graph& graph, const NodePair& x) const;
  GpuArray operator()(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const;

  /// The output, together with the attention behind it.
  Attended attend(const Graph& graph, const GpuArray& x) const;
  Attended attend(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const;

  bool takes_edge_features() const { return options_.edge_dim > 0; }
  bool adds_self_loops() const { return options_.add_self_loops; }

 private:
  struct Call;
  Attended run(const Call& call) const;
  GpuArray edge_scores(const Graph& graph, const GpuArray& edge_features) const;

  GATOptions options_;
  Parameter att_src_, att_dst_;
  std::optional<Parameter> att_edge_, bias_, weight_, edge_weight_;
};

}  // namespace weft::nn
