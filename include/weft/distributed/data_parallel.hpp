// Training one model on several ranks, each with its own share of the data. Link weft::distributed.
#pragma once

#include <optional>

#include "weft/autodiff/tape.hpp"
#include "weft/distributed/communicator.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::distributed {

/// Gives `model` the parameters and buffers that it has on rank `root`.
/// ShapeError on every rank, and no change, if their models differ in a name, a shape or a dtype.
void broadcast_state(Communicator& world, nn::Module& model, Index root = 0);

/// How average_gradients weighs this rank and sends its gradients.
struct AverageOptions {
  /// What this rank counts for: the number of examples that its loss is the mean of. At 0 it adds nothing, even NaN.
  /// By default, the items that a sharded loader has given this thread since the last step; outside such a loop, 1.
  std::optional<double> weight = {};
  /// Gradients travel together in buckets of up to this size. A larger one travels alone.
  Index bucket_bytes = Index{25} << 20;
};

/// The weighted mean of every rank's gradients of `parameters`. A rank whose result does not depend on a parameter
/// counts as zeros; if no rank's does, the mean does not contain it. It is zeros if all the weights are 0.
/// ShapeError on every rank if their parameters differ in number, shape or dtype.
Gradients average_gradients(Communicator& world, const Parameters& parameters, const Gradients& gradients,
                            const AverageOptions& options = {});

}  // namespace weft::distributed
#pragma GCC visibility pop
