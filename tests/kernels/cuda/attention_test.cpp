#include "kernels/cuda/parity.hpp"
#include "support/programs.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

constexpr Index in_width = 3;

// The output, and the gradients of the input, of the edge features and of every parameter.
Arrays step(const Graph& graph, Index width, const nn::GATOptions& options, DType dtype) {
  nn::GATConv layer(in_width, width, options);
  layer.to(dtype);
  Tape tape;
  Arrays watched = {tape.watch(sample({graph.num_sources(), in_width}, dtype))};
  if (options.edge_dim > 0) watched.push_back(tape.watch(sample({graph.num_edges(), options.edge_dim}, dtype)));
  const GpuArray out = options.edge_dim > 0 ? layer(graph, watched[0], watched[1]) : layer(graph, watched[0]);
  const Gradients gradients = tape.pullback({out}, {sample(out.shape(), dtype)});
  Arrays results = {out};
  for (const GpuArray& input : watched) results.push_back(gradients[input]);
  for (const Parameter& parameter : layer.parameters()) results.push_back(gradients[parameter]);
  return results;
}

// A gradient is a sum of many terms that cancel, each with the rounding of several passes.
double tolerance(DType dtype) { return 100 * rounding(dtype); }

Graph skewed_graph(Index nodes, Index edges) {
  const GpuArray sources = skewed_ids(edges, nodes);
  return {nodes, nodes - 1 - sources, skewed_ids(edges, nodes)};
}

GPU_TEST(CudaAttention, TakesAnyHeadCountAndWidth) {
  // With and without packs: heads that fill their lanes, that leave some idle, and that are wider than a warp.
  const Index shapes[][2] = {{1, 1}, {1, 7}, {3, 3}, {8, 8}, {16, 16}, {5, 12}, {2, 33}, {1, 128}, {2, 256}, {40, 2}};
  for (const DType dtype : float_dtypes) {
    for (const auto* shape : shapes) {
      EXPECT_TRUE(
          as_on_cpu(tolerance(dtype), [&] { return step(skewed_graph(12, 70), shape[1], {.heads = shape[0]}, dtype); }))
          << dtype << ", " << shape[0] << " heads of " << shape[1];
    }
  }
}

GPU_TEST(CudaAttention, SplitsHubsAtBothEnds) {
  const Index shapes[][2] = {{1, 3}, {4, 8}, {1, 35}};
  for (const DType dtype : float_dtypes) {
    for (const auto* shape : shapes) {
      const nn::GATOptions options = {.heads = shape[0], .dropout = 0.3, .edge_dim = 2};
      EXPECT_TRUE(as_on_cpu(tolerance(dtype), [&] { return step(skewed_graph(20, 2000), shape[1], options, dtype); }))
          << dtype << ", " << shape[0] << " heads of " << shape[1];
    }
  }
}

GPU_TEST(CudaAttention, TakesDegreesAroundTheLengthOfAPiece) {
  // The last makes a whole block combine the pieces.
  for (const Index degree : {255, 256, 257, 512, 513, 9000}) {
    EXPECT_TRUE(as_on_cpu(tolerance(DType::float64),
                          [&] {
                            const Graph star(degree, arange(degree), full({degree}, 1, DType::int64));
                            return step(star, 2, {.heads = 5, .add_self_loops = false}, DType::float64);
                          }))
        << "degree " << degree;
  }
}

// Each end has a hub of about 150,000 edges.
Graph large_skewed_graph() { return skewed_graph(1'000, 1'500'000); }

GPU_TEST(LargeGraphs, AttendOverHubs) {
  SKIP_UNLESS_SLOW_TESTS();
  const nn::GATOptions options = {.heads = 2, .dropout = 0.3};
  EXPECT_TRUE(
      as_on_cpu(tolerance(DType::float64), [&] { return step(large_skewed_graph(), 4, options, DType::float64); }));
}

GPU_TEST(LargeGraphs, GatherAndScatterOverHubs) {
  SKIP_UNLESS_SLOW_TESTS();
  EXPECT_TRUE(as_on_cpu(tolerance(DType::float32), [] {
    const Graph graph = large_skewed_graph();
    const GpuArray messages = gather(sample({graph.num_nodes(), 4}), graph.sources());
    return Arrays{scatter(messages, graph.targets(), graph.num_nodes()),
                  scatter(messages, graph.targets(), graph.num_nodes(), Reduce::max)};
  }));
}

GPU_TEST(CudaAttention, TakesEveryOption) {
  const nn::GATOptions variants[] = {{.heads = 3, .concat = false},
                                     {.heads = 2, .negative_slope = 0},
                                     {.heads = 3, .dropout = 0.5},
                                     {.heads = 2, .add_self_loops = false, .edge_dim = 3, .bias = false}};
  for (const nn::GATOptions& options : variants) {
    EXPECT_TRUE(
        as_on_cpu(tolerance(DType::float64), [&] { return step(skewed_graph(40, 60), 4, options, DType::float64); }));
    EXPECT_TRUE(as_on_cpu(tolerance(DType::float64), [&] {
      const GpuArray sources = skewed_ids(50, 30);
      return step(Graph::bipartite(30, 9, sources, skewed_ids(50, 9)), 4, options, DType::float64);
    }));
  }
}

}  // namespace
}  // namespace weft::test
