#pragma once

#include <functional>
#include <vector>

#include "weft/autodiff/ops/unary.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/module_list.hpp"
#include "weft/nn/normalization.hpp"

namespace weft::nn {

struct MLPOptions {
  std::function<GpuArray(GpuArray)> activation = relu;
  double dropout = 0.0;
  bool batch_norm = false;
  /// Whether the last Linear is followed by nothing.
  bool plain_last = true;
  bool bias = true;
};

/// Linear layers between the given widths, as in MLP({in, hidden, out}). Each is followed by a BatchNorm if asked for,
/// the activation and dropout. Names are those of PyG's MLP: lins.0.weight, norms.0.module.weight.
class MLP : public Module {
 public:
  explicit MLP(const std::vector<Index>& widths, const MLPOptions& options = {});
  /// Works on the last axis. With batch_norm, all the others are the batch.
  GpuArray operator()(const GpuArray& x) const;

 private:
  MLPOptions options_;
  const ModuleList<Linear>* linears_;
  std::vector<const BatchNorm*> norms_;
};

}  // namespace weft::nn
