#pragma once

#include <functional>
#include <utility>

#include "weft/autodiff/transforms.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The default is PyG's.
struct EdgeConvOptions {
  /// How the messages into a target become one.
  Reduce aggregate = Reduce::max;
};

/// Edge convolution (Wang et al., 2019): each edge sends network([target, source - target]). It has the numbers of
/// PyG's EdgeConv, and the network's weights are under nn.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
class EdgeConv : public Module {
 public:
  /// `network` is a module of one array, twice as wide as `x`.
  template <class Network>
  explicit EdgeConv(Network network, const EdgeConvOptions& options = {})
      : options_(options), network_(std::ref(add("nn", std::move(network)))) {}

  /// Gives a row for each target, as wide as the network's output.
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const NodePair& x) const;

 private:
  EdgeConvOptions options_;
  UnaryFunction network_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
