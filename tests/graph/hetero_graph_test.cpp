#include "weft/graph/hetero_graph.hpp"

#include "graph/batches.hpp"
#include "graph/edge_lists.hpp"
#include "support/heap_bytes.hpp"

namespace weft::test {
namespace {

HeteroGraph library() {
  return {{{"author", {2}}, {"paper", {3, {{"x", ones({3, 4})}}}}},
          {{writes(), {Graph::bipartite(2, 3, array({0, 1}), array({2, 0})), {{"share", array({0.5, 1.0})}}}},
           {cites(), {Graph(3, array({1}), array({2}))}}},
          {{"y", ones({})}}};
}

DEVICE_TEST(HeteroGraph, FindsItsPartsByName) {
  const HeteroGraph data = library();
  EXPECT_EQ(data.num_nodes({"author"}), 2);
  EXPECT_EQ(pairs_of(data.graph(writes())), (Pairs{{0, 2}, {1, 0}}));
  EXPECT_TRUE(same(data.node("x", {"paper"}), ones({3, 4})));
  EXPECT_TRUE(holds(data.edge("share", writes()), {2}, {0.5, 1}));
  EXPECT_TRUE(same(data.graph_field("y"), ones({})));
  expect_same_fields(data.node_by_type("x"), {{"paper", ones({3, 4})}});
  EXPECT_EQ(data.edge_sets().begin()->first, writes());
  EXPECT_NE(writes(), cites());
  static_assert(!std::is_reference_v<decltype(HeteroGraph().edge_sets())>);
  static_assert(!std::is_assignable_v<Graph, Graph>, "data.graph(type) = other would silently do nothing");

  EXPECT_ERROR(KeyError, data.num_nodes({"venue"}), "'venue'", "'author', 'paper'");
  EXPECT_ERROR(KeyError, data.graph({"paper", "writes", "author"}), "(paper, writes, author)", "(paper, cites, paper)");
  EXPECT_ERROR(KeyError, data.node("x", {"author"}), "'author'", "'x'", "none");
  EXPECT_ERROR(KeyError, data.edge("part", writes()), "writes", "'part'", "'share'");
  EXPECT_ERROR(KeyError, data.node_by_type("z"), "'z'", "'x'");
  EXPECT_ERROR(KeyError, data.graph_field("z"), "'z'", "'y'");
}

DEVICE_TEST(HeteroGraph, ChecksEveryPartByName) {
  const HeteroGraph data = library();
  EXPECT_ERROR(ShapeError, data.with_node("age", {"author"}, ones({3})), "'author'", "'age'", "(3)", "2 nodes");
  EXPECT_ERROR(ShapeError, data.with_edge("year", cites(), ones({2})), "cites", "'year'", "(2)", "1 edges");
  EXPECT_ERROR(ShapeError, data.with_node_set({"author"}, {5}), "writes", "2 sources", "5 nodes of type 'author'");
  EXPECT_ERROR(ShapeError, data.with_edge_set(writes(), {random_edges(2, 2, 1)}), "2 targets", "type 'paper'");
  EXPECT_ERROR(KeyError, data.with_edge_set({"paper", "in", "venue"}, {random_edges(3, 1, 1)}), "in, venue",
               "'author'");
  EXPECT_ERROR(ValueError, data.with_node_set({"venue"}, {-1}), "'venue'", "-1");
}

DEVICE_TEST(HeteroGraph, NeverChanges) {
  const HeteroGraph data = library();
  const HeteroGraph more = data.with_node("x", {"author"}, zeros({2}))
                               .with_node_set({"venue"}, {1})
                               .with_edge_set({"paper", "in", "venue"}, {random_edges(3, 1, 2)})
                               .with_edge("year", cites(), zeros({1}))
                               .with_graph_field("y", zeros({2}));
  EXPECT_EQ(more.node_by_type("x").size(), 2);
  EXPECT_EQ(more.graph({"paper", "in", "venue"}).num_edges(), 2);
  EXPECT_TRUE(same(more.edge("year", cites()), zeros({1})));
  EXPECT_TRUE(same(more.graph_field("y"), zeros({2})));
  EXPECT_EQ(data.node_by_type("x").size(), 1);
  EXPECT_EQ(data.edge_sets().size(), 2);
}

DEVICE_TEST(HeteroGraph, AddsEachReverseRelationOnce) {
  const HeteroGraph both = library().with_reverse_relations();
  const EdgeType written{"paper", "rev_writes", "author"};
  EXPECT_EQ(both.graph(written).num_sources(), 3);
  EXPECT_EQ(pairs_of(both.graph(written)), (Pairs{{2, 0}, {0, 1}}));
  EXPECT_TRUE(holds(both.edge("share", written), {2}, {0.5, 1}));
  EXPECT_EQ(pairs_of(both.graph({"paper", "rev_cites", "paper"})), (Pairs{{2, 1}}));
  EXPECT_EQ(both.with_reverse_relations().edge_sets().size(), 4);
}

DEVICE_TEST(HeteroGraph, MovesEverything) {
  const HeteroGraph moved = library().to(Device::cpu());
  for (const GpuArray& part : {moved.node("x", {"paper"}), moved.edge("share", writes()), moved.graph_field("y"),
                               moved.graph(cites()).sources()}) {
    EXPECT_EQ(part.device(), Device::cpu());
  }
}

CPU_TEST(HeteroGraph, SharesAllButTheSetThatChanges) {
  const Graph loop(1, array({0}), array({0}));
  // Every version is kept, so that the memory shows all that was copied.
  const auto bytes_of_versions = [&](Index count) {
    const Index before = heap_bytes();
    std::vector<HeteroGraph> versions(1);
    for (Index i = 0; i < count; ++i) {
      const std::string name = std::to_string(count + (i % 2 == 0 ? i : -i));
      const HeteroGraph& last = versions.back();
      versions.push_back(last.with_node_set({name}, {1})
                             .with_edge_set({name, "to", name}, {loop})
                             .with_edge("w", {name, "to", name}, full({1}, i)));
    }
    const Index bytes = heap_bytes() - before;
    for (const Index size : {Index{0}, count / 2, count}) {
      EXPECT_EQ(std::ssize(versions[size].node_sets()), size);
      EXPECT_EQ(std::ssize(versions[size].edge_sets()), size);
      for (const auto& [type, edges] : versions[size].edge_sets())
        EXPECT_TRUE(same(versions.back().edge("w", type), edges.fields.at("w")));
    }
    return bytes;
  };
  const Index few = bytes_of_versions(100);
  EXPECT_LE(bytes_of_versions(800), 16 * few);
}

DEVICE_TEST(HeteroGraph, FreesAFieldThatIsReplaced) {
  HeteroGraph graph = random_library().with_node("big", {"paper"}, zeros({12, 1000}));
  const MemoryMeter meter;
  graph = graph.with_node("big", {"paper"}, ones({12, 1000}));
  EXPECT_EQ(meter.live_bytes(), 0);
  EXPECT_ERROR(ShapeError, graph.with_node_set({"author"}, {9}), "writes", "9 nodes");
}

}  // namespace
}  // namespace weft::test
