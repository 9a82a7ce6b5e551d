#pragma once

#include <functional>
#include <utility>

#include "weft/autodiff/transforms.hpp"
#include "weft/graph/graph.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyG's.
struct GINOptions {
  /// A target's own features count 1 + eps times. With train_eps, this is the initial value.
  double eps = 0.0;
  /// Make eps a parameter; otherwise it is a buffer.
  bool train_eps = false;
};

/// The graph isomorphism layer (Xu et al., 2019): network((1 + eps) * target + sum of the sources). It has the numbers
/// and the weight names of PyG's GINConv: eps, and the network's under nn.
///
/// `x` has a row for each source. Given alone, it serves the targets too, which are then the first sources.
class GINConv : public Module {
 public:
  /// `network` is a module of one array, such as an MLP or a Chain.
  template <class Network>
  explicit GINConv(Network network, const GINOptions& options = {}) {
    add_eps(options);
    network_ = std::ref(add("nn", std::move(network)));
  }

  /// Gives a row for each target, as wide as the network's output.
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const NodePair& x) const;

 private:
  void add_eps(const GINOptions& options);

  std::function<GpuArray()> eps_;  // reads the parameter or the buffer
  UnaryFunction network_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
