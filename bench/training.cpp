// A whole training step of a plain network.
#include <memory>

#include "weft/nn/adam.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/losses.hpp"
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

[[maybe_unused]] const bool training_added = add_workload("mlp_step", mlp_step);

}  // namespace
}  // namespace weft::bench
