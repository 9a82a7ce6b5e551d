#pragma once

#include <optional>

#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyG's: a full matrix for each relation.
struct RGCNOptions {
  /// If not 0, each relation's matrix is a learned combination of this many shared ones.
  Index num_bases = 0;
  /// If not 0, each relation's matrix is block-diagonal. It must divide `in` and `out`, and excludes num_bases.
  Index num_blocks = 0;
  /// How a target's messages of one relation become one row. The relations are then added up.
  Reduce aggregate = Reduce::mean;
  /// Add a linear function of the target's own features.
  bool root_weight = true;
  /// Add a learned vector to the output.
  bool bias = true;
  /// The width of the targets' features in a NodePair, if it is not `in`.
  Index target_in = 0;
};

/// Relational graph convolution (Schlichtkrull et al., 2018), with the numbers and the weight names of PyG's RGCNConv:
/// weight, comp, root and bias.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources. For nodes
/// without features it is a vector of ids below `in`, such as arange(nodes), which pick rows of the matrices.
class RGCNConv : public Module {
 public:
  /// From rows of `in` to rows of `out`, for edge types from 0 to num_relations - 1.
  RGCNConv(Index in, Index out, Index num_relations, const RGCNOptions& options = {});

  /// `edge_types` gives each edge's relation, as int32 or int64 on any device. The first call with a graph and its
  /// types groups the edges on the host, and the graph remembers that.
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_types) const;
  GpuArray operator()(const Graph& graph, const NodePair& x, const GpuArray& edge_types) const;

 private:
  GpuArray relation_matrices() const;

  RGCNOptions options_;
  Index in_, out_, num_relations_;
  std::optional<Parameter> weight_, comp_, root_, bias_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
