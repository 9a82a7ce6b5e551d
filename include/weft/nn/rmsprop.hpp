#pragma once

#include "weft/nn/optimizer.hpp"

namespace weft::nn {

struct RMSpropOptions {
  double lr = 1e-2, alpha = 0.99, eps = 1e-8;
  /// This multiple of each parameter is added to its gradient.
  double weight_decay = 0.0;
  double momentum = 0.0;
  /// Divide by the gradients' standard deviation rather than by their root mean square.
  bool centered = false;
};

/// RMSprop (Tieleman and Hinton, 2012), with PyTorch's numbers.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& options = {});
};

}  // namespace weft::nn
