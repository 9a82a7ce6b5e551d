// What the op table does not show: hubs, every width, ties, memory and waits.
#include "weft/graph/ops/sparse_ops.hpp"

#include "emulator/counters.hpp"
#include "support/hub_graph.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

constexpr std::array every_reduce{Reduce::sum, Reduce::mean, Reduce::max, Reduce::min};

// The result of `op`, then its gradient in each input. The values are small whole numbers, so ties are many.
Arrays with_gradients(const Function& op, const std::vector<Shape>& shapes, DType dtype) {
  Dice dice;
  Tape tape;
  Arrays arrays;
  for (const Shape& shape : shapes) arrays.push_back(tape.watch(laid_out(dice.integers(shape, -4, 4), dtype)));
  const GpuArray result = op(arrays);
  const Gradients gradients = tape.pullback({result}, {laid_out(dice.integers(result.shape(), 1, 3), dtype)});
  for (GpuArray& input : arrays) input = gradients[input];
  arrays.push_back(result);
  return arrays;
}

// The reference runs in float64 on the CPU, which is also quick beside an emulated GPU.
void check_kernels(const Function& op, const std::vector<Shape>& shapes, DType dtype) {
  const Arrays expected = [&] {
    const OnCpu cpu;
    const Composed scope;
    return with_gradients(op, shapes, DType::float64);
  }();
  const Profile profile;
  const Arrays found = with_gradients(op, shapes, dtype);
  for (const char* name : {"aggregate", "aggregate backward", "aggregate_edges", "edge_dot", "edge_softmax"}) {
    EXPECT_EQ(profile.calls(name, Route::composed), 0) << profile;
  }
  // A hub's gradient adds up hundreds of rounded shares.
  for (std::size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(near(found[i], expected[i], 20 * rounding(dtype))) << i;
}

void check_every_op(const Graph& graph, Index heads, Index width, DType dtype) {
  TRACE(heads << " heads of " << width << " in " << dtype);
  const Index edges = graph.num_edges();
  const Shape nodes{graph.num_nodes(), heads, width};
  for (const Reduce reduce : every_reduce) {
    TRACE("reduction " << static_cast<int>(reduce));
    check_kernels([&](const Arrays& in) { return aggregate(graph, in[0], reduce); }, {nodes}, dtype);
    check_kernels([&](const Arrays& in) { return aggregate(graph, in[0], in[1], reduce); }, {nodes, {edges, heads}},
                  dtype);
    check_kernels([&](const Arrays& in) { return aggregate_edges(graph, in[0], reduce); }, {{edges, width}}, dtype);
  }
  check_kernels([&](const Arrays& in) { return edge_dot(graph, in[0], in[1]); }, {nodes, nodes}, dtype);
  check_kernels([&](const Arrays& in) { return edge_softmax(graph, in[0]); }, {{edges, heads}}, dtype);
}

CPU_TEST(SparseOps, MatchTheirDefinitionsAtEveryWidth) {
  const Graph graph = random_graph(6, 14);
  for (Index width = 1; width <= 135; ++width) {
    for (const DType dtype : float_dtypes) check_every_op(graph, 1 + width % 2, width, dtype);
    if (testing::Test::HasFailure()) return;
  }
  for (const Index heads : {1, 3, 12, 37}) check_every_op(graph, heads, 1, DType::float32);
}

GPU_TEST(SparseOps, MatchTheirDefinitionsAtWidthsAroundAWarp) {
  // With and without packs: heads that fill their lanes, that leave some idle, and that are wider than a warp.
  const Graph graph = random_graph(5, 11);
  for (const Shape& shape : std::vector<Shape>{{1, 1}, {8, 1}, {3, 3}, {2, 16}, {3, 12}, {1, 35}, {1, 132}}) {
    for (const DType dtype : float_dtypes) check_every_op(graph, shape[0], shape[1], dtype);
  }
}

DEVICE_TEST(SparseOps, MatchTheirDefinitionsWithHubsAtBothEnds) {
  check_every_op(random_graph(12, 20, 257), 1, 1, DType::float64);
  check_every_op(on_gpu() ? random_graph(40, 20, 520) : random_graph(900, 3000, 2100), 2, 4, DType::float32);
}

CPU_TEST(SparseOps, GiveTheSameBitsOnAnyNumberOfThreads) {
  const Graph graph = random_graph(1000, 5000, 3000);
  const GpuArray x = randn({1000, 20});
  const auto gradient_on = [&, before = num_threads()](int threads) {
    set_num_threads(threads);
    GpuArray gradient = grad(
        [&](const GpuArray& in) {
          return sum(sin(aggregate(graph, in, edge_softmax(graph, edge_dot(graph, in, in)))));
        },
        x);
    set_num_threads(before);
    return gradient;
  };
  EXPECT_TRUE(same(gradient_on(3), gradient_on(1)));
}

DEVICE_TEST(SparseOps, GiveZeroToATargetWithoutEdges) {
  const Graph graph(6, array({0, 1, 2, 3, 4, 0}), array({1, 2, 0, 4, 3, 3}));
  const GpuArray x = make({-1, -2, -4, -8, -16, not_a_number}, {6});
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(aggregate(graph, x), {6}, {-4, -1, -2, -17, -8, 0}));
    EXPECT_TRUE(holds(aggregate(graph, x, Reduce::mean), {6}, {-4, -1, -2, -8.5, -8, 0}));
    EXPECT_TRUE(holds(aggregate(graph, x, Reduce::max), {6}, {-4, -1, -2, -1, -8, 0}));
    EXPECT_TRUE(holds(aggregate(graph, -x, Reduce::min), {6}, {4, 1, 2, 1, 8, 0}));
  }
}

