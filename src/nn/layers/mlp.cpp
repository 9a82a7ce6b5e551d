#include "weft/nn/layers/mlp.hpp"

#include "autodiff/ops/dropout_mask.hpp"
#include "base/shapes.hpp"
#include "nn/init.hpp"
#include "weft/autodiff/ops/dropout.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {
namespace {

// PyG wraps PyTorch's BatchNorm, which shows in the names.
struct WrappedNorm : Module {
  explicit WrappedNorm(Index width) : norm(add("module", BatchNorm(width))) {}
  const BatchNorm& norm;
};

ModuleList<Linear> linears_between(const std::vector<Index>& widths, bool bias) {
  at_least(2, "MLP", "the number of widths", std::ssize(widths));
  for (const Index width : widths) at_least(0, "MLP", "a width", width);
  ModuleList<Linear> linears;
  for (std::size_t i = 1; i < widths.size(); ++i) linears.append(Linear(widths[i - 1], widths[i], {.bias = bias}));
  return linears;
}

}  // namespace

MLP::MLP(const std::vector<Index>& widths, const MLPOptions& options)
    : options_(options), linears_(&add("lins", linears_between(widths, options.bias))) {
  check_dropout_probability("MLP", options.dropout);
  if (!options.activation) fail<ValueError>("MLP: the activation is empty");
  if (!options.batch_norm) return;
  auto& norms = add("norms", ModuleList<WrappedNorm>());
  for (std::size_t i = 1; i < widths.size() - (options.plain_last ? 1 : 0); ++i)
    norms_.push_back(&norms.append(WrappedNorm(widths[i])).norm);
}

GpuArray MLP::operator()(const GpuArray& x) const {
  GpuArray y = x;
  for (Index i = 0; i < linears_->size(); ++i) {
    y = (*linears_)[i](y);
    if (options_.plain_last && i + 1 == linears_->size()) break;
    if (options_.batch_norm) {
      const Shape shape = y.shape();
      y = reshape((*norms_[i])(reshape(y, {size_of(shape.with(-1, 1)), shape[-1]})), shape);
    }
    y = options_.activation(std::move(y));
    if (options_.dropout > 0) y = dropout(y, options_.dropout, training());
  }
  return y;
}

}  // namespace weft::nn
