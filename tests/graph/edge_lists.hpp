// Graphs for the tests of transforms, and plain views of them.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "support/test.hpp"
#include "weft/graph/hetero_graph.hpp"
#include "weft/graph/transforms/subgraph.hpp"

namespace weft::test {

using IdList = std::vector<Index>;
using Pair = std::pair<Index, Index>;
using Pairs = std::vector<Pair>;

inline IdList ids(const GpuArray& x) { return x.to_vector<Index>(); }

inline Pairs pairs_of(const Graph& graph) {
  const IdList sources = ids(graph.sources()), targets = ids(graph.targets());
  Pairs pairs;
  for (std::size_t i = 0; i < sources.size(); ++i) pairs.emplace_back(sources[i], targets[i]);
  return pairs;
}

inline std::set<Pair> pair_set(const Graph& graph) {
  const Pairs pairs = pairs_of(graph);
  return {pairs.begin(), pairs.end()};
}

inline Graph random_edges(Index sources, Index targets, Index edges) {
  const GpuArray from = randint(0, sources, {edges});
  const GpuArray to = randint(0, targets, {edges});
  return sources == targets ? Graph(sources, from, to) : Graph::bipartite(sources, targets, from, to);
}

// With node field x, edge field e and graph field g.
inline FeaturedGraph with_random_fields(const Graph& graph) {
  return {graph, {{"x", randn({graph.num_sources(), 2})}}, {{"e", randn({graph.num_edges(), 2})}}, {{"g", randn({3})}}};
}

inline void expect_same_fields(const Fields& actual, const Fields& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, field] : expected) {
    EXPECT_TRUE(same(actual.at(name), field)) << name;
    EXPECT_EQ(actual.at(name).device(), field.device()) << name;
  }
}

inline void expect_same_graph(const FeaturedGraph& actual, const FeaturedGraph& expected) {
  EXPECT_EQ(actual.graph().is_bipartite(), expected.graph().is_bipartite());
  EXPECT_EQ(actual.graph().num_sources(), expected.graph().num_sources());
  EXPECT_EQ(actual.graph().num_targets(), expected.graph().num_targets());
  EXPECT_EQ(actual.graph().device(), expected.graph().device());
  EXPECT_EQ(pairs_of(actual.graph()), pairs_of(expected.graph()));
  expect_same_fields(actual.node_fields(), expected.node_fields());
  expect_same_fields(actual.edge_fields(), expected.edge_fields());
  expect_same_fields(actual.graph_fields(), expected.graph_fields());
}

inline void expect_same_hetero(const HeteroGraph& actual, const HeteroGraph& expected) {
  EXPECT_EQ(actual.node_sets().size(), expected.node_sets().size());
  EXPECT_EQ(actual.edge_sets().size(), expected.edge_sets().size());
  for (const auto& [type, nodes] : expected.node_sets()) {
    EXPECT_EQ(actual.num_nodes({type}), nodes.count);
    expect_same_fields(actual.node_sets().at(type).fields, nodes.fields);
  }
  for (const auto& [type, edges] : expected.edge_sets())
    expect_same_graph({actual.graph(type), {}, actual.edge_sets().at(type).fields}, {edges.graph, {}, edges.fields});
  expect_same_fields(actual.graph_fields(), expected.graph_fields());
}

// The ids lead to the same edges and fields in the parent.
inline void expect_part_of(const Subgraph& part, const FeaturedGraph& parent) {
  const Graph &graph = part.data.graph(), &whole = parent.graph();
  const bool bipartite = whole.num_sources() != whole.num_targets();
  EXPECT_TRUE(same(gather(part.node_ids, graph.sources()), gather(whole.sources(), part.edge_ids)));
  EXPECT_TRUE(same(bipartite ? graph.targets() : gather(part.node_ids, graph.targets()),
                   gather(whole.targets(), part.edge_ids)));
  expect_same_fields(part.data.node_fields(), {{"x", gather(parent.node("x"), part.node_ids)}});
  expect_same_fields(part.data.edge_fields(), {{"e", gather(parent.edge("e"), part.edge_ids)}});
  expect_same_fields(part.data.graph_fields(), parent.graph_fields());
  for (const Device device : {graph.device(), part.node_ids.device(), part.edge_ids.device()})
    EXPECT_EQ(device, whole.device());
}

}  // namespace weft::test
