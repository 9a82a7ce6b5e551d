// Against what PyTorch computed: see tests/fixtures/basics.py.
#include "support/peers.hpp"
#include "support/test.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Linear, MatchesPyTorch) {
  nn::Linear layer(3, 4);
  check_against_peer(under("linear", fixture("basics")), layer, [&](const Fields& in) { return layer(in.at("x")); });
}

DEVICE_TEST(CrossEntropy, MatchesPyTorch) {
  const Fields peer = under("cross_entropy", fixture("basics"));
  nn::Module no_weights;
  check_against_peer(peer, no_weights,
                     [&](const Fields& in) { return nn::cross_entropy(in.at("logits"), peer.at("labels")); });
}

DEVICE_TEST(Adam, MatchesPyTorch) {
  const Fields peer = under("adam", fixture("basics"));
  const auto after = [&](const char* name, int steps) { return select(peer.at(name), 0, steps); };
  for (const DType dtype : float_dtypes) {
    const Parameter weight(after("weight", 0).to(dtype)), bias(after("bias", 0).to(dtype));
    nn::Adam adam({weight, bias}, {.lr = 0.1, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-3, .weight_decay = 0.05});
    for (int step = 0; step < 8; ++step) {
      TRACE(dtype << ", step " << step);
      if (step == 5) adam.set_lr(0.02);
      Tape tape;
      adam.step(tape.gradients(sum(sin(step == 1 || step == 2 ? weight.value() : weight * bias))));
      ASSERT_TRUE(near(weight, after("weight", step + 1), tolerance_of(dtype)));
      ASSERT_TRUE(near(bias, after("bias", step + 1), tolerance_of(dtype)));
    }
  }
}

}  // namespace
}  // namespace weft::test
