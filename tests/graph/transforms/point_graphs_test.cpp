#include "weft/graph/transforms/point_graphs.hpp"

#include <algorithm>
#include <cmath>

#include "graph/edge_lists.hpp"

namespace weft::test {
namespace {

Pairs by_brute_force(const GpuArray& points, const IdList& graph_of, double radius, std::size_t limit, bool loops) {
  const Values x = values(points);
  const Index count = points.size(0), width = points.size(1);
  Pairs edges;
  for (Index centre = 0; centre < count; ++centre) {
    std::vector<std::pair<double, Index>> found;
    for (Index other = 0; other < count; ++other) {
      double distance = 0;
      for (Index i = 0; i < width; ++i) distance = std::hypot(distance, x[centre * width + i] - x[other * width + i]);
      if (graph_of[centre] == graph_of[other] && distance < radius && (loops || other != centre))
        found.emplace_back(distance, other);
    }
    std::sort(found.begin(), found.end());
    found.resize(std::min(found.size(), limit));
    for (const auto& neighbour : found) edges.emplace_back(neighbour.second, centre);
  }
  return edges;
}

DEVICE_TEST(PointGraphs, MatchBruteForce) {
  constexpr Index count = 120;
  const GpuArray graph_of = vcat({randint(0, 3, {count - 2}) * 5, array<Index>({1, 1})});
  for (const Index width : {1, 3, 10}) {
    const GpuArray points = transpose(randn({width, count}));
    const double radius = 0.3 * static_cast<double>(width);
    for (const bool loops : {false, true}) {
      TRACE(width << " coordinates, loops " << loops);
      EXPECT_EQ(pairs_of(knn_graph(points, 5, {loops})), by_brute_force(points, IdList(count), inf, 5, loops));
      EXPECT_EQ(pairs_of(knn_graph(points, 4, {loops, graph_of})),
                by_brute_force(points, ids(graph_of), inf, 4, loops));
      EXPECT_EQ(pairs_of(radius_graph(points, radius, {loops})),
                by_brute_force(points, IdList(count), radius, count, loops));
      EXPECT_EQ(pairs_of(radius_graph(points, radius, {loops, graph_of, 2})),
                by_brute_force(points, ids(graph_of), radius, 2, loops));
    }
    EXPECT_EQ(knn_graph(points, 1).device(), default_device());
  }
}

DEVICE_TEST(PointGraphs, TakeTheEdgeCases) {
  const GpuArray line = array({0, 1, 3});
  EXPECT_EQ(pairs_of(knn_graph(line, 1)), (Pairs{{1, 0}, {0, 1}, {1, 2}}));
  EXPECT_EQ(pairs_of(knn_graph(line, 1, {.loops = true})), (Pairs{{0, 0}, {1, 1}, {2, 2}}));
  EXPECT_EQ(knn_graph(line, INT64_MAX).num_edges(), 6);
  EXPECT_EQ(knn_graph(line, 0, {.loops = true}).num_edges(), 0);
  EXPECT_EQ(pairs_of(radius_graph(line, 2)), (Pairs{{1, 0}, {0, 1}}));
  EXPECT_EQ(radius_graph(line, 0, {.loops = true}).num_edges(), 0);
  EXPECT_EQ(radius_graph(line, inf).num_edges(), 6);
  EXPECT_EQ(radius_graph(ones({2, 2}), 1e-200).num_edges(), 2);
  EXPECT_EQ(knn_graph(zeros({0, 3}), 2).num_nodes(), 0);
}

CPU_TEST(PointGraphs, MatchBruteForceOnLinesAndAtManyScales) {
  constexpr Index count = 400;
  const GpuArray along = rand({count}, DType::float64), line = (randint(0, 3, {count}) * 1000).to(DType::float64);
  for (const GpuArray& points : {stack({line, along}, 1), exp(rand({count, 2}, DType::float64) * 12)})
    EXPECT_EQ(pairs_of(knn_graph(points, 20)), by_brute_force(points, IdList(count), inf, 20, false));
  // Two doubles with none between them.
  const GpuArray twins = (arange(40) < 20).to(DType::float64) * 0x1p-52 + 1;
  EXPECT_EQ(radius_graph(twins, 0x1p-52).num_edges(), 2 * 20 * 19);
}

// A search that met every copy would take 10^10 steps.
CPU_TEST(PointGraphs, StopEarlyAmongCopiesOfOnePoint) {
  const Graph graph = knn_graph(zeros({100'000, 2}), 2);
  EXPECT_EQ(graph.num_edges(), 200'000);
  EXPECT_EQ(sum(graph.sources() == graph.targets()).item<int>(), 0);
}

DEVICE_TEST(PointGraphs, RefuseBadArguments) {
  const GpuArray points = ones({3, 2});
  for (const double bad : {not_a_number, inf, -1e200})
    EXPECT_ERROR(ValueError, knn_graph(make({0, 0, 1, bad}, {2, 2}), 1), "knn_graph", "finite", "point 1");
  EXPECT_ERROR(ShapeError, knn_graph(ones({2, 2, 2}), 1), "(2, 2, 2)");
  EXPECT_ERROR(ShapeError, knn_graph(ones({2, 0}), 1), "(2, 0)");
  EXPECT_ERROR(ValueError, knn_graph(points, -1), "k must", "-1");
  EXPECT_ERROR(ValueError, radius_graph(points, not_a_number), "radius", "nan");
  EXPECT_ERROR(ValueError, radius_graph(points, 1, {.max_neighbors = -1}), "max_neighbors");
  EXPECT_ERROR(ShapeError, knn_graph(points, 1, {.graph_of_node = arange(2)}), "graph_of_node", "3 nodes");
  EXPECT_ERROR(DTypeError, knn_graph(points, 1, {.graph_of_node = ones({3})}), "graph_of_node", "float32");
}

}  // namespace
}  // namespace weft::test