DEVICE_TEST(SparseOps, ShareTheGradientAmongTiesAndGiveItToANan) {
  // Target 0 gets 6 three times: twice from source 0, and once as 2 * 3. Target 1 gets a NaN.
  const Graph graph = Graph::bipartite(4, 2, array({0, 0, 1, 2, 3, 0}), array({0, 0, 0, 0, 1, 1}));
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    Tape tape;
    const GpuArray x = tape.watch(make({6, 3, 5, not_a_number}, {4})),
                   weights = tape.watch(make({1, 1, 2, 1, 1, 1}, {6}));
    const GpuArray y = aggregate(graph, x, weights, Reduce::max);
    EXPECT_TRUE(holds(y, {2}, {6, not_a_number}));
    const Gradients gradients = tape.pullback({y}, {make({3, 7}, {2})});
    EXPECT_TRUE(holds(gradients[x], {4}, {2, 2, 0, 7}));
    EXPECT_TRUE(holds(gradients[weights], {6}, {6, 6, 3, 0, not_a_number, 0}));
  }
}

DEVICE_TEST(SparseOps, NormaliseScoresAtTheTarget) {
  const Graph graph(3, array({0, 1, 0, 1, 0, 1}), array({0, 0, 1, 1, 2, 2}));
  const GpuArray scores = make({1, -1, -inf, 50, -inf, -inf}, {6});
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(edge_softmax(graph, scores), {6}, {0.8808, 0.1192, 0, 1, 0, 0}, 1e-5));
    const auto firsts = [&](const GpuArray& in) { return sum(slice(edge_softmax(graph, in), 0, 0, 6, 2)); };
    EXPECT_TRUE(holds(grad(firsts, scores), {6}, {0.10499, -0.10499, 0, 0, 0, 0}, 1e-5));
  }
}

DEVICE_TEST(SparseOps, TakeTheHighestRankAndMixedDtypes) {
  const Graph graph = Graph::bipartite(2, 1, array({0, 1}), array({0, 0})).to(Device::cpu());
  const GpuArray x = array({1, 2}, {2, 1, 1, 1, 1, 1, 1, 1}), weights = make({0.5, 4}, {2});
  EXPECT_TRUE(same(aggregate(graph, x, weights), make({8.5}, x.shape().with(0, 1))));
  EXPECT_TRUE(same(edge_dot(graph, array({1.F, 2.F}, {2, 1}), make({3}, {1, 1})), make({3, 6}, {2})));
  constexpr Index beyond_doubles = (Index{1} << 60) + 1;
  EXPECT_EQ(aggregate(graph, array<Index>({beyond_doubles, 0}), Reduce::max).item<Index>(), beyond_doubles);
}

DEVICE_TEST(SparseOps, NeverHoldAnArrayOfEdgesByFeatures) {
  const Index nodes = on_gpu() ? 5 : 100, edges = 80 * nodes, width = 128;
  const Graph graph = random_graph(nodes, edges);
  const GpuArray x = randn({nodes, width});
  for (const Reduce reduce : every_reduce) {
    const MemoryMeter meter;
    grad(
        [&](const GpuArray& in) {
          return sum(aggregate(graph, aggregate(graph, in, reduce), edge_dot(graph, in, in), reduce));
        },
        x);
    EXPECT_LT(meter.peak_bytes(), 4 * edges * width / 4) << "reduction " << static_cast<int>(reduce);
  }
}

DEVICE_TEST(SparseOps, KeepSumsAndDotsOnTheKernelsAtSecondOrder) {
  const Graph graph = random_graph(5, 12);
  const GpuArray x = randn({5, 3});
  const Profile profile;
  hvp([&](const GpuArray& in) { return sum(sin(aggregate(graph, in, edge_dot(graph, in, in), Reduce::mean))); }, x, x);
  EXPECT_GT(profile.calls("aggregate backward", Route::kernel), 2) << profile;
  for (const OpCalls& row : profile.rows()) EXPECT_EQ(row.route, Route::kernel) << profile;
}

GPU_TEST(SparseOps, NeitherWaitNorCopyInASteadyStep) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const Graph graph = random_graph(6, 10, 257).to(Device::cpu());
  const GpuArray x = randn({6, 2}), graph_ids = array({0, 0, 1, 1, 1, 0});
  const auto loss = [&](const GpuArray& in) {
    const GpuArray attention = edge_softmax(graph, edge_dot(graph, in, in));
    const GpuArray y = aggregate(graph, aggregate(graph, in, Reduce::mean), attention, Reduce::max);
    return sum(pool(y, graph_ids, 2, Reduce::mean)) + sum(aggregate_edges(graph, attention, Reduce::min));
  };
  grad(loss, x);
  const emulator::Counters step = emulator::count([&] { grad(loss, x); });
  EXPECT_GT(step.launches, 0);
  EXPECT_EQ(step.synchronizations, 0);
  EXPECT_EQ(step.uploads + step.downloads, 0);
  EXPECT_EQ(step.allocations, 0);
}

}  // namespace
}  // namespace weft::test
