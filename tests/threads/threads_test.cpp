// Threads that each run a tape over shared arrays, graphs and models. ThreadSanitizer runs these too.
#include <chrono>
#include <future>

#include "support/test.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/graph/transforms/edge_transforms.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

constexpr int threads = 3;

// Runs work(0), work(1), ... at once, before anything is remembered, and then compares with running them in turn.
void expect_as_in_turn(const std::function<Arrays(int)>& work) {
  std::vector<std::future<Arrays>> running(threads);
  for (int i = 0; i < threads; ++i) running[i] = std::async(std::launch::async, work, i);
  for (const auto& result : running) result.wait();
  for (int i = 0; i < threads; ++i) {
    const Arrays found = running[i].get(), expected = work(i);
    for (std::size_t k = 0; k < found.size(); ++k)
      EXPECT_TRUE(same(found[k], expected[k])) << "thread " << i << ", array " << k;
  }
}

DEVICE_TEST(Threads, ShareAModelAGraphAndAnIndex) {
  const Index nodes = on_gpu() ? 20 : 3000;  // on the CPU, enough for the kernels to use threads too
  const Graph graph(nodes, randint(0, nodes, {4 * nodes}), randint(0, 8, {4 * nodes}));
  const GpuArray x = randn({nodes, 8}), edges = randn({4 * nodes, 2}), labels = randint(0, 3, {nodes});
  const GpuArray picked = (arange(nodes) * 1).to(DType::int32);  // of unknown bounds, and in need of a copy
  const nn::Chain model(nn::GATConv(8, 8, {.heads = 4, .dropout = 0.2, .edge_dim = 2}), elu, nn::Dropout(0.5),
                        nn::Linear(32, 3));
  expect_as_in_turn([&](int thread) {
    seed(thread);
    std::optional<nn::Evaluating> without_dropout;
    if (thread == 0) without_dropout.emplace();
    const Profile profile;
    Tape tape;
    const GpuArray input = tape.watch(x);
    const Function forward = [&](const Arrays& in) { return model(graph, in[0], edges); };
    const GpuArray logits = thread == 1 ? checkpoint(forward, {input}) : forward({input});
    const Gradients gradients = tape.gradients(nn::cross_entropy(gather(logits, picked), labels));
    Arrays results{gradients[input]};
    for (const Parameter& parameter : model.parameters()) results.push_back(gradients[parameter]);
    return results;
  });
}

DEVICE_TEST(Threads, SubstituteAndNestTapesApart) {
  nn::Linear line(2, 2);
  line.to(DType::float64);
  const GpuArray x = randn({2, 2}, DType::float64);
  expect_as_in_turn([&](int thread) {
    const nn::Substitute scope(line, {{"bias", full({2}, thread, DType::float64)}});
    return Arrays{hessian([&](const GpuArray& at) { return sum(sin(line(at))); }, x)};
  });
}

// Whichever thread lets go last may write in place, after the others have read.
CPU_TEST(Threads, ReuseStorageOnlyAfterTheOthersLetGo) {
  for (int round = 0; round < 200; ++round) {
    GpuArray shared = ones({64});
    auto other = std::async(std::launch::async, [copy = shared]() mutable { return std::move(copy) * 3; });
    ASSERT_TRUE(same(std::move(shared) + 1, full({64}, 2)));
    ASSERT_TRUE(same(other.get(), full({64}, 3)));
  }
}

DEVICE_TEST(Threads, UseAGraphWhileItsCachesAreReleased) {
  const Graph graph(20, randint(0, 20, {60}), randint(0, 20, {60}));
  const nn::GATConv layer(3, 3);
  const GpuArray x = randn({20, 3});
  const auto run = [&] {
    const auto loss = [&](const GpuArray& at) { return sum(square(aggregate(graph, layer(graph, at), ones({60})))); };
    return std::pair(values(grad(loss, x)), values(coalesce(graph).edge_ids));
  };
  const auto expected = run();
  const auto repeat_run = [&] {
    for (int round = 0; round < 20; ++round) EXPECT_EQ(run(), expected);
  };
  const auto first = std::async(std::launch::async, repeat_run), second = std::async(std::launch::async, repeat_run);
  while (first.wait_for(std::chrono::microseconds(200)) != std::future_status::ready)
    release_cached_memory(default_device());
}

}  // namespace
}  // namespace weft::test
