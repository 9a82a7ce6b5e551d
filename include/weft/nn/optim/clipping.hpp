// Limits on the gradients of parameters; those of watched arrays are left out. None of these waits for a GPU.
#pragma once

#include "weft/autodiff/tape.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The Euclidean norm of all the gradients as one vector, on the first one's device.
GpuArray grad_norm(const Gradients& gradients);
/// The gradients times min(1, max_norm / (grad_norm + 1e-6)), as in PyTorch.
[[nodiscard]] Gradients clip_grad_norm(const Gradients& gradients, double max_norm);
/// The gradients with each element held between -limit and limit.
[[nodiscard]] Gradients clip_grad_value(const Gradients& gradients, double limit);

}  // namespace weft::nn
#pragma GCC visibility pop
