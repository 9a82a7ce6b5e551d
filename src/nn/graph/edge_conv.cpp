#include "weft/nn/graph/edge_conv.hpp"

#include "autodiff/ops/elementwise.hpp"
#include "nn/graph/conv_parts.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/nn/graph/message_passing.hpp"

namespace weft::nn {

GpuArray EdgeConv::operator()(const Graph& graph, const GpuArray& x) const {
  return (*this)(graph, both_sides("EdgeConv", graph, x));
}

GpuArray EdgeConv::operator()(const Graph& graph, const NodePair& x) const {
  check_alike_sides("EdgeConv", graph, x);
  const auto message = [&](const EdgeEnds& edges) {
    // A difference of unsigned integers would wrap.
    const GpuArray target = edges.target().to(floating(x.target.dtype()));
    return network_(hcat({target, edges.source() - target}));
  };
  return message_passing(graph, x, message, options_.aggregate);
}

}  // namespace weft::nn
