#pragma once

#include <optional>

#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/layers/linear.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyG's.
struct SAGEOptions {
  /// How a target's neighbours become one row. Without any, it is zeros.
  Reduce aggregate = Reduce::mean;
  /// Scale each row of the output to unit length.
  bool normalize = false;
  /// Add a linear function of the target's own features.
  bool root_weight = true;
  /// Pass the sources through a linear layer and relu before aggregating them.
  bool project = false;
  /// Whether there is a lin_l.bias.
  bool bias = true;
  /// The width of the targets' features in a NodePair, if it is not `in`.
  Index target_in = 0;
};

/// GraphSAGE (Hamilton et al., 2017), with the numbers and the weight names of PyG's SAGEConv: lin_l.weight and
/// lin_l.bias for the neighbours, lin_r.weight for the target, and lin.weight and lin.bias for the projection.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
class SAGEConv : public Module {
 public:
  /// `in` and `out` are the widths of the features, each at least 1.
  SAGEConv(Index in, Index out, const SAGEOptions& options = {});

  /// From (sources, in) to (targets, out).
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const NodePair& x) const;

 private:
  SAGEOptions options_;
  const Linear* projection_ = nullptr;
  std::optional<Parameter> neighbour_weight_, bias_, root_weight_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
