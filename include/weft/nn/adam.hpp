#pragma once

#include "weft/nn/optimizer.hpp"

namespace weft::nn {

struct AdamOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
  /// This multiple of each parameter is added to its gradient.
  double weight_decay = 0.0;
};

/// Adam (Kingma and Ba, 2015), with PyTorch's numbers.
class Adam : public Optimizer {
 public:
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {});
};

struct AdamWOptions {
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
  /// Each step takes lr times this share off each parameter.
  double weight_decay = 0.01;
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019), with PyTorch's numbers.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});
};

}  // namespace weft::nn
