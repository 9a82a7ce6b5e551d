#include <cstdint>
#include <string>

#include "graph/io/read_graphs.hpp"

namespace weft::test::reading {
namespace {

EdgeList list_of(const std::string& text, const EdgeListOptions& options = {}) {
  return read_edge_list(written(text), options);
}

Pairs edges_of(const std::string& text, const EdgeListOptions& options = {}) {
  return pairs_of(list_of(text, options).graph);
}

const std::string weighted = "30 10 0.5\n10 20 -2\n20 20 1.25\n30 10 4\n";

DEVICE_TEST(EdgeList, NumbersTheIdsThatOccurInOrder) {
  const EdgeList list = list_of(weighted);
  EXPECT_EQ(pairs_of(list.graph), (Pairs{{2, 0}, {0, 1}, {1, 1}, {2, 0}}));
  EXPECT_TRUE(same(list.node_ids, array<Index>({10, 20, 30})));
  EXPECT_TRUE(same(list.weights.value(), array({0.5F, -2.F, 1.25F, 4.F})));
  for (const Device device : {list.graph.device(), list.node_ids.device(), list.weights.value().device()}) {
    EXPECT_EQ(device, default_device());
  }
  const auto [graph, node_ids] = list_of("9223372036854775807 -9223372036854775808\n0 9223372036854775807\n");
  EXPECT_EQ(pairs_of(graph), (Pairs{{2, 0}, {1, 2}}));
  EXPECT_EQ(node_ids.to_vector<Index>(), (std::vector<Index>{INT64_MIN, 0, INT64_MAX}));
  EXPECT_TRUE(holds(list_of("5 3\n3 2\n").node_ids, {3}, {2, 3, 5}));
  EXPECT_EQ(edges_of("5 3\n3 2\n"), (Pairs{{2, 1}, {1, 0}}));
}

CPU_TEST(EdgeList, ReadsAFileHoweverItWasSaved) {
  const std::string commas = replaced(weighted, " ", ","), semicolons = replaced(weighted, " ", ";");
  auto forms = saved_forms(weighted);
  forms.insert({{"SNAP", "# Nodes: 3 Edges: 4\n# FromNodeId\tToNodeId\tSign\n" + replaced(weighted, " ", "\t")},
                {"comments", "% asym\n" + replaced(weighted, "\n10", "\n# a b\n#1 2 3\n10")},
                {"a comment with a word for each column", "# my nice graph\n" + weighted},
                {"commas", commas},
                {"padding", replaced(weighted, " ", ", ")},
                {"tabs and spaces", "30\t10 0.5\n10\t20\t-2\n20  20\t\t1.25\n30\t10\t4\n"},
                {"header", "Source,Target,Weight\n" + commas},
                {"other names", "a,b,weight\n" + commas},
                {"a third name", "from_id,to_id,km\n" + commas},
                {"other order", ",weight,dst,src\n0,0.5,10,30\n1,-2,20,10\n2,1.25,20,20\n3,4,10,30\n"},
                {"decimal commas", replaced(semicolons, ".", ",")},
                {"decimal commas and spaces", replaced(weighted, ".", ",")},
                {"sep line", "sep=;\n" + semicolons},
                {"trailing separators", replaced(commas, "\n", ",\n")},
                {"blank rows", replaced(commas, "\n", "\n,,\n\n")},
                {"title", "Votes cast in 2008\n" + weighted},
                {"title and header", "Votes,,\n,,\nsource,target,weight\n" + commas},
                {"savetxt", "3.0e+01 1.0e+01 5e-01\n10.0 20.0 -2\n\"20\" 20 1.25\n30 10 4\n"}});
  for (const auto& [name, text] : forms) {
    TRACE(name);
    EdgeList list;
    EXPECT_NO_THROW(list = list_of(text));
    EXPECT_EQ(pairs_of(list.graph), (Pairs{{2, 0}, {0, 1}, {1, 1}, {2, 0}}));
    EXPECT_TRUE(holds(list.node_ids, {3}, {10, 20, 30}));
    EXPECT_TRUE(holds(list.weights.value_or(GpuArray()), {4}, {0.5, -2, 1.25, 4}));
  }
}

CPU_TEST(EdgeList, TakesAChoiceOfColumns) {
  const std::string text = "id,user,item,stars\n0,7,8,4.5\n1,8,9,3\n";
  EXPECT_ERROR(FormatError, list_of(text), "line 1", "'id', 'user', 'item', 'stars'", "set columns");
  const EdgeList named = list_of(text, {.columns = {"item", "user", "stars"}, .dtype = DType::float64});
  EXPECT_EQ(pairs_of(named.graph), (Pairs{{1, 0}, {2, 1}}));
  EXPECT_TRUE(same(named.weights.value(), array({4.5, 3.0})));
  const EdgeList placed = list_of(text, {.columns = {1, 2}});
  EXPECT_EQ(pairs_of(placed.graph), (Pairs{{0, 1}, {1, 2}}));
  EXPECT_FALSE(placed.weights);
  EXPECT_EQ(edges_of("1:2\n", {.columns = {1, 0}, .format = {.separator = ':'}}), (Pairs{{1, 0}}));
  EXPECT_EQ(edges_of("# ToNodeId FromNodeId\n1 2\n"), (Pairs{{1, 0}}));
  EXPECT_FALSE(list_of("1 2 {}\n2 3 {}\n").weights);

  EXPECT_ERROR(KeyError, list_of(text, {.columns = {"user", "film"}}), "'film'", "'id', 'user', 'item', 'stars'");
  EXPECT_ERROR(KeyError, list_of(text, {.columns = {1, 4}}), "no column 4");
  EXPECT_ERROR(KeyError, list_of(text, {.columns = {-1, 1}}), "no column -1");
  EXPECT_ERROR(ValueError, list_of(text, {.columns = {1}}), "columns");
  EXPECT_ERROR(FormatError, list_of("1:2\n"), "line 1", "two fields", "separator");
}

CPU_TEST(EdgeList, NeverGuessesBetweenSpacesAndCommas) {
  const std::string text = "a b 0,5\nb c 1,25\n";
  EXPECT_ERROR(FormatError, list_of(text), "line 2", "decimal marks", "set separator");
  EXPECT_EQ(list_of(text, {.format = {.separator = ','}}).node_names, (Strings{"25", "5", "a b 0", "b c 1"}));
  EXPECT_TRUE(holds(list_of(text, {.format = {.decimal = ','}}).weights.value(), {2}, {0.5, 1.25}));
  EXPECT_TRUE(holds(list_of("from to weight\n" + text).weights.value(), {2}, {0.5, 1.25}));
  EXPECT_EQ(list_of("ann, 2\nbob, 3\n").node_names, (Strings{"2", "3", "ann", "bob"}));
}

CPU_TEST(EdgeList, KeepsWeightsExact) {
  EXPECT_TRUE(same(list_of("1 2 1082040961\n").weights.value(), array({1082040961.0})));
  EXPECT_ERROR(FormatError, list_of("1 2 1082040961\n", {.dtype = DType::float32}), "line 1", "float32");
  EXPECT_ERROR(FormatError, list_of("1,2,\n2,3,4\n"), "line 1, column '2'", "missing");
  EXPECT_TRUE(
      holds(list_of("1,2,\n2,3,4\n", {.format = {.missing_as_nan = true}}).weights.value(), {2}, {not_a_number, 4}));
  // The decimal comma comes too late for the first look at the file.
  const std::string late = "1\t2\t1.250\n" + replaced(std::string(200, 'x'), "x", "1\t2\t3\n") + "1\t2\t0,5\n";
  EXPECT_ERROR(FormatError, list_of(late), "line 202", "line 1 may set thousands apart");
}

CPU_TEST(EdgeList, ReadsIdsThatAreText) {
  for (const char* text : {"source,target\nCy,Ann Lee\nAnn Lee,7\n", "# from\tto\nCy\tAnn Lee\nAnn Lee\t7\n",
                           "Cy;Ann Lee;1\nAnn Lee;7;2\n", "a|b|weight\nCy|Ann Lee|1\nAnn Lee|7|2\n"}) {
    TRACE(text);
    const EdgeList list = list_of(text);
    EXPECT_EQ(list.node_names, (Strings{"7", "Ann Lee", "Cy"}));
    EXPECT_EQ(pairs_of(list.graph), (Pairs{{2, 1}, {1, 0}}));
    EXPECT_TRUE(holds(list.node_ids, {3}, {0, 1, 2}));
  }
  const std::string mixed = "1 2\n2 3\n3 x\n";
  EXPECT_ERROR(FormatError, list_of(mixed), "line 3", "'x' is not an integer", "text_ids");
  EXPECT_EQ(list_of(mixed, {.text_ids = true}).node_names, (Strings{"1", "2", "3", "x"}));
  EXPECT_EQ(list_of("07 7\n10 7\n", {.text_ids = true}).node_names, (Strings{"07", "7", "10"}));
  EXPECT_ERROR(FormatError, list_of("1 2\n1 9223372036854775808\n"), "line 2", "does not fit int64", "text_ids");
  EXPECT_ERROR(FormatError, list_of("1 2\n1 2.5\n"), "line 2", "not an integer");
  EXPECT_ERROR(FormatError, list_of("source,target\na,b\n,c\n"), "line 3, column 'source'", "missing");
}

CPU_TEST(EdgeList, NeverMistakesAnEdgeForAHeaderOrATitle) {
  for (const char* text : {"ann bob\nbob cy\n", "ann,bob,heavy\nbob,cy,2\n"}) {
    TRACE(text);
    EXPECT_ERROR(FormatError, list_of(text), "line 1", "an edge or the names", "header = false or true");
    EXPECT_EQ(list_of(text, {.columns = {0, 1}, .format = {.header = false}}).graph.num_edges(), 2);
    EXPECT_EQ(list_of(text, {.columns = {0, 1}, .format = {.header = true}}).graph.num_edges(), 1);
  }
  EXPECT_EQ(edges_of("u v\n1 2\n"), (Pairs{{0, 1}}));
  EXPECT_ERROR(FormatError, list_of("u v\n1 2\n", {.text_ids = true}), "an edge or the names");
  EXPECT_EQ(edges_of("# From To\n1 2\n", {.format = {.header = true}}), (Pairs{{0, 1}}));
  EXPECT_ERROR(FormatError, list_of("1 x\n1 2\n2 3\n"), "line 1", "'x'");
  EXPECT_ERROR(FormatError, list_of("3\n1 2\n2 3\n"), "line 1", "skip_lines");
  EXPECT_ERROR(FormatError, list_of("3 3 2\n1 2\n2 3\n"), "line 2", "2 fields, but line 1 has 3");
  EXPECT_ERROR(FormatError, list_of("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 5\n"),
               "read_matrix_market");
  EXPECT_ERROR(FormatError, list_of("1 2\n2 3\n3"), "line 3", "1 field,");
  EXPECT_ERROR(FormatError, list_of("#a #b\n#b #c\n"), "line 1", "a comment or a row");
  EXPECT_EQ(list_of("#a #b\n#b #c\n", {.format = {.header = false, .comments = ""}}).node_names,
            (Strings{"#a", "#b", "#c"}));
}

CPU_TEST(EdgeList, DoubtsTheColumnNumbersThatPandasWrites) {
  for (const std::string& text :
       Strings{"0,1\n35,40\n", "0;1\nann;bob\nbob;cy\n", "0,1,2\n0.0,1.0,0.5\n", "0,1\n1,2\n"}) {
    TRACE(text);
    const Index rows = std::count(text.begin(), text.end(), '\n');
    EXPECT_ERROR(FormatError, list_of(text), "line 1", "an edge or the names", "header = false or true");
    EXPECT_EQ(list_of(text, {.format = {.header = false}}).graph.num_edges(), rows);
    EXPECT_EQ(list_of(text, {.columns = {0, 1}, .format = {.header = true}}).graph.num_edges(), rows - 1);
  }
  for (const char* text : {"0 1\n35 40\n", "0\t1\n35\t40\n", "# ours\n0,1\n35,40\n", "0,2\n0,1\n"})
    EXPECT_EQ(list_of(text).graph.num_edges(), 2) << text;
}

CPU_TEST(EdgeList, LetsNoRemarkMoveTheColumns) {
  const std::string rows = "1 2 7\n2 3 9\n";
  for (const std::string comment : {"# weight in km\n", "# source -> target\n", "# Format: source target\n"}) {
    TRACE(comment);
    EXPECT_ERROR(FormatError, list_of(comment + rows), "line 1", "may be a remark", "set columns");
    EXPECT_EQ(edges_of(comment + rows, {.columns = {0, 1}}), (Pairs{{0, 1}, {1, 2}}));
  }
  EXPECT_EQ(edges_of("# node node weight\n" + rows), (Pairs{{0, 1}, {1, 2}}));
  EXPECT_EQ(edges_of("# time src dst\n9 2 1\n", {.columns = {"src", "dst"}}), (Pairs{{1, 0}}));
  EXPECT_EQ(edges_of("# time,src,dst\n9,2,1\n"), (Pairs{{1, 0}}));
}

CPU_TEST(EdgeList, RefusesIdsThatWereRounded) {
  for (const std::string id : {"1.23457E+11", "1.23E+11", "1.23457e+06"}) {
    EXPECT_ERROR(FormatError, list_of("4,5\n" + id + ",6\n"), "line 2", id, "lost its last digits");
  }
  EXPECT_EQ(list_of("1e+07 1.234567e+06\n1.234570000000000000e+11 1e+07\n").node_ids.to_vector<Index>(),
            (std::vector<Index>{1'234'567, 10'000'000, 123'457'000'000}));
}

DEVICE_TEST(EdgeList, KeepsIdsOnRequest) {
  const EdgeList list = list_of("3 1\n", {.keep_ids = true});
  EXPECT_EQ(pairs_of(list.graph), (Pairs{{3, 1}}));
  EXPECT_TRUE(holds(list.node_ids, {4}, {0, 1, 2, 3}));
  EXPECT_EQ(list_of("3 1\n", {.keep_ids = true, .num_nodes = 6}).graph.num_nodes(), 6);
  EXPECT_ERROR(FormatError, list_of("0 1\n1 3\n", {.keep_ids = true, .num_nodes = 3}), "line 2", "id 3", "3 nodes");
  EXPECT_ERROR(FormatError, list_of("0 1\n1 -3\n", {.keep_ids = true}), "line 2", "negative");
  EXPECT_ERROR(FormatError, list_of("0 1\n1 9223372036854775807\n", {.keep_ids = true}), "line 2", "very large");
  EXPECT_ERROR(ValueError, list_of("3 1\n", {.num_nodes = 6}), "keep_ids");
  EXPECT_ERROR(ValueError, list_of("3 1\n", {.keep_ids = true, .num_nodes = -1}), "at least 0");
  EXPECT_ERROR(ValueError, list_of("3 1\n", {.keep_ids = true, .num_targets = 6}), "bipartite");
  EXPECT_ERROR(ValueError, list_of("3 1\n", {.keep_ids = true, .text_ids = true}), "text_ids");
}

DEVICE_TEST(EdgeList, NumbersTheSidesOfABipartiteListApart) {
  const EdgeList list = list_of("bob,9\nann,5\nbob,7\n", {.bipartite = true});
  EXPECT_EQ(pairs_of(list.graph), (Pairs{{1, 2}, {0, 0}, {1, 1}}));
  EXPECT_EQ(list.node_names, (Strings{"ann", "bob"}));
  EXPECT_TRUE(holds(list.target_ids, {3}, {5, 7, 9}));
  EXPECT_EQ(list_of("1,b\n2,a\n", {.bipartite = true}).target_names, (Strings{"a", "b"}));
  const Graph kept = list_of("1 4\n", {.keep_ids = true, .bipartite = true, .num_targets = 9}).graph;
  EXPECT_EQ(kept.num_sources(), 2);
  EXPECT_EQ(kept.num_targets(), 9);
}

CPU_TEST(EdgeList, TellsNoEdgesFromLostEdges) {
  for (const char* text : {"source,target\n", "# no edges\n"}) EXPECT_EQ(counts_of(list_of(text).graph), Counts(4, 0));
  EXPECT_ERROR(FormatError, list_of(""), "read_edge_list", "empty");
  const std::string cut = "# Graph\n# Nodes: 3 Edges: 3\n1 2\n2 3\n";
  EXPECT_ERROR(FormatError, list_of(cut), "line 2", "counts 3 edges", "after 2", "skip_lines");
  EXPECT_ERROR(FormatError, list_of("# Nodes: 3 Edges: 2\n1 2\n3 4\n"), "line 1", "3 nodes", "has 4", "skip_lines");
  EXPECT_EQ(list_of("# Nodes: 9 Edges: 2\n1 2\n3 4\n").graph.num_nodes(), 4);
  EXPECT_EQ(list_of("# Nodes: 2 Edges: 1\n1 7\n", {.keep_ids = true}).graph.num_nodes(), 8);
  EXPECT_EQ(list_of(cut, {.format = {.skip_lines = {2}}}).graph.num_edges(), 2);
}

CPU_TEST(EdgeList, SurvivesDamage) {
  EXPECT_TRUE(survives_damage("# Nodes: 3 Edges: 4\n" + weighted, [](const auto& path) { read_edge_list(path); }));
  EXPECT_TRUE(survives_damage("source,target\na,\"b\"\nb,c\n", [](const auto& path) { read_edge_list(path); }));
  EXPECT_TRUE(survives_damage("0 1\n1 2\n2 0\n",
                              [](const auto& path) { read_edge_list(path, {.keep_ids = true, .bipartite = true}); }));
}

CPU_TEST(EdgeList, ReadsRealData) {
  SKIP_WITHOUT_DATA();
  const EdgeList votes = read_edge_list(data_path("snap/Wiki-Vote.txt"));
  EXPECT_EQ(counts_of(votes.graph), (Counts{7115, 103689, 0, 2927}));
  const auto ids = votes.node_ids.to_vector<Index>();
  EXPECT_EQ(ids.front(), 3);
  EXPECT_EQ(ids.back(), 8297);
  const auto [voter, candidate] = pairs_of(votes.graph).front();
  EXPECT_EQ(ids[voter], 30);
  EXPECT_EQ(ids[candidate], 1412);

  Counts mail = counts_of(read_edge_list(data_path("snap/email-Eu-core.txt"), {.keep_ids = true}).graph);
  mail.pop_back();
  EXPECT_EQ(mail, (Counts{1005, 25571, 642}));
  EXPECT_EQ(counts_of(read_edge_list(data_path("karate/edges.csv")).graph), (Counts{34, 78, 0, 0}));

  const auto sizes_of = [](const std::string& file) {
    const Graph graph = read_edge_list(data_path(file), {.keep_ids = true, .bipartite = true}).graph;
    return Counts{graph.num_sources(), graph.num_targets(), graph.num_edges()};
  };
  EXPECT_EQ(sizes_of("acm-hetero/pa.txt"), (Counts{4019, 7167, 13407}));
  EXPECT_EQ(sizes_of("acm-hetero/ps.txt"), (Counts{4019, 60, 4019}));
}

}  // namespace
}  // namespace weft::test::reading
