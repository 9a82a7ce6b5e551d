#include "support/test.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

Arrays on_threads(int count, Arrays (*work)()) {
  const int usual = num_threads();
  set_num_threads(count);
  seed(9);
  Arrays results = work();
  set_num_threads(usual);
  return results;
}

void expect_alike(const Arrays& actual, const Arrays& expected, double tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << "result " << i;
}

// Sums whose rounding shows their order, large enough to be shared out.
Arrays many_sums() {
  const Index edges = on_gpu() ? 6000 : 60000, nodes = edges / 20;
  const GpuArray x = randn({edges, 8}), sources = randint(0, nodes, {edges});
  const GpuArray targets = where(rand({edges}) < 0.5, randint(0, nodes, {edges}), 0);
  const Graph graph(nodes, sources, targets);
  const nn::GATConv layer(8, 4, {.heads = 2, .dropout = 0.5});
  Tape tape;
  const GpuArray features = tape.watch(randn({nodes, 8}));
  const GpuArray output = layer(graph, features);
  const Gradients gradients = tape.gradients(mean(sin(gather(output, sources))) * nodes);
  Arrays results{mean(x),
                 mean(x, 0),
                 mean(matmul(transpose(x), x)) / edges,
                 cumsum(x, 0) / edges,
                 scatter(x, targets, nodes, Reduce::mean),
                 softmax(x, 0),
                 edge_softmax(graph, x),
                 output,
                 gradients[features]};
  for (const Parameter& parameter : layer.parameters()) results.push_back(gradients[parameter] / nodes);
  return results;
}

DEVICE_TEST(Results, RepeatBitForBit) { expect_alike(on_threads(3, many_sums), on_threads(3, many_sums), 0); }

CPU_TEST(Results, DifferOnlyInRoundingBetweenThreadCounts) {
  expect_alike(on_threads(3, many_sums), on_threads(1, many_sums), 1e-4);
}

CPU_TEST(Random, DoesNotDependOnTheThreadCount) {
  const auto draws = [] {
    const Shape shape{300007};
    return Arrays{rand(shape), randn(shape), randn(shape, DType::float64), randint(0, 77, shape),
                  dropout(ones(shape), 0.3)};
  };
  expect_alike(on_threads(3, draws), on_threads(1, draws), 0);
}

}  // namespace
}  // namespace weft::test
