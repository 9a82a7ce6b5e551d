// Sampling at nodes whose rows are searched rather than scanned.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "graph/batches.hpp"
#include "weft/graph/sampling/neighbor_sampler.hpp"

namespace weft::test {
namespace {

// Edge e goes from sources[e] to node 0.
Graph hub_of(Index nodes, const Ids& sources) { return {nodes, array(sources), zeros({sources.size()}, DType::int64)}; }

Ids counting_from_one(Index count) { return ids(arange(count) + 1); }

EdgeSeeds pairs_into_hub(const Ids& sources, Index negatives = 0) {
  return {array(sources), zeros({sources.size()}, DType::int64), negatives};
}

CPU_TEST(Hubs, ExcludeEdgesAsIfTheGraphLackedThem) {
  for (const Index degree : {100, 129, 1000}) {
    const Ids sources = ids(randint(1, 60, {degree})), seed_sources{7, 59, 1, 7, 30, 60};
    Ids kept_sources, kept_edges;
    for (Index edge = 0; edge < degree; ++edge) {
      if (std::ranges::count(seed_sources, sources[edge]) > 0) continue;
      kept_sources.push_back(sources[edge]);
      kept_edges.push_back(edge);
    }
    for (const SamplerOptions& options : {SamplerOptions{{-1}}, {{5}}, {{degree / 2}}, {{degree}}, {{9}, true}}) {
      const auto drawn = [&](const Ids& from, Exclude exclude) {
        EdgeSeeds seeds = pairs_into_hub(seed_sources);
        seeds.exclude = exclude;
        seed(3);
        return NeighborSampler(hub_of(61, from), options)(seeds).blocks[0].edge_ids;
      };
      EXPECT_EQ(ids(drawn(sources, Exclude::seeds)), ids_at(array(kept_edges), drawn(kept_sources, Exclude::nothing)));
    }
  }
}

CPU_TEST(Hubs, AreNegativesOnlyOfTheNodesWithoutAnEdgeToThem) {
  // Sources 0 to 299 have an edge to target 0 if they are even, in falling order, and all have one to target 1.
  const EdgeType type{"a", "to", "b"};
  const Graph edges =
      Graph::bipartite(300, 2, vcat({298 - 2 * arange(150), arange(300)}), (arange(450) >= 150).to(DType::int64));
  const HeteroGraph graph({{"a", {300}}, {"b", {2}}}, {{type, {edges}}});
  const HeteroMiniBatch batch = HeteroNeighborSampler(graph, {{1}})(type, {arange(300), ones({300}, DType::int64), 1});
  const Ids sources = ids_at(batch.seeds.at("a"), batch.links.graph.sources());
  EXPECT_EQ(Ids(sources.begin() + 300, sources.end()), ids(2 * arange(150) + 1));
}

// How often each ordered pair of classes is drawn, against the exact chances. Edge e is of class e % 3, but for the
// last edge, which is of class 3.
void expect_exact_pairs(double heavy, bool replace, const Ids& excluded_sources) {
  TRACE(heavy << ' ' << replace << ' ' << excluded_sources.size());
  constexpr Index degree = 301, trials = 1500;
  const auto class_of = [](Index edge) { return edge == degree - 1 ? 3 : edge % 3; };
  const std::array<double, 4> weight_of{0, 1, 3, heavy};
  Values weights;
  std::array<double, 4> counts = {};
  for (Index edge = 0; edge < degree; ++edge) {
    weights.push_back(weight_of[class_of(edge)]);
    counts[class_of(edge)] += std::ranges::count(excluded_sources, edge + 1) == 0 ? 1 : 0;
  }
  const NeighborSampler sampler(hub_of(degree + 1, counting_from_one(degree)), {{2}, replace, array(weights)});
  const EdgeSeeds seeds = pairs_into_hub(excluded_sources);
  std::map<Pair, double> found;
  for (Index trial = 0; trial < trials; ++trial) {
    const Ids edges = ids(sampler(seeds).blocks[0].edge_ids);
    ASSERT_EQ(edges.size(), 2U);
    ASSERT_TRUE(replace || edges[0] != edges[1]);
    for (const Index edge : edges) ASSERT_EQ(std::ranges::count(excluded_sources, edge + 1), 0);
    ++found[{class_of(edges[0]), class_of(edges[1])}];
  }
  const auto chance = [&](const std::array<double, 4>& left, Index of) {
    return left[of] * weight_of[of] / std::inner_product(left.begin(), left.end(), weight_of.begin(), 0.0);
  };
  for (Index first = 0; first < 4; ++first) {
    auto left = counts;
    left[first] -= replace || left[first] == 0 ? 0 : 1;
    for (Index second = 0; second < 4; ++second) {
      const double p = chance(counts, first) * chance(left, second), count = found[{first, second}];
      EXPECT_NEAR(count, trials * p, 4.5 * std::sqrt(trials * p * (1 - p)) + 1e-9) << first << ", " << second;
    }
  }
}

CPU_TEST(Hubs, DrawByWeightWithTheExactChances) {
  for (const bool replace : {false, true}) {
    for (const double heavy : {200.0, 1e300}) {
      expect_exact_pairs(heavy, replace, {1, 2, 3, 5, 8, 11});
      expect_exact_pairs(heavy, replace, {2, 301});
    }
  }
}

CPU_TEST(Hubs, DrawEachEdgeInProportionToItsWeight) {
  constexpr Index degree = 150, trials = 60'000;
  const Values weights = values(randperm(degree) + 50);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (const double scale : {1.0, 5e305, 1e-310}) {
    const NeighborSampler sampler(hub_of(degree + 1, counting_from_one(degree)),
                                  {{trials}, true, array(weights) * scale});
    const Values found = values(bincount(sampler(array({0})).blocks[0].edge_ids, degree));
    for (Index edge = 0; edge < degree; ++edge) {
      const double expected = trials * weights[edge] / total;
      EXPECT_NEAR(found[edge], expected, 4.5 * std::sqrt(expected));
    }
  }
}

CPU_TEST(Hubs, GiveEveryEdgeThatHasAWeightAndIsNotExcluded) {
  const Graph graph = hub_of(301, counting_from_one(300));
  const GpuArray weights = where(arange(300) < 200, pow(0.1, arange(300, DType::float64)), 0);
  const auto drawn = [&](Index fanout) {
    return ids(NeighborSampler(graph, {{fanout}, false, weights})(pairs_into_hub({1, 2, 250})).blocks[0].edge_ids);
  };
  for (const Index fanout : {-1, 198, 400}) EXPECT_EQ(drawn(fanout), ids(arange(198) + 2));
  const Ids most = drawn(197);
  const std::set<Index> distinct(most.begin(), most.end());
  EXPECT_EQ(distinct.size(), 197U);
  EXPECT_GE(*distinct.begin(), 2);
  EXPECT_LT(*distinct.rbegin(), 200);
}

}  // namespace
}  // namespace weft::test
