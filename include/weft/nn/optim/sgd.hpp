#pragma once

#include "weft/nn/optim/optimizer.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The defaults are PyTorch's: plain steps against the gradient.
struct SGDOptions {
  /// The learning rate, and the share of the last update that carries over into the next.
  double lr = 1e-3, momentum = 0.0;
  /// The share of each gradient, after the first, that the momentum leaves out.
  double dampening = 0.0;
  /// This multiple of each parameter is added to its gradient.
  double weight_decay = 0.0;
  /// It needs a momentum, and no dampening.
  bool nesterov = false;
};

/// Stochastic gradient descent, with PyTorch's numbers.
class SGD : public Optimizer {
 public:
  /// ValueError if there are no parameters, or an option is out of range.
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {});
};

}  // namespace weft::nn
#pragma GCC visibility pop
