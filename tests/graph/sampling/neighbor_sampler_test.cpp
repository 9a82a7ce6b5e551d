#include "weft/graph/sampling/neighbor_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "graph/batches.hpp"

namespace weft::test {
namespace {

// Node 0 has an edge from each other node. Edge e comes from node e + 1.
Graph star(Index edges) { return {edges + 1, arange(edges) + 1, zeros({edges}, DType::int64)}; }

// The edges that each of `count` copies of node 0 draws, in the order drawn.
std::vector<Ids> draws(const Graph& graph, const SamplerOptions& options, Index count) {
  const Block block = NeighborSampler(graph, options)(zeros({count}, DType::int64)).blocks.at(0);
  const Ids edges = ids(block.edge_ids), targets = ids(block.graph.targets());
  std::vector<Ids> drawn(count);
  for (std::size_t i = 0; i < edges.size(); ++i) drawn.at(targets[i]).push_back(edges[i]);
  return drawn;
}

std::map<Ids, Index> count_subsets(std::vector<Ids> drawn) {
  std::map<Ids, Index> counts;
  for (Ids& edges : drawn) {
    std::sort(edges.begin(), edges.end());
    ++counts[edges];
  }
  return counts;
}

// Within 4.5 standard deviations.
void expect_binomial(Index found, Index trials, double chance) {
  const double expected = static_cast<double>(trials) * chance;
  EXPECT_NEAR(static_cast<double>(found), expected, 4.5 * std::sqrt(expected * (1 - chance)));
}

void expect_chances(const std::vector<Ids>& drawn, const std::map<Ids, double>& chances) {
  auto counts = count_subsets(drawn);
  EXPECT_EQ(counts.size(), chances.size());
  for (const auto& [subset, chance] : chances) expect_binomial(counts[subset], std::ssize(drawn), chance);
}

// The block's edges are those of `whole` that their ids name, and each target has as many as it should.
void expect_sample_of(const Graph& whole, const Graph& part, const GpuArray& edge_ids, const GpuArray& source_ids,
                      const GpuArray& target_ids, Index fanout, bool replace) {
  ASSERT_EQ(part.num_sources(), source_ids.size());
  ASSERT_EQ(part.num_targets(), target_ids.size());
  EXPECT_EQ(ids_at(source_ids, part.sources()), ids_at(whole.sources(), edge_ids));
  EXPECT_EQ(ids_at(target_ids, part.targets()), ids_at(whole.targets(), edge_ids));
  const Ids nodes = ids(target_ids), places = ids(part.targets()), edges = ids(edge_ids);
  std::map<Index, Index> degrees;
  for (const Index target : ids(whole.targets())) ++degrees[target];
  std::vector<Ids> drawn(nodes.size());
  for (std::size_t i = 0; i < edges.size(); ++i) drawn[places[i]].push_back(edges[i]);
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    const Index degree = degrees[nodes[place]];
    EXPECT_EQ(std::ssize(drawn[place]), fanout < 0 || degree == 0 ? degree
                                        : replace                 ? fanout
                                                                  : std::min(fanout, degree));
    EXPECT_TRUE(replace || std::set(drawn[place].begin(), drawn[place].end()).size() == drawn[place].size());
  }
}

// The targets come first, and no other source repeats one.
void expect_numbered(const GpuArray& source_ids, const GpuArray& target_ids) {
  const Ids sources = ids(source_ids), targets = ids(target_ids);
  ASSERT_GE(sources.size(), targets.size());
  EXPECT_TRUE(std::equal(targets.begin(), targets.end(), sources.begin()));
  EXPECT_EQ(std::set(sources.begin(), sources.end()).size(),
            std::set(targets.begin(), targets.end()).size() + sources.size() - targets.size());
}

using PairCounts = std::multiset<std::pair<Index, Index>>;

PairCounts count_pairs(const Graph& graph, const GpuArray& source_ids, const GpuArray& target_ids) {
  const Ids sources = ids_at(source_ids, graph.sources()), targets = ids_at(target_ids, graph.targets());
  PairCounts pairs;
  for (std::size_t i = 0; i < sources.size(); ++i) pairs.emplace(sources[i], targets[i]);
  return pairs;
}

PairCounts count_pairs(const Block& block) { return count_pairs(block.graph, block.source_ids, block.source_ids); }

// The larger graph is too large for a table of all its nodes, so its batches are numbered by hashing.
CPU_TEST(NeighborSampler, BuildsBlocksOfTheGraphsOwnEdges) {
  for (const Index nodes : {12, 3000}) {
    const Graph graph = random_multigraph(nodes, 4 * nodes);
    for (const Ids& fanouts : {Ids{2, 3}, Ids{-1, 0, 1}}) {
      for (const int kind : {0, 1, 2, 3}) {
        TRACE(nodes << " nodes, " << fanouts.size() << " hops, kind " << kind);
        SamplerOptions options{.fanouts = fanouts, .replace = kind % 2 == 1};
        if (kind >= 2) options.edge_weights = rand({4 * nodes}) + 0.1;
        const GpuArray seeds = array<Index>({5, nodes - 1, 0, 5, 9, 2, 7});
        const MiniBatch batch = NeighborSampler(graph, options)(seeds);
        EXPECT_TRUE(same(batch.seeds, seeds));
        ASSERT_EQ(batch.blocks.size(), fanouts.size());
        GpuArray targets = seeds;
        for (std::size_t hop = 0; hop < fanouts.size(); ++hop) {
          const Block& block = batch.blocks[fanouts.size() - 1 - hop];
          expect_numbered(block.source_ids, targets);
          expect_sample_of(graph, block.graph, block.edge_ids, block.source_ids, targets, fanouts[hop],
                           options.replace);
          targets = block.source_ids;
        }
      }
    }
  }
}

DEVICE_TEST(NeighborSampler, KeepsASeedWithoutEdgesWhenItReplaces) {
  const MiniBatch batch = NeighborSampler(star(2), {.fanouts = {3}, .replace = true})(array({1}));
  EXPECT_EQ(batch.blocks[0].graph.num_edges(), 0);
  EXPECT_EQ(batch.blocks[0].graph.num_targets(), 1);
  EXPECT_EQ(ids(batch.blocks[0].source_ids), Ids{1});
}

DEVICE_TEST(NeighborSampler, TakesNoSeedsAndNoNodes) {
  for (const Graph& graph : {star(2), Graph()}) {
    const NeighborSampler sampler(graph, {.fanouts = {2, -1}});
    for (const MiniBatch& batch : {sampler(arange(0)), sampler(EdgeSeeds{arange(0), arange(0), 3})}) {
      ASSERT_EQ(batch.blocks.size(), 2U);
      EXPECT_EQ(choices_in(batch.to(default_device())), Ids());
    }
  }
}

DEVICE_TEST(NeighborSampler, DrawsEachOfThreeNeighboursAThirdOfTheTime) {
  expect_chances(draws(star(3), {.fanouts = {1}}, 3000), {{{0}, 1 / 3.0}, {{1}, 1 / 3.0}, {{2}, 1 / 3.0}});
}

CPU_TEST(NeighborSampler, DrawsEverySubsetAlike) {
  const double sixth = 1 / 6.0;
  expect_chances(
      draws(star(4), {.fanouts = {2}}, 6000),
      {{{0, 1}, sixth}, {{0, 2}, sixth}, {{0, 3}, sixth}, {{1, 2}, sixth}, {{1, 3}, sixth}, {{2, 3}, sixth}});
  expect_chances(draws(star(2), {.fanouts = {2}, .replace = true}, 6000),
                 {{{0, 0}, 0.25}, {{0, 1}, 0.5}, {{1, 1}, 0.25}});
  // A large share of the edges is drawn by another method.
  const auto all_but_one = count_subsets(draws(star(20), {.fanouts = {19}}, 4000));
  EXPECT_EQ(all_but_one.size(), 20U);
  for (const auto& entry : all_but_one) expect_binomial(entry.second, 4000, 1 / 20.0);
}

CPU_TEST(NeighborSampler, DrawsInProportionToTheWeights) {
  for (const double scale : {1.0, 5e307, 1e-310}) {
    TRACE(scale);
    const GpuArray weights = array({scale, 0.0, 2 * scale, 3 * scale});
    for (const bool replace : {false, true}) {
      expect_chances(draws(star(4), {.fanouts = {1}, .replace = replace, .edge_weights = weights}, 6000),
                     {{{0}, 1 / 6.0}, {{2}, 2 / 6.0}, {{3}, 3 / 6.0}});
    }
    // The first draw's chance, times the second's among the rest, in both orders.
    expect_chances(draws(star(4), {.fanouts = {2}, .edge_weights = weights}, 6000),
                   {{{0, 2}, 1 / 6.0 * 2 / 5 + 2 / 6.0 * 1 / 4},
                    {{0, 3}, 1 / 6.0 * 3 / 5 + 3 / 6.0 * 1 / 3},
                    {{2, 3}, 2 / 6.0 * 3 / 4 + 3 / 6.0 * 2 / 3}});
  }
}

DEVICE_TEST(NeighborSampler, NeverDrawsAWeightOfZero) {
  for (const Index fanout : {-1, 3}) {
    EXPECT_EQ(draws(star(3), {.fanouts = {fanout}, .edge_weights = array({2, 0, 1})}, 1)[0], (Ids{0, 2}));
    EXPECT_EQ(draws(star(3), {.fanouts = {fanout}, .replace = true, .edge_weights = zeros({3})}, 1)[0], Ids());
  }
}

CPU_TEST(NeighborSampler, FollowsTheThreadsRandomStream) {
  const NeighborSampler sampler(random_multigraph(50, 500), {.fanouts = {2, 2}});
  seed(3);
  const Ids first = choices_in(sampler(arange(10)));
  EXPECT_NE(choices_in(sampler(arange(10))), first);
  seed(3);
  EXPECT_EQ(choices_in(sampler(arange(10))), first);
}

DEVICE_TEST(NeighborSampler, RefusesBadArguments) {
  const auto sampler = [](const SamplerOptions& options) { return NeighborSampler(star(2), options); };
  EXPECT_ERROR(ValueError, sampler({}), "fanouts", "empty");
  EXPECT_ERROR(ValueError, sampler({.fanouts = {1, -2}}), "fan-out", "-2");
  EXPECT_ERROR(ShapeError, sampler({.fanouts = {1}, .edge_weights = ones({3})}), "(3)", "2 edges");
  for (const double bad : {-1.0, inf, not_a_number}) {
    EXPECT_ERROR(ValueError, sampler({.fanouts = {1}, .edge_weights = array({1.0, bad})}), "weights", "edge 1");
  }
  EXPECT_ERROR(ValueError, NeighborSampler(Graph::bipartite(1, 2, array({0}), array({1})), {{1}}), "NeighborSampler");
  EXPECT_ERROR(ValueError, NeighborSampler(Graph(Index{1} << 31, array({0}), array({1})), {{1}}), "2^31");
  EXPECT_ERROR(ValueError, sampler({.fanouts = {INT64_MAX}, .replace = true})(array({0, 0})), "2^31");

  const NeighborSampler good = sampler({.fanouts = {1}});
  EXPECT_ERROR(IndexError, good(array({0, 3})), "seed 3 at position 1", "3 nodes");
  EXPECT_ERROR(DTypeError, good(array({true})), "nonzero");
  EXPECT_ERROR(ShapeError, good(array({0}, {1, 1})), "vector", "(1, 1)");
  const GpuArray one = array({1});
  EXPECT_ERROR(IndexError, good(EdgeSeeds{one, array({-1})}), "seed target -1");
  EXPECT_ERROR(ShapeError, good(EdgeSeeds{one, array({0, 0})}), "(1)", "(2)");
  EXPECT_ERROR(ValueError, good(EdgeSeeds{one, one, -1}), "negatives", "-1");
  EXPECT_ERROR(ValueError, good(EdgeSeeds{one, one, INT64_MAX}), "negatives", "2^31");
  EXPECT_ERROR(ShapeError, good(EdgeSeeds{.sources = one, .targets = one, .fields = {{"r", ones({2})}}}), "'r'");
  EXPECT_ERROR(ValueError, good(EdgeSeeds{.sources = one, .targets = one, .reverse_relation = cites()}), "reverse");
}

// 0 and 1 are joined both ways, 0->1 twice, and each has an edge from 2.
Graph triangle() { return {3, array({0, 0, 1, 2, 2}), array({1, 1, 0, 0, 1})}; }

DEVICE_TEST(EdgeSampling, ExcludesTheSeedEdgesInEveryHop) {
  const std::map<Exclude, PairCounts> expected{{Exclude::nothing, {{0, 1}, {0, 1}, {1, 0}, {2, 0}, {2, 1}}},
                                               {Exclude::seeds, {{1, 0}, {2, 0}, {2, 1}}},
                                               {Exclude::seeds_and_reverses, {{2, 0}, {2, 1}}}};
  for (const auto& [exclude, pairs] : expected) {
    const MiniBatch batch = NeighborSampler(triangle(), {{-1, -1}})(EdgeSeeds{array({0}), array({1}), 0, exclude});
    EXPECT_EQ(ids(batch.seeds), (Ids{0, 1}));
    for (const Block& block : batch.blocks) EXPECT_EQ(count_pairs(block), pairs);
  }
}

// If they were dropped afterwards, most draws would come up short.
CPU_TEST(EdgeSampling, ExcludesBeforeItDraws) {
  for (int round = 0; round < 40; ++round) {
    SamplerOptions options{.fanouts = {1}, .replace = round % 2 == 1};
    if (round % 4 >= 2) options.edge_weights = array({9, 9, 9, 1, 1});
    const EdgeSeeds seeds{array({0}), array({1}), 0, Exclude::seeds_and_reverses};
    EXPECT_EQ(count_pairs(NeighborSampler(triangle(), options)(seeds).blocks[0]), (PairCounts{{2, 0}, {2, 1}}));
  }
}

DEVICE_TEST(EdgeSampling, DrawsNegativesUniformlyAmongTheNonEdges) {
  const Graph graph(6, array({0, 4}), array({1, 0}));
  const MiniBatch batch = NeighborSampler(graph, {{0}})(EdgeSeeds{array({0}), array({2}), 3000});
  const PairCounts pairs = count_pairs(batch.links.graph, batch.seeds, batch.seeds);
  ASSERT_EQ(pairs.size(), 3001U);
  EXPECT_EQ(pairs.count({0, 2}), 1U);
  EXPECT_EQ(pairs.count({0, 0}) + pairs.count({0, 1}), 0U);
  for (const Index target : {3, 4, 5}) expect_binomial(static_cast<Index>(pairs.count({0, target})), 3000, 1 / 3.0);
  EXPECT_EQ(batch.seeds.size(), 5);
  EXPECT_EQ(ids_at(batch.seeds, batch.links.graph.targets()).front(), 2);
  EXPECT_TRUE(same(batch.links.labels, (arange(3001, DType::int64, Device::cpu()) == 0).to(DType::float32)));
}

DEVICE_TEST(EdgeSampling, LeavesOutNegativesThatDoNotExist) {
  const MiniBatch batch = NeighborSampler(triangle(), {{1}})(EdgeSeeds{array({2, 0}), array({0, 1}), 2});
  EXPECT_EQ(count_pairs(batch.links.graph, batch.seeds, batch.seeds), (PairCounts{{2, 0}, {0, 1}, {0, 2}, {0, 2}}));
  EXPECT_TRUE(holds(batch.links.labels, {4}, {1, 1, 0, 0}));
}

DEVICE_TEST(HeteroSampling, SamplesEachRelationByItsOwnOptions) {
  const HeteroGraph graph = random_library();
  const HeteroSamplerOptions options{.fanouts = {1, 2},
                                     .edge_weights = {{writes(), graph.edge("w", writes()) + 0.1}},
                                     .relation_fanouts = {{cites(), {-1, 0}}}};
  const HeteroMiniBatch batch = HeteroNeighborSampler(graph, options)({{"paper", array({3, 11, 3, 0})}});
  EXPECT_EQ(batch.seeds.size(), 1U);
  Fields targets{{"author", arange(0)}, {"paper", batch.seeds.at("paper")}};
  for (const int hop : {0, 1}) {
    const HeteroBlock& block = batch.blocks.at(1 - hop);
    for (const auto& [type, nodes] : targets) expect_numbered(block.source_ids.at(type), nodes);
    for (const EdgeType& type : {writes(), written_by(), cites()}) {
      TRACE(type << ", hop " << hop);
      expect_sample_of(graph.graph(type), block.graphs.at(type), block.edge_ids.at(type),
                       block.source_ids.at(type.source), targets.at(type.target), type == cites() ? hop - 1 : hop + 1,
                       false);
    }
    targets = block.source_ids;
  }
  EXPECT_GT(batch.blocks[0].graphs.at(written_by()).num_edges(), 0);
}

DEVICE_TEST(HeteroSampling, ExcludesReversesInTheirOwnRelation) {
  const Graph edges = Graph::bipartite(2, 3, array({0, 0, 1}), array({1, 2, 1}));
  const HeteroGraph graph =
      HeteroGraph({{"author", {2}}, {"paper", {3}}}, {{writes(), {edges}}}).with_reverse_relations();
  const HeteroMiniBatch batch = HeteroNeighborSampler(graph, {{-1}})(
      writes(), {array({0}), array({1}), 1, Exclude::seeds_and_reverses, {}, written_by()});
  // Between two types, equal ids are no loop.
  EXPECT_EQ(count_pairs(batch.links.graph, batch.seeds.at("author"), batch.seeds.at("paper")),
            (PairCounts{{0, 1}, {0, 0}}));
  const HeteroBlock& block = batch.blocks[0];
  const GpuArray authors = block.source_ids.at("author"), papers = block.source_ids.at("paper");
  EXPECT_EQ(count_pairs(block.graphs.at(writes()), authors, papers), (PairCounts{{1, 1}}));
  EXPECT_EQ(count_pairs(block.graphs.at(written_by()), papers, authors), (PairCounts{{2, 0}}));
}

CPU_TEST(HeteroSampling, RefusesBadArguments) {
  const HeteroGraph graph = random_library();
  const EdgeType reads{"author", "reads", "paper"};
  const auto sampler = [&](const HeteroSamplerOptions& options) { return HeteroNeighborSampler(graph, options); };
  EXPECT_ERROR(KeyError, sampler({.fanouts = {1}, .relation_fanouts = {{reads, {1}}}}), "reads", "writes");
  EXPECT_ERROR(KeyError, sampler({.fanouts = {1}, .edge_weights = {{reads, ones({1})}}}), "reads");
  EXPECT_ERROR(ValueError, sampler({.fanouts = {1}, .relation_fanouts = {{cites(), {1, 1}}}}), "cites", "2 fan-outs");
  EXPECT_ERROR(ShapeError, sampler({.fanouts = {1}, .edge_weights = {{cites(), ones({1})}}}), "cites", "24 edges");

  const HeteroNeighborSampler good = sampler({.fanouts = {1}});
  EXPECT_ERROR(KeyError, good({{"papers", array({0})}}), "'papers'", "'paper'");
  EXPECT_ERROR(IndexError, good({{"author", array({8})}}), "seed 8", "'author'");
  EdgeSeeds seeds{array({0}), array({0}), 0, Exclude::seeds_and_reverses};
  EXPECT_ERROR(KeyError, good(reads, seeds), "reads");
  seeds.reverse_relation = cites();
  EXPECT_ERROR(ValueError, good(writes(), seeds), "from 'paper' to 'author'");
}

}  // namespace
}  // namespace weft::test
