// What a training step of the GAT paper's model asks of a GPU once it has run before.
#include <iostream>

#include "emulator/counters.hpp"
#include "support/test.hpp"
#include "weft/io/npy.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

void expect_only_launches(const Fields& data) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray &x = data.at("x"), train = nonzero(data.at("train_mask"));
  const Graph graph = Graph::from_edge_index(x.size(0), data.at("edge_index"));
  const nn::Chain model(nn::Dropout(0.6), nn::GATConv(x.size(1), 8, {.heads = 8, .dropout = 0.6}), elu,
                        nn::Dropout(0.6), nn::GATConv(64, 7, {.dropout = 0.6}));
  nn::Adam adam(model.parameters(), {.lr = 5e-3, .weight_decay = 5e-4});
  const auto step = [&] {
    Tape tape;
    adam.step(tape.gradients(nn::cross_entropy(gather(model(graph, x), train), gather(data.at("y"), train))));
  };
  step();
  step();
  const emulator::Counters steady = emulator::count(step);
  EXPECT_EQ(steady.allocations, 0);
  EXPECT_EQ(steady.synchronizations, 0);
  EXPECT_EQ(steady.uploads, 0);
  EXPECT_EQ(steady.downloads, 0);
  std::cout << "A steady step on " << x.size(0) << " nodes takes " << steady.launches << " launches" << std::endl;
}

GPU_TEST(SteadyStep, OnlyLaunchesKernels) {
  expect_only_launches({{"x", rand({40, 30})},
                        {"edge_index", randint(0, 40, {2, 150})},
                        {"y", randint(0, 7, {40})},
                        {"train_mask", arange(40) < 10}});
}

GPU_TEST(SteadyStep, OnlyLaunchesKernelsOnCora) {
  SKIP_WITHOUT_DATA();
  expect_only_launches(load_npz(data_path("planetoid/cora.npz")));
}

}  // namespace
}  // namespace weft::test
