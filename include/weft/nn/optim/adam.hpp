#pragma once

#include "weft/nn/optim/optimizer.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyTorch's.
struct AdamOptions {
  /// The learning rate; the decay of the gradients' mean and of their mean square; what is added to the divisor.
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
  /// This multiple of each parameter is added to its gradient.
  double weight_decay = 0.0;
};

/// Adam (Kingma and Ba, 2015), with PyTorch's numbers.
class Adam : public Optimizer {
 public:
  /// ValueError if there are no parameters, or an option is out of range.
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {});
};

/// The defaults are PyTorch's, so unlike Adam's they have a weight decay.
struct AdamWOptions {
  /// As in AdamOptions.
  double lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8;
  /// Each step takes lr times this share off each parameter.
  double weight_decay = 0.01;
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019), with PyTorch's numbers.
class AdamW : public Optimizer {
 public:
  /// ValueError if there are no parameters, or an option is out of range.
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});
};

}  // namespace weft::nn
#pragma GCC visibility pop
