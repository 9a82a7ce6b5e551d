#include "weft/nn/graph/gin_conv.hpp"

#include <cmath>

#include "nn/graph/conv_parts.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/graph/ops/sparse_ops.hpp"

namespace weft::nn {
namespace {

const char* const gin_name = "GINConv";

}  // namespace

void GINConv::add_eps(const GINOptions& options) {
  if (!std::isfinite(options.eps)) fail<ValueError>("{}: eps must be finite, not {}", gin_name, options.eps);
  const GpuArray eps = full({1}, options.eps);
  if (options.train_eps) {
    eps_ = [parameter = add_parameter("eps", eps)] { return parameter.value(); };
  } else {
    eps_ = [buffer = add_buffer("eps", eps)] { return buffer.value(); };
  }
}

GpuArray GINConv::operator()(const Graph& graph, const GpuArray& x) const {
  return (*this)(graph, both_sides(gin_name, graph, x));
}

GpuArray GINConv::operator()(const Graph& graph, const NodePair& x) const {
  check_alike_sides(gin_name, graph, x);
  const GpuArray eps = eps_();
  return network_(aggregate(graph, promoted(gin_name, x.source, eps)) + (1 + eps) * x.target);
}

}  // namespace weft::nn
