#pragma once

#include "weft/nn/optim/optimizer.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyTorch's.
struct RMSpropOptions {
  /// The learning rate; the decay of the gradients' mean square; what is added to the divisor.
  double lr = 1e-2, alpha = 0.99, eps = 1e-8;
  /// This multiple of each parameter is added to its gradient.
  double weight_decay = 0.0;
  /// The share of the last update that carries over into the next.
  double momentum = 0.0;
  /// Divide by the gradients' standard deviation rather than by their root mean square.
  bool centered = false;
};

/// RMSprop (Tieleman and Hinton, 2012), with PyTorch's numbers.
class RMSprop : public Optimizer {
 public:
  /// ValueError if there are no parameters, or an option is out of range.
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& options = {});
};

}  // namespace weft::nn
#pragma GCC visibility pop
