#pragma once

#include <functional>
#include <vector>

#include "weft/autodiff/ops/unary.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/module_list.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// What follows each Linear of an MLP. Unlike in PyG, there is no batch norm by default.
struct MLPOptions {
  /// Any function of one array, such as elu or a lambda.
  std::function<GpuArray(GpuArray)> activation = relu;
  /// The probability of dropping a value after the activation while training.
  double dropout = 0.0;
  /// Normalise before the activation.
  bool batch_norm = false;
  /// Whether the last Linear is followed by nothing.
  bool plain_last = true;
  /// Whether each Linear has one.
  bool bias = true;
};

/// Linear layers between the given widths, as in MLP({in, hidden, out}). Each is followed by a BatchNorm if asked for,
/// the activation and dropout. Names are those of PyG's MLP: lins.0.weight, norms.0.module.weight.
class MLP : public Module {
 public:
  /// The widths run from the input's to the output's, so there are at least two.
  explicit MLP(const std::vector<Index>& widths, const MLPOptions& options = {});
  /// Works on the last axis. With batch_norm, all the others are the batch.
  GpuArray operator()(const GpuArray& x) const;

 private:
  MLPOptions options_;
  const ModuleList<Linear>* linears_;
  std::vector<const BatchNorm*> norms_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
