// A whole training step of a plain network, and the gradients of its samples.
#include <memory>

#include "weft/nn/chain.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"
#include "workload.hpp"

namespace weft::bench {
namespace {

Step mlp_step() {
  const auto model =
      std::make_shared<nn::Chain>(nn::Linear(784, 512), relu, nn::Linear(512, 512), relu, nn::Linear(512, 10));
  return
      [model, adam = nn::Adam(model->parameters()), x = randn({256, 784}), labels = randint(0, 10, {256})]() mutable {
        Tape tape;
        adam.step(tape.gradients(nn::cross_entropy((*model)(x), labels)));
      };
}

// The gradient of each sample's loss in every parameter.
Step per_sample() {
  const auto model = std::make_shared<nn::Chain>(nn::Linear(784, 128), relu, nn::Linear(128, 10));
  const MultiFunction of_sample = [model](const Arrays& sample) {
    Tape tape;
    const Gradients gradients = tape.gradients(nn::cross_entropy((*model)(sample[0]), sample[1]));
    Arrays all;
    for (const Parameter& parameter : model->parameters()) all.push_back(gradients[parameter]);
    return all;
  };
  return [of_sample, samples = Arrays{randn({256, 784}), randint(0, 10, {256})}] { vmap(of_sample, samples); };
}

[[maybe_unused]] const bool training_added =
    add_workload("mlp_step", mlp_step) && add_workload("per_sample", per_sample);

}  // namespace
}  // namespace weft::bench
