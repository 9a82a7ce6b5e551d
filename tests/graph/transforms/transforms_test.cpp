#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "graph/edge_lists.hpp"
#include "support/peers.hpp"
#include "weft/graph/transforms/batching.hpp"
#include "weft/graph/transforms/edge_transforms.hpp"

namespace weft::test {
namespace {

// What PyG made of one graph.
struct Recorded {
  Fields entries = fixture("graph_transforms");
  FeaturedGraph data{Graph::from_edge_index(12, entries.at("graph.edge_index")),
                     {{"x", entries.at("graph.x")}},
                     {{"e", entries.at("graph.e")}}};

  void expect(const std::string& name, const FeaturedGraph& result) const {
    TRACE(name);
    EXPECT_TRUE(same(stack({result.graph().sources(), result.graph().targets()}), entries.at(name + ".edge_index")));
    EXPECT_TRUE(near(result.edge("e"), entries.at(name + ".e"), rounding(DType::float64)));
  }
};

// 2->0, 0->1, 1->1, 0->1 and 1->0, and node 3 alone.
FeaturedGraph small() {
  return {Graph(4, array({2, 0, 1, 0, 1}), array({0, 1, 1, 1, 0})), {}, {{"w", array({1, 2, 4, 8, 16})}}};
}

Graph two_sided() { return Graph::bipartite(2, 4, array({1, 0, 1}), array({3, 0, 3})); }

// Every transform that returns a Subgraph, on a graph of any size.
std::vector<std::function<Subgraph(const FeaturedGraph&)>> all_transforms() {
  const auto odd = [](Index count) { return slice(arange(count), 0, 1, count, 2); };
  return {[=](const auto& data) { return subgraph(data, odd(data.graph().num_nodes())); },
          [=](const auto& data) { return edge_subgraph(data, odd(data.graph().num_edges()), {true}); },
          [=](const auto& data) { return k_hop_subgraph(data, odd(data.graph().num_nodes()), 1); },
          [](const auto& data) { return coalesce(data, Merge::max); },
          [](const auto& data) { return to_undirected(data, Merge::mean); },
          [](const auto& data) { return reverse_edges(data); },
          [](const auto& data) { return add_self_loops(data); },
          [](const auto& data) { return add_self_loops(data, {.reduce = Reduce::mean, .only_missing = true}); },
          [](const auto& data) { return remove_self_loops(data); },
          [](const auto& data) { return dropout_edges(data, 0.4, {.undirected = true}); }};
}

DEVICE_TEST(Subgraph, MatchesPyG) {
  const Recorded pyg;
  const Subgraph part = subgraph(pyg.data, pyg.entries.at("subgraph.nodes"));
  pyg.expect("subgraph", part.data);
  EXPECT_TRUE(same(part.node_ids, pyg.entries.at("subgraph.nodes")));
  expect_part_of(part, pyg.data);
  for (const std::string flow : {"incoming", "outgoing"}) {
    const Fields peer = under(flow, pyg.entries);
    const Subgraph around = k_hop_subgraph(pyg.data, peer.at("seeds"), 2, {.outgoing = flow == "outgoing"});
    IdList nodes = ids(around.node_ids);
    std::sort(nodes.begin(), nodes.end());
    EXPECT_EQ(nodes, ids(peer.at("nodes")));
    EXPECT_TRUE(same(around.edge_ids, peer.at("edges")));
    expect_part_of(around, pyg.data);
  }
}

DEVICE_TEST(Subgraph, KeepsTheEdgesInsideAMask) {
  const FeaturedGraph data = with_random_fields(random_edges(15, 15, 80));
  const GpuArray mask = rand({15}) < 0.5;
  const Subgraph part = subgraph(data, mask.to(Device::cpu()));
  EXPECT_TRUE(same(part.node_ids, nonzero(mask)));
  EXPECT_TRUE(
      same(part.edge_ids, nonzero(gather(mask, data.graph().sources()) * gather(mask, data.graph().targets()))));
  expect_part_of(part, data);
}

DEVICE_TEST(Subgraph, TakesEdgesInTheOrderGiven) {
  const FeaturedGraph data = with_random_fields(Graph(6, array({5, 0, 3, 1}), array({1, 0, 5, 3})));
  const Subgraph all_nodes = edge_subgraph(data, array({2, 0, 2}));
  EXPECT_EQ(all_nodes.data.graph().num_nodes(), 6);
  EXPECT_EQ(ids(all_nodes.edge_ids), (IdList{2, 0, 2}));
  const Subgraph touched = edge_subgraph(data, array({true, false, true, false}), {.drop_isolated_nodes = true});
  EXPECT_EQ(ids(touched.node_ids), (IdList{1, 3, 5}));
  EXPECT_EQ(pairs_of(touched.data.graph()), (Pairs{{2, 0}, {1, 2}}));
  for (const Subgraph& part : {all_nodes, touched}) expect_part_of(part, data);
}

DEVICE_TEST(Subgraph, PutsTheSeedsFirstAndThenEachHop) {
  const Graph graph(7, array({5, 1, 0, 3, 6}), array({4, 4, 5, 0, 2}));
  const auto nodes = [&](Index hops) { return ids(k_hop_subgraph(graph, array({4, 2}), hops).node_ids); };
  EXPECT_EQ(nodes(0), (IdList{4, 2}));
  EXPECT_EQ(nodes(2), (IdList{4, 2, 1, 5, 6, 0}));
  EXPECT_EQ(nodes(INT64_MAX), (IdList{4, 2, 1, 5, 6, 0, 3}));
}

DEVICE_TEST(Subgraph, RefusesBadChoices) {
  const FeaturedGraph data = small();
  EXPECT_ERROR(IndexError, subgraph(data, array({0, 4})), "subgraph", "node 4 at position 1", "4 nodes");
  EXPECT_ERROR(IndexError, edge_subgraph(data, array({-1})), "edge_subgraph", "edge -1", "5 edges");
  EXPECT_ERROR(ValueError, subgraph(data, array({2, 0, 2})), "node 2 is given twice", "0 and 2");
  EXPECT_ERROR(ValueError, k_hop_subgraph(data, array({1, 1}), 1), "k_hop_subgraph", "node 1 is given twice");
  EXPECT_ERROR(ValueError, k_hop_subgraph(data, array({1}), -1), "hops", "-1");
  EXPECT_ERROR(ShapeError, subgraph(data, array({true, false})), "mask", "(2)", "4 nodes");
  EXPECT_ERROR(ShapeError, subgraph(data, array({0, 1}, {1, 2})), "vector", "(1, 2)");
  EXPECT_ERROR(DTypeError, subgraph(data, ones({2})), "float32");
}

DEVICE_TEST(EdgeTransforms, MatchPyG) {
  const Recorded pyg;
  pyg.expect("no_loops", remove_self_loops(pyg.data).data);
  pyg.expect("loops", add_self_loops(pyg.data).data);
  pyg.expect("loops_fill", add_self_loops(pyg.data, {.fill_value = -2.5}).data);
  const std::map<std::string, std::pair<Merge, Reduce>> reductions{{"sum", {Merge::sum, Reduce::sum}},
                                                                   {"mean", {Merge::mean, Reduce::mean}},
                                                                   {"max", {Merge::max, Reduce::max}},
                                                                   {"min", {Merge::min, Reduce::min}}};
  for (const auto& [name, how] : reductions) {
    pyg.expect("coalesce_" + name, coalesce(pyg.data, how.first).data);
    pyg.expect("undirected_" + name, to_undirected(pyg.data, how.first).data);
    pyg.expect("loops_" + name, add_self_loops(pyg.data, {.reduce = how.second}).data);
  }
  const GraphBatch batch = batch_graphs({pyg.data, pyg.data, pyg.data});
  pyg.expect("batch", batch.data);
  EXPECT_TRUE(same(batch.data.node("x"), pyg.entries.at("batch.x")));
  EXPECT_TRUE(same(batch.graph_of_node, pyg.entries.at("batch.graph_of_node")));
}

DEVICE_TEST(EdgeTransforms, NameEachEdgesParent) {
  EXPECT_EQ(ids(coalesce(small()).edge_ids), (IdList{1, 4, 2, 0}));
  const Subgraph both = to_undirected(small(), Merge::first);
  EXPECT_EQ(pairs_of(both.data.graph()), (Pairs{{0, 1}, {0, 2}, {1, 0}, {1, 1}, {2, 0}}));
  EXPECT_EQ(ids(both.edge_ids), (IdList{1, 0, 4, 2, 0}));
  EXPECT_TRUE(same(both.data.edge("w"), array({2, 1, 16, 4, 1})));
  EXPECT_EQ(ids(both.node_ids), (IdList{0, 1, 2, 3}));

  const Subgraph looped = add_self_loops(small(), {.fill_value = 7, .only_missing = true});
  EXPECT_EQ(ids(looped.edge_ids), (IdList{0, 1, 2, 3, 4, -1, -1, -1}));
  EXPECT_EQ(pairs_of(looped.data.graph()), (Pairs{{2, 0}, {0, 1}, {1, 1}, {0, 1}, {1, 0}, {0, 0}, {2, 2}, {3, 3}}));
  EXPECT_TRUE(same(looped.data.edge("w"), array({1, 2, 4, 8, 16, 7, 7, 7})));
  EXPECT_EQ(ids(remove_self_loops(small()).edge_ids), (IdList{0, 1, 3, 4}));

  const Subgraph reversed = reverse_edges(small());
  EXPECT_EQ(pairs_of(reversed.data.graph()), (Pairs{{0, 2}, {1, 0}, {1, 1}, {1, 0}, {0, 1}}));
  EXPECT_EQ(ids(reversed.edge_ids), (IdList{0, 1, 2, 3, 4}));
  EXPECT_TRUE(same(reversed.data.edge("w"), small().edge("w")));
}

DEVICE_TEST(EdgeTransforms, KeepDtypesButWidenSums) {
  const FeaturedGraph data = small().with_edge("flag", array({false, true, false, true, false}));
  EXPECT_TRUE(same(coalesce(data).data.edge("w"), array<Index>({10, 16, 4, 1})));
  EXPECT_EQ(coalesce(data, Merge::max).data.edge("w").dtype(), DType::int32);
  EXPECT_TRUE(same(coalesce(data).data.edge("flag"), array({true, false, false, false})));
  EXPECT_TRUE(same(coalesce(data, Merge::mean).data.edge("w"), array({5.F, 16.F, 4.F, 1.F})));
  EXPECT_EQ(add_self_loops(data).data.edge("flag").dtype(), DType::boolean);
  EXPECT_ERROR(ValueError, add_self_loops(data, {.fill_value = 1e12}), "add_self_loops", "'w'", "int32");
}

DEVICE_TEST(EdgeTransforms, TakeABipartiteGraphOnlyWhereThatMakesSense) {
  const FeaturedGraph data = with_random_fields(two_sided());
  EXPECT_EQ(pairs_of(coalesce(data).data.graph()), (Pairs{{0, 0}, {1, 3}}));
  for (const Subgraph& part : {coalesce(data, Merge::first), edge_subgraph(data, array({2})),
                               dropout_edges(data, 0.1, {.undirected = true})}) {
    EXPECT_EQ(part.data.graph().num_targets(), 4);
    expect_part_of(part, data);
  }
  const Graph reversed = reverse_edges(two_sided()).data.graph();
  EXPECT_EQ(reversed.num_sources(), 4);
  EXPECT_EQ(pairs_of(reversed), (Pairs{{3, 1}, {0, 0}, {3, 1}}));

  EXPECT_ERROR(ValueError, reverse_edges(data), "reverse_edges", "node fields", "2 sources and 4 targets");
  EXPECT_ERROR(ValueError, subgraph(data, array({0})), "subgraph", "bipartite");
  EXPECT_ERROR(ValueError, k_hop_subgraph(data, array({0}), 1), "k_hop_subgraph", "bipartite");
  EXPECT_ERROR(ValueError, edge_subgraph(data, array({0}), {true}), "drop_isolated_nodes", "bipartite");
  EXPECT_ERROR(ValueError, to_undirected(data), "to_undirected", "bipartite");
  EXPECT_ERROR(ValueError, add_self_loops(data), "add_self_loops", "bipartite");
  EXPECT_ERROR(ValueError, remove_self_loops(data), "remove_self_loops", "bipartite");
}

DEVICE_TEST(EdgeDropout, DropsAtItsRateAndRepeats) {
  const Graph graph = random_edges(40, 40, 2000);
  seed(5);
  const Subgraph kept = dropout_edges(graph, 0.3);
  EXPECT_NEAR(kept.edge_ids.size(), 1400, 82);  // 4 standard deviations
  EXPECT_NE(ids(dropout_edges(graph, 0.3).edge_ids), ids(kept.edge_ids));
  seed(5);
  EXPECT_EQ(dropout_edges(graph, 0.3, {.training = false}).edge_ids.size(), 2000);
  EXPECT_EQ(ids(dropout_edges(graph.to(Device::cpu()), 0.3).edge_ids), ids(kept.edge_ids));
  EXPECT_EQ(dropout_edges(graph, 0).edge_ids.size(), 2000);
  EXPECT_EQ(dropout_edges(graph, 1).edge_ids.size(), 0);
  for (const double p : {-0.1, 1.1, not_a_number}) EXPECT_ERROR(ValueError, dropout_edges(graph, p), "dropout_edges");
}

DEVICE_TEST(EdgeDropout, KeepsBothDirectionsTogether) {
  const FeaturedGraph data = with_random_fields(random_edges(20, 20, 600));
  const Subgraph part = dropout_edges(data, 0.5, {.undirected = true});
  expect_part_of(part, data);
  const std::set<Pair> kept = pair_set(part.data.graph());
  const Pairs all = pairs_of(data.graph());
  const auto stays = [&](Pair edge) { return kept.contains(edge) || kept.contains({edge.second, edge.first}); };
  EXPECT_EQ(part.edge_ids.size(), std::count_if(all.begin(), all.end(), stays));
  EXPECT_NEAR(part.edge_ids.size(), 300, 100);
}

DEVICE_TEST(Transforms, PassGradientsToTheFields) {
  const Graph graph = small().graph();
  for (const auto& transform : all_transforms()) {
    const auto fields = [&](const Arrays& in) {
      const FeaturedGraph data = transform({graph, {{"x", in[0]}}, {{"e", in[1]}}, {{"g", in[2]}}}).data;
      return vcat({data.node("x"), data.edge("e"), data.graph_field("g")});
    };
    const Arrays at{randn({4}, DType::float64), randn({5}, DType::float64), randn({1}, DType::float64)};
    EXPECT_TRUE(passed(gradcheck(fields, at)));
  }
}

DEVICE_TEST(Transforms, TakeGraphsWithoutEdgesOrNodes) {
  for (const Index nodes : {0, 3}) {
    const FeaturedGraph data = with_random_fields(Graph(nodes, arange(0), arange(0)));
    for (const auto& transform : all_transforms()) {
      const Subgraph part = transform(data);
      EXPECT_EQ(part.data.edge("e").shape(), Shape({part.edge_ids.size(), 2}));
      EXPECT_TRUE(same(part.data.node("x"), gather(data.node("x"), part.node_ids)));
    }
  }
}

GPU_TEST(Transforms, LeaveEachFieldOnItsDevice) {
  const GpuArray on_host = ones({5}, DType::float32, Device::cpu());
  for (const Device device : {Device::cpu(), Device::gpu()}) {
    const FeaturedGraph data = with_random_fields(small().graph().to(device)).with_edge("host", on_host);
    for (const auto& transform : all_transforms()) {
      const Subgraph part = transform(data);
      EXPECT_EQ(part.data.edge("host").device(), Device::cpu());
      for (const GpuArray& field : {part.data.edge("e"), part.data.node("x")}) EXPECT_EQ(field.device(), Device::gpu());
      for (const GpuArray& id : {part.node_ids, part.edge_ids, part.data.graph().sources()})
        EXPECT_EQ(id.device(), device);
    }
  }
}

}  // namespace
}  // namespace weft::test
