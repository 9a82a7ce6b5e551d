#include "support/host.hpp"
#include "support/routes.hpp"
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

// Its entries are out of order, and two share a place.
SparseMatrix with_values(const GpuArray& values) { return {3, 4, array({2, 0, 2, 0}), array({1, 3, 1, 0}), values}; }

DEVICE_TEST(SparseProduct, AddsUpTheEntriesOfEachRow) {
  const GpuArray values = array({1, 2, 3, 4}), x = array({1, 10, 100, 1000});
  EXPECT_TRUE(same(matmul(with_values(values), x), make({2004, 0, 40}, {3}, DType::int64)));
  EXPECT_TRUE(holds(matmul(with_values(values * 0.5), hcat({x, -x})), {3, 2}, {1002, -1002, 0, 0, 20, -20}));
  EXPECT_TRUE(holds(matmul(to_sparse(zeros({2, 3})), ones({3})), {2}, {0, 0}));
  EXPECT_TRUE(holds(matmul(to_sparse(zeros({2, 0})), ones({0, 1})), {2, 1}, {0, 0}));
}

DEVICE_TEST(SparseProduct, IsDifferentiableInBoth) {
  const auto product = [](const Arrays& in) { return sin(matmul(with_values(in[0]), in[1])); };
  for (const Shape& shape : {Shape{4}, Shape{4, 2}})
    EXPECT_TRUE(passed(gradcheck(product, {randn({4}, DType::float64), randn(shape, DType::float64)}, {.order = 2})));
}

DEVICE_TEST(SparseProduct, NoticesChangedEntries) {
  const MemoryMeter meter;
  {
    SparseMatrix matrix = with_values(ones({4}));
    const GpuArray x = make({1, 10, 100, 1000}, {4});
    EXPECT_TRUE(holds(matmul(matrix, x), {3}, {1001, 0, 20}));
    matrix.columns = put(std::move(matrix.columns), 0, 2);
    EXPECT_TRUE(holds(matmul(matrix, x), {3}, {1001, 0, 110}));
    matrix.rows = put(std::move(matrix.rows), 0, 1);
    EXPECT_TRUE(holds(matmul(matrix, x), {3}, {1001, 100, 10}));
    matrix.num_rows = 4;
    EXPECT_TRUE(holds(matmul(matrix, x), {4}, {1001, 100, 10, 0}));
  }
  EXPECT_EQ(meter.live_bytes(), 0);
}

DEVICE_TEST(SparseProduct, ToSparseListsWhatIsNotZero) {
  const SparseMatrix matrix = to_sparse(make({0, 5, 0, not_a_number, -0.0, 7}, {2, 3}));
  EXPECT_TRUE(holds(matrix.rows, {3}, {0, 1, 1}));
  EXPECT_TRUE(holds(matrix.columns, {3}, {1, 0, 2}));
  EXPECT_TRUE(holds(matrix.values, {3}, {5, not_a_number, 7}));
}

DEVICE_TEST(SparseProduct, DropoutScalesWhatItKeeps) {
  const SparseMatrix matrix = to_sparse(ones({40, 50}));
  const GpuArray dropped = to_dense(dropout(matrix, 0.75));
  EXPECT_TRUE(holds(unique(dropped), {2}, {0, 4}));
  EXPECT_NEAR(mean(dropped).item<double>(), 1, 0.2);
  EXPECT_TRUE(same(dropout(matrix, 0.75, false).values, matrix.values));
}

DEVICE_TEST(SparseProduct, GatTakesSparseFeatures) {
  const Graph graph(3, array({0, 1, 2}), array({1, 2, 1}));
  const nn::GATConv layer(4, 2, {.heads = 2, .residual = true});
  const Arrays values{randn({4})};
  const Arrays sparse =
      result_and_gradients([&](const Arrays& in) { return layer(graph, with_values(in[0])); }, values);
  const Arrays dense =
      result_and_gradients([&](const Arrays& in) { return layer(graph, to_dense(with_values(in[0]))); }, values);
  for (const int i : {0, 1}) EXPECT_TRUE(near(sparse[i], dense[i], 1e-5));
}

DEVICE_TEST(SparseProduct, RefusesBadArguments) {
  SparseMatrix matrix = with_values(ones({4}));
  EXPECT_ERROR(ShapeError, matmul(matrix, ones({3})), "matmul", "(3, 4)", "(3)");
  EXPECT_ERROR(ShapeError, matmul(with_values(ones({3})), ones({4})), "matmul", "one length");
  EXPECT_ERROR(ShapeError, to_sparse(ones({3})), "to_sparse", "(3)");
  matrix.num_rows = 2;
  EXPECT_ERROR(IndexError, matmul(matrix, ones({4})), "matmul", "row 2");
}

DEVICE_TEST(SparseProduct, AnEdgeOfWeightZeroIsMasked) {
  const Graph graph(4, array({0, 1, 2}), array({3, 3, 3}));
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max}) {
      const auto masked = [&](const Arrays& in) { return aggregate(graph, in[0], edge_softmax(graph, in[1]), reduce); };
      const GpuArray scores = make({-inf, 0, 1}, {3});
      for (const Index width : {1, 5}) {
        const GpuArray clean = rand({4, width}, DType::float64);
        const Arrays expected = result_and_gradients(masked, {clean, scores});
        const Arrays actual = result_and_gradients(masked, {put(clean, 0, not_a_number), scores});
        for (const int i : {0, 1, 2}) EXPECT_TRUE(near(actual[i], expected[i], 1e-13)) << route_name(route) << i;
      }
    }
  }
}

CPU_TEST(SparseProduct, GatsSecondDerivativeHasNoRowForEachEdge) {
  const Index nodes = 100, edges = 20'000, width = 128;
  const Graph graph(nodes, randint(0, nodes, {edges}), randint(0, nodes, {edges}));
  const nn::GATConv layer(4, width);
  const MemoryMeter meter;
  Tape outer, inner;
  const GpuArray x = inner.watch(randn({nodes, 4}));
  outer.gradients(sum(square(inner.gradients(sum(square(layer(graph, x))))[x])));
  EXPECT_LT(meter.peak_bytes(), edges * width * 2);  // half of one such array
}

}  // namespace
}  // namespace weft::test
