#include "weft/graph/transforms/splits.hpp"

#include <algorithm>
#include <map>

#include "graph/edge_lists.hpp"

namespace weft::test {
namespace {

// As (lower, higher) if `undirected`.
std::set<Pair> links_of(const Graph& graph, bool undirected) {
  std::set<Pair> links;
  for (const auto& [source, target] : pairs_of(graph))
    links.insert(undirected && target < source ? Pair(target, source) : Pair(source, target));
  return links;
}

std::set<Pair> absent_from(const Graph& graph, bool undirected) {
  const std::set<Pair> present = links_of(graph, undirected);
  const bool bipartite = graph.num_sources() != graph.num_targets();
  std::set<Pair> absent;
  for (Index source = 0; source < graph.num_sources(); ++source) {
    for (Index target = undirected ? source : 0; target < graph.num_targets(); ++target) {
      if ((bipartite || source != target) && !present.contains({source, target})) absent.emplace(source, target);
    }
  }
  return absent;
}

bool is_within(const std::set<Pair>& part, const std::set<Pair>& whole) {
  return std::includes(whole.begin(), whole.end(), part.begin(), part.end());
}

Graph edgeless(Index nodes) { return {nodes, arange(0), arange(0)}; }

DEVICE_TEST(NegativeEdges, AreDistinctAbsentPairsAtAnyDensity) {
  for (const Graph& graph : {random_edges(9, 9, 15), random_edges(9, 9, 150), random_edges(4, 4, 300),
                             random_edges(5, 8, 20), edgeless(6), edgeless(1), edgeless(0)}) {
    for (const bool asked : {false, true}) {
      const bool undirected = asked && graph.num_sources() == graph.num_targets();
      const std::set<Pair> absent = absent_from(graph, undirected);
      for (const Index count : {Index{0}, Index{7}, std::ssize(absent) / 2, Index{INT64_MAX}}) {
        const Graph drawn = negative_edges(graph, count, {.undirected = asked});
        EXPECT_EQ(drawn.num_edges(), std::min(count, std::ssize(absent)));
        EXPECT_EQ(links_of(drawn, undirected).size(), drawn.num_edges());
        EXPECT_TRUE(is_within(links_of(drawn, undirected), absent));
        EXPECT_EQ(drawn.num_targets(), graph.num_targets());
        EXPECT_EQ(drawn.device(), default_device());
      }
    }
  }
}

CPU_TEST(NegativeEdges, AreUniformInChoiceOrderAndDirection) {
  const Graph graph(4, array({0, 1, 2}), array({1, 0, 2}));  // 10 ordered pairs are absent
  for (const bool undirected : {false, true}) {
    for (const Index count : {2, 7}) {
      std::map<Pair, int> came_first;
      for (int draw = 0; draw < 2000; ++draw) ++came_first[pairs_of(negative_edges(graph, count, {undirected}))[0]];
      EXPECT_EQ(came_first.size(), 10);
      for (const auto& entry : came_first) EXPECT_NEAR(entry.second, 200, 54);  // 4 standard deviations
    }
  }
}

CPU_TEST(NegativeEdges, CostNothingForEachNode) {
  const Index nodes = 3'000'000'000;
  for (const bool undirected : {false, true}) {
    const Graph drawn = negative_edges(edgeless(nodes), 500, {undirected});
    EXPECT_EQ(pair_set(drawn).size(), 500);
    EXPECT_GT(max(drawn.targets()).item<Index>(), nodes / 10 * 9);
  }
  EXPECT_ERROR(ValueError, negative_edges(edgeless(2 * nodes), 1), "negative_edges", "64 bits");
  EXPECT_ERROR(ValueError, negative_edges(edgeless(3), -1), "negative_edges", "-1");
}

DEVICE_TEST(SplitNodes, PutsEachNodeInOnePart) {
  seed(2);
  const NodeSplit parts = split_nodes(edgeless(100), {.validation = 0.29, .test = 0.155});
  EXPECT_EQ(parts.validation.size(), 29);
  EXPECT_EQ(parts.test.size(), 15);
  EXPECT_EQ(parts.train.device(), default_device());
  IdList all = ids(vcat({parts.train, parts.validation, parts.test}));
  std::sort(all.begin(), all.end());
  EXPECT_EQ(all, ids(arange(100)));
  EXPECT_NE(ids(split_nodes(edgeless(100), {.test = 0.155}).test), ids(parts.test));
  seed(2);
  EXPECT_EQ(ids(split_nodes(edgeless(100).to(Device::cpu()), {.test = 0.155}).test), ids(parts.test));
  EXPECT_EQ(split_nodes(edgeless(10), {.validation = 0.7, .test = 0.3}).train.size(), 0);
  EXPECT_EQ(split_nodes(Graph()).train.size(), 0);
}

DEVICE_TEST(SplitNodes, TakesItsShareOfEachClass) {
  const GpuArray classes = (randperm(50) < 10).to(DType::int32) * 1'000'000;
  const NodeSplit parts = split_nodes(edgeless(50), {.validation = 0.2, .test = 0.5, .labels = classes});
  EXPECT_EQ(sum(gather(classes, parts.validation) > 0).item<int>(), 2);
  EXPECT_EQ(sum(gather(classes, parts.test) > 0).item<int>(), 5);
  EXPECT_EQ(parts.train.size(), 15);
  EXPECT_ERROR(ShapeError, split_nodes(edgeless(49), {.labels = classes}), "split_nodes", "labels", "(50)", "49");
  EXPECT_ERROR(IndexError, split_nodes(edgeless(50), {.labels = -classes}), "labels", "negative");
}

void check_split(const FeaturedGraph& data, bool undirected) {
  const Graph& graph = data.graph();
  const EdgeSplit parts = split_edges(data, {.undirected = undirected, .negative_ratio = 2});
  undirected = undirected && graph.num_sources() == graph.num_targets();
  const std::set<Pair> all = links_of(graph, undirected);
  EXPECT_EQ(parts.validation.positives.edge_ids.size(), all.size() / 10);
  EXPECT_EQ(parts.test.positives.edge_ids.size(), all.size() / 5);

  std::set<Pair> seen, negatives;
  for (const LinkSet* stage : {&parts.train, &parts.validation, &parts.test}) {
    const std::set<Pair> positives = links_of(stage->positives.data.graph(), undirected);
    const std::set<Pair> visible = stage == &parts.train ? positives : seen;
    EXPECT_EQ(links_of(stage->messages.data.graph(), undirected), visible);
    const Pairs edges = pairs_of(graph);
    const auto is_visible = [&](Pair edge) {
      return visible.contains(edge) || (undirected && visible.contains({edge.second, edge.first}));
    };
    EXPECT_EQ(stage->messages.edge_ids.size(), std::count_if(edges.begin(), edges.end(), is_visible));
    for (const Pair& link : positives) EXPECT_TRUE(seen.insert(link).second);
    EXPECT_EQ(stage->negatives.num_edges(), 2 * stage->positives.edge_ids.size());
    negatives.merge(links_of(stage->negatives, undirected));
    expect_part_of(stage->messages, data);
    expect_part_of(stage->positives, data);
  }
  EXPECT_EQ(seen, all);
  EXPECT_EQ(negatives.size(), 2 * all.size());
  EXPECT_TRUE(is_within(negatives, absent_from(graph, undirected)));
}

DEVICE_TEST(SplitEdges, LeaksNoHeldOutLink) {
  const Graph some = random_edges(30, 30, 100);
  const GpuArray again = randint(0, 100, {70});
  const Graph graph(30, vcat({some.sources(), gather(some.targets(), again)}),
                    vcat({some.targets(), gather(some.sources(), again)}));
  check_split(with_random_fields(graph), true);
  check_split(with_random_fields(graph), false);
  check_split(with_random_fields(random_edges(10, 25, 60)), true);
}

CPU_TEST(SplitEdges, PointsPositivesEitherWay) {
  const GpuArray lower = arange(400), higher = lower + 1;
  const Graph path(401, vcat({lower, higher}), vcat({higher, lower}));
  const Graph positives = split_edges(path, {.validation = 0, .test = 0}).train.positives.data.graph();
  EXPECT_NEAR(sum(positives.sources() < positives.targets()).item<int>(), 200, 40);  // 4 standard deviations
}

DEVICE_TEST(SplitEdges, SharesOutTooFewNegatives) {
  const Graph graph = negative_edges(edgeless(11), 100);  // 10 of the 110 pairs are left
  for (const double ratio : {1.0, 1e6}) {
    const EdgeSplit parts = split_edges(graph, {.undirected = false, .negative_ratio = ratio});
    EXPECT_EQ(parts.train.negatives.num_edges(), 7);
    EXPECT_EQ(parts.validation.negatives.num_edges(), 1);
    EXPECT_EQ(parts.test.negatives.num_edges(), 2);
  }
  EXPECT_GT(split_edges(graph, {.undirected = false, .negative_ratio = 1e300}).test.negatives.num_edges(), 0);
  EXPECT_EQ(split_edges(edgeless(3)).test.negatives.num_edges(), 0);
}

CPU_TEST(SplitEdges, RefusesBadFractions) {
  for (const double bad : {-0.1, 0.95, not_a_number}) {
    EXPECT_ERROR(ValueError, split_edges(Graph(), {.test = bad}), "split_edges", "validation and test");
    EXPECT_ERROR(ValueError, split_nodes(Graph(), {.validation = bad}), "split_nodes", "validation and test");
  }
  for (const double bad : {-1.0, inf}) EXPECT_ERROR(ValueError, split_edges(Graph(), {.negative_ratio = bad}), "ratio");
}

DEVICE_TEST(StratifiedSplit, RoundsTheTotalsAndNotEachClass) {
  const GpuArray labels = repeat(arange(40), 9, 0), none = zeros({0}, DType::int64);
  const NodeSplit split = split_nodes(Graph(360, none, none), {.labels = labels});
  EXPECT_EQ(split.validation.size(), 36);
  EXPECT_EQ(split.test.size(), 72);
  const auto per_class = [&](const GpuArray& nodes) { return sum(one_hot(gather(labels, nodes), 40), 0); };
  EXPECT_EQ(max(per_class(split.validation)).item<Index>(), 1);
  EXPECT_EQ(min(per_class(split.test)).item<Index>(), 1);
  EXPECT_EQ(max(per_class(split.test)).item<Index>(), 2);
}

}  // namespace
}  // namespace weft::test
