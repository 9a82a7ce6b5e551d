// The readers of Matrix Market, METIS, TU and LINQS files.
#include <filesystem>
#include <map>
#include <string>

#include "graph/io/read_graphs.hpp"

namespace weft::test::reading {
namespace {

std::string matrix_file(const std::string& rest) { return written("%%MatrixMarket matrix " + rest); }
FeaturedGraph matrix_of(const std::string& rest) { return read_matrix_market(matrix_file(rest)); }
GpuArray dense_of(const std::string& rest) { return read_matrix_market_array(matrix_file(rest)); }

const std::string general =
    "%%MatrixMarket MATRIX Coordinate Real General\n% a comment\n\n2 3 3\n1 3 -.5\n\n2 1 1e2\n1 3 0\n";

DEVICE_TEST(MatrixMarket, GivesAnEdgeFromRowToColumn) {
  for (const auto& [name, text] : saved_forms(general)) {
    TRACE(name);
    const FeaturedGraph matrix = read_matrix_market(written(text));
    EXPECT_EQ(matrix.graph().num_sources(), 2);
    EXPECT_EQ(matrix.graph().num_targets(), 3);
    EXPECT_EQ(matrix.graph().device(), default_device());
    EXPECT_EQ(pairs_of(matrix.graph()), (Pairs{{0, 2}, {1, 0}, {0, 2}}));
    EXPECT_TRUE(same(matrix.edge("weight"), array({-0.5F, 100.F, 0.F})));
  }
}

CPU_TEST(MatrixMarket, AddsWhatSymmetryImplies) {
  const FeaturedGraph pattern = matrix_of("coordinate pattern symmetric\n% José\n3 3 2\n2 1\n3 3\n");
  EXPECT_EQ(pairs_of(pattern.graph()), (Pairs{{1, 0}, {0, 1}, {2, 2}}));
  EXPECT_TRUE(pattern.edge_fields().empty());
  const FeaturedGraph skew =
      read_matrix_market(matrix_file("coordinate integer skew-symmetric\n2 2 1\n1 2 16777217\n"), DType::int64);
  EXPECT_EQ(pairs_of(skew.graph()), (Pairs{{0, 1}, {1, 0}}));
  EXPECT_TRUE(same(skew.edge("weight"), array<Index>({16777217, -16777217})));
  EXPECT_TRUE(
      holds(matrix_of("coordinate real symmetric\n2 2 1\n2 1 16777217\n").edge("weight"), {2}, {0x1p24, 0x1p24}));
}

DEVICE_TEST(MatrixMarket, ReadsArraysColumnByColumn) {
  EXPECT_TRUE(holds(dense_of("array real general\n2 3\n1\n2\n0\n4\n5\n6.5\n"), {2, 3}, {1, 0, 5, 2, 4, 6.5}));
  EXPECT_TRUE(holds(dense_of("array integer symmetric\n3 3\n1\n2\n3\n4\n5\n6\n"), {3, 3}, {1, 2, 3, 2, 4, 5, 3, 5, 6}));
  EXPECT_TRUE(holds(dense_of("array real skew-symmetric\n3 3\n1\n2\n3\n"), {3, 3}, {0, -1, -2, 1, 0, -3, 2, 3, 0}));
  EXPECT_TRUE(holds(dense_of("array unsigned-integer general\n2 1\n3\n4\n"), {2, 1}, {3, 4}));
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64, DType::float64}) {
    EXPECT_TRUE(same(read_matrix_market_array(matrix_file("array integer general\n1 2\n0\n1\n"), dtype),
                     make({0, 1}, {1, 2}, dtype)));
  }
  EXPECT_TRUE(holds(dense_of("array real general\n0 4\n"), {0, 4}, {}));
  EXPECT_EQ(pairs_of(matrix_of("array real general\n2 2\n0\n2\n3\n0\n").graph()), (Pairs{{1, 0}, {0, 1}}));
}

CPU_TEST(MatrixMarket, RefusesBrokenFiles) {
  const std::map<std::string, std::pair<std::string, std::string>> broken = {
      {"coordinate complex general\n1 1 1\n1 1 2 3\n", {"line 1", "'complex' is not supported"}},
      {"array pattern general\n1 1\n", {"line 1", "pattern"}},
      {"coordinate real\n1 1 0\n", {"line 1", "must start with"}},
      {"coordinate real general\n2 2\n", {"line 2", "rows, columns and entries"}},
      {"coordinate real general\n2 -2 0\n", {"line 2", "columns must be at least 0"}},
      {"array real symmetric\n3 2\n1\n2\n3\n4\n5\n", {"line 2", "square"}},
      {"coordinate real symmetric\n3 2 1\n3 1 5\n", {"line 3", "row must be at most 2"}},
      {"array real general\n2 2\n1 9\n2 8\n", {"line 4", "after 2 of the 4"}},
      {"coordinate real general\n2 2 1\n0 1 5\n", {"line 3", "row must be at least 1"}},
      {"coordinate real general\n2 2 1\n1 3 5\n", {"line 3", "column must be at most 2"}},
      {"coordinate real general\n2 2 1\n1 1\n", {"line 3", "2 fields, but the banner calls for 3"}},
      {"coordinate pattern general\n2 2 1\n1 1 5\n", {"line 3", "calls for 2; to keep the values"}},
      {"coordinate real general\n2 2 1\n1 1 0,5\n", {"line 3", "decimal mark"}},
      {"coordinate integer general\n2 2 1\n1 1 0.5\n", {"line 3", "not an integer"}},
      {"coordinate integer general\n2 2 1\n1 1 16777217\n", {"line 3", "needs the dtype int64"}},
      {"coordinate real general\n2 2 1\n1 1 1e60\n", {"line 3", "needs the dtype float64"}},
      {"coordinate pattern general\n2 2 1\n1 1\n2 2\n", {"line 4", "more than the 1 entries"}},
      {"coordinate pattern general\n2 2 1000000000000000\n1 1\n", {"line 3", "after 1 of the 1000000000000000"}}};
  for (const auto& entry : broken) {
    EXPECT_ERROR(FormatError, matrix_of(entry.first), "read_matrix_market", "given.txt", entry.second.first,
                 entry.second.second);
  }
  EXPECT_ERROR(FormatError, dense_of("array real general\n2000000000 2000000000\n1\n"), "line 3", "ends after 1 of");
  EXPECT_ERROR(FormatError, dense_of("coordinate real general\n1 1 0\n"), "line 1", "coordinate");
  EXPECT_EQ(matrix_of("coordinate pattern general\n1000000000000 2 1\n7 1\n").graph().num_sources(), 1'000'000'000'000);
}

FeaturedGraph metis_of(const std::string& text) { return read_metis(written(text)); }

CPU_TEST(MetisFile, TakesBlankLinesForIsolatedVertices) {
  for (const auto& [name, text] : saved_forms("% a path\n5 2\n2\n1 4\n\n% the fourth\n2\n\n")) {
    TRACE(name);
    const FeaturedGraph path = metis_of(text);
    EXPECT_EQ(path.graph().num_nodes(), 5);
    EXPECT_EQ(pairs_of(path.graph()), (Pairs{{0, 1}, {1, 0}, {1, 3}, {3, 1}}));
  }
}

DEVICE_TEST(MetisFile, ReadsEveryFormat) {
  for (int format = 0; format < 8; ++format) {
    const bool sizes = (format & 4) != 0, weights = (format & 2) != 0, edge_weights = (format & 1) != 0;
    std::string text = "2 1 " + std::to_string(100 * int{sizes} + 10 * int{weights} + int{edge_weights});
    text += weights ? " 2\nS1 W3 W4 2 E9\nS2 W5 W6 1 E9\n" : "\nS1 2 E9\nS2 1 E9\n";
    for (const auto& [mark, is_present] : {std::pair('S', sizes), {'W', weights}, {'E', edge_weights}}) {
      for (auto at = text.find(mark); at != std::string::npos; at = text.find(mark)) text.erase(at, is_present ? 1 : 2);
    }
    TRACE(text);
    const FeaturedGraph read = metis_of(text);
    EXPECT_EQ(pairs_of(read.graph()), (Pairs{{0, 1}, {1, 0}}));
    EXPECT_EQ(std::ssize(read.node_fields()), int{sizes} + int{weights});
    EXPECT_EQ(std::ssize(read.edge_fields()), int{edge_weights});
    EXPECT_TRUE(!sizes || same(read.node("size"), array<Index>({1, 2})));
    EXPECT_TRUE(!weights || same(read.node("weight"), array<Index>({3, 4, 5, 6}, {2, 2})));
    EXPECT_TRUE(!edge_weights || same(read.edge("weight"), array<Index>({9, 9})));
  }
  EXPECT_TRUE(holds(metis_of("2 0 010\n7\n\n8\n").node("weight"), {2, 1}, {7, 8}));
}

CPU_TEST(MetisFile, RefusesBrokenFiles) {
  const std::map<std::string, std::pair<std::string, std::string>> broken = {
      {"", {"line 1", "header"}},
      {"2 1 2\n2\n1\n", {"line 1", "digit of fmt"}},
      {"2 1 1 2\n2 1\n1 1\n", {"line 1", "ncon"}},
      {"%\n2 2\n2\n1\n", {"line 2", "counts 2 edges, but there are 1"}},
      {"2 1\n2\n\n1\n", {"line 4", "a blank line is a vertex"}},
      {"3 1\n2\n\n1\n", {"line 2", "vertex 1 lists 2, but line 3 does not"}},
      {"3 1\n\n\n1 2\n", {"line 4", "vertex 3 lists 1, but line 2 does not"}},
      {"2 1 1\n2 5\n1 6\n", {"line 2", "same weight"}},
      {"2 1 1\n2 5\n1\n", {"line 3", "last neighbour has none"}},
      {"2 1 10 3\n1 1\n", {"line 2", "3 numbers"}},
      {"2 1\n1\n2\n", {"line 2", "itself"}},
      {"2 1\n0\n1\n", {"line 2", "at least 1"}},
      {"2 1\n2\n3\n", {"line 3", "at most 2"}},
      {"2 1\n2 x\n1\n", {"line 2", "'x' is not an integer"}},
      {"1000000000000 1000000000000\n2\n1\n", {"line 3", "ends after 2 of"}}};
  for (const auto& entry : broken) {
    EXPECT_ERROR(FormatError, metis_of(entry.first), "read_metis", entry.second.first, entry.second.second);
  }
}

using Parts = std::map<std::string, std::string>;

// Three graphs, of which the second is one node, and whose edges are not in the graphs' order.
const Parts collection = {
    {"graph_indicator", "1\n1\n2\n3\n3\n"}, {"A", "4, 5\n1, 2\n5, 5\n2, 1\n"},
    {"node_labels", "1\n3\n1\n2\n1\n"},     {"node_attributes", "0.5, 1\n2, 3\n4, 5\n6, 7\n8, 9\n"},
    {"edge_labels", "0\n1\n1\n0\n"},        {"edge_attributes", "10\n20\n30\n40\n"},
    {"graph_labels", "1\n-1\n1\n"}};

// The folder of that collection, with some files changed, and those left out whose text is "-".
std::string folder_with(Parts parts) {
  parts.insert(collection.begin(), collection.end());
  const std::filesystem::path folder = std::filesystem::path(written("", "toy/README.txt")).parent_path();
  std::filesystem::remove_all(folder);
  for (const auto& [part, text] : parts) {
    if (text != "-") written(text, "toy/TOY_" + part + ".txt");
  }
  return folder;
}

DEVICE_TEST(TuCollection, GivesEachGraphItsOwnRows) {
  const auto graphs = read_tu_collection(folder_with({}));
  ASSERT_EQ(graphs.size(), 3U);
  EXPECT_EQ(pairs_of(graphs[0].graph()), (Pairs{{0, 1}, {1, 0}}));
  EXPECT_EQ(counts_of(graphs[1].graph()), (Counts{1, 0, 0, 0}));
  EXPECT_EQ(pairs_of(graphs[2].graph()), (Pairs{{0, 1}, {1, 1}}));
  EXPECT_TRUE(same(graphs[0].node("x"), make({0.5, 1, 1, 0, 0, 2, 3, 0, 0, 1}, {2, 5}, DType::float32)));
  EXPECT_TRUE(same(graphs[2].node("label"), array<Index>({2, 1})));
  EXPECT_TRUE(holds(graphs[1].node("attributes"), {1, 2}, {4, 5}));
  EXPECT_TRUE(holds(graphs[0].edge("edge_attr"), {2, 3}, {20, 0, 1, 40, 1, 0}));
  EXPECT_TRUE(holds(graphs[1].edge("edge_attr"), {0, 3}, {}));
  EXPECT_TRUE(holds(graphs[2].edge("attributes"), {2, 1}, {10, 30}));
  EXPECT_TRUE(holds(graphs[1].graph_fields().at("label"), {}, {-1}));
  EXPECT_TRUE(same(graphs[1].graph_fields().at("y"), zeros({}, DType::int64)));
  EXPECT_TRUE(holds(graphs[2].graph_fields().at("y"), {}, {1}));
  EXPECT_EQ(graphs[2].node("x").device(), default_device());
  EXPECT_EQ(graphs[2].graph().device(), default_device());
}

CPU_TEST(TuCollection, TakesWhicheverFilesThereAre) {
  const auto graphs = read_tu_collection(folder_with({{"node_attributes", "-"},
                                                      {"node_labels", "0, 5\n1, 5\n0, 6\n0, 5\n0, 5\n"},
                                                      {"edge_attributes", "-"},
                                                      {"edge_labels", "0\n0\n0\n4000000000\n"},
                                                      {"graph_attributes", "0.5\n1.5\n2.5\n"}}));
  EXPECT_TRUE(holds(graphs[0].node("x"), {2, 4}, {1, 0, 1, 0, 0, 1, 1, 0}));
  EXPECT_TRUE(holds(graphs[0].edge("label"), {2}, {0, 4e9}));
  EXPECT_FALSE(graphs[0].edge_fields().contains("edge_attr"));
  EXPECT_TRUE(holds(graphs[1].graph_fields().at("y"), {}, {1.5}));

  for (const auto& [name, text] : saved_forms(collection.at("A"))) {
    EXPECT_EQ(pairs_of(read_tu_collection(folder_with({{"A", text}}))[2].graph()), (Pairs{{0, 1}, {1, 1}})) << name;
  }
  const std::string folder = folder_with({{"node_labels", "-"}});
  written(gzipped(collection.at("node_labels")), "toy/TOY_node_labels.txt.gz");
  written("", "toy/._TOY_graph_indicator.txt");
  EXPECT_TRUE(holds(read_tu_collection(folder + "/")[0].node("label"), {2}, {1, 3}));
}

CPU_TEST(TuCollection, RefusesFilesThatDisagree) {
  const auto read = [](const std::string& part, const std::string& text) {
    return read_tu_collection(folder_with({{part, text}}));
  };
  EXPECT_ERROR(FormatError, read("A", "1, 2\n2, 3\n"), "TOY_A.txt', line 2", "from graph 1 to graph 2");
  EXPECT_ERROR(FormatError, read("A", "0, 1\n"), "TOY_A.txt', line 1", "at least 1");
  EXPECT_ERROR(FormatError, read("A", "5, 6\n"), "TOY_A.txt', line 1", "at most 5");
  EXPECT_ERROR(FormatError, read("A", "1, 2, 3\n"), "TOY_A.txt', line 1", "3 fields");
  EXPECT_ERROR(FormatError, read("graph_indicator", "1\n2\n1\n"), "indicator.txt', line 3", "in order");
  EXPECT_ERROR(FormatError, read("graph_indicator", "0\n"), "indicator.txt', line 1", "from 1");
  EXPECT_ERROR(FormatError, read("node_labels", "1\n2\n"), "node_labels.txt', line 2", "2 rows", "5 nodes");
  EXPECT_ERROR(FormatError, read("graph_labels", "1\n2\n3\n4\n"), "graph_labels.txt', line 4", "3 graphs");
  EXPECT_ERROR(FormatError, read("edge_labels", "1\n0.5\n1\n1\n"), "edge_labels.txt', line 2", "'0.5'");
  EXPECT_ERROR(IoError, read("A", "-"), "read_tu_collection", "TOY_A.txt");
  EXPECT_ERROR(IoError, read("graph_indicator", "-"), "NAME_graph_indicator.txt");
  EXPECT_ERROR(IoError, read_tu_collection(folder_with({}) + "/absent"), "absent");
}

const std::string papers = "35\t0\t1\tTheory\nlee97\t1\t0.5\tCase Based\n7\t1\t1\tTheory\n";
const std::string citations = "35\tlee97\n7\t35\n";

Citations linqs_of(const std::string& content, const std::string& cites, const LinqsOptions& options = {}) {
  return read_linqs(written(content, "a.content"), written(cites, "a.cites"), options);
}

DEVICE_TEST(Linqs, PointsFromTheCitingPaperToTheCitedOne) {
  auto cites = saved_forms(citations);
  for (const auto& [name, content] : saved_forms(papers)) {
    TRACE(name);
    const Citations read = linqs_of(content, cites[name]);
    EXPECT_EQ(pairs_of(read.data.graph()), (Pairs{{1, 0}, {0, 2}}));
    EXPECT_TRUE(same(read.data.node("x"), make({0, 1, 1, 0.5, 1, 1}, {3, 2}, DType::float32)));
    EXPECT_TRUE(same(read.data.node("y"), array<Index>({1, 0, 1})));
    EXPECT_EQ(read.paper_ids, (Strings{"35", "lee97", "7"}));
    EXPECT_EQ(read.class_names, (Strings{"Case Based", "Theory"}));
  }
  EXPECT_EQ(pairs_of(linqs_of(papers, "3.5E+01 7.0\n7E+00 35\n").data.graph()), (Pairs{{2, 0}, {0, 2}}));
}

CPU_TEST(Linqs, ReportsPapersThatAreNotListed) {
  const std::string cites = citations + "35\tghost\n99\t7\n";
  EXPECT_ERROR(FormatError, linqs_of(papers, cites), "a.cites', line 3", "'ghost'", "a.content", "skip_unlisted");
  const Citations read = linqs_of(papers, cites, {.skip_unlisted = true});
  EXPECT_EQ(read.num_skipped, 2);
  EXPECT_EQ(read.data.graph().num_edges(), 2);

  EXPECT_ERROR(FormatError, linqs_of(papers + "7\t0\t0\tTheory\n", citations), "a.content', line 4",
               "'7' is listed twice");
  EXPECT_ERROR(FormatError, linqs_of(papers + "8\t0\tTheory\n", citations), "a.content', line 4", "3 fields");
  EXPECT_ERROR(FormatError, linqs_of(citations, papers), "a.content', line 1", "id, features and a class");
  EXPECT_ERROR(FormatError, linqs_of(papers, papers), "a.cites', line 1", "4 fields");
}

CPU_TEST(Readers, SurviveDamage) {
  EXPECT_TRUE(survives_damage(general, [](const auto& path) { read_matrix_market(path); }));
  EXPECT_TRUE(survives_damage("%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n20\n300\n",
                              [](const auto& path) { read_matrix_market_array(path, DType::int64); }));
  EXPECT_TRUE(survives_damage("3 1 111 2\n1 2 3 2 4\n1 2 3 1 4\n5 6 7\n", [](const auto& path) { read_metis(path); }));
  const std::string content = written(papers, "a.content"), cites = written(citations, "a.cites");
  EXPECT_TRUE(survives_damage(papers, [&](const auto& path) { read_linqs(path, cites); }));
  EXPECT_TRUE(survives_damage(citations, [&](const auto& path) { read_linqs(content, path); }));
  for (const std::string part : {"A", "graph_indicator", "node_labels"}) {
    const std::string folder = folder_with({});
    const auto read = [&](const auto&) { read_tu_collection(folder); };
    EXPECT_TRUE(survives_damage(collection.at(part), read, "toy/TOY_" + part + ".txt"));
  }
}

CPU_TEST(Readers, ReadRealMatricesAndMeshes) {
  SKIP_WITHOUT_DATA();
  EXPECT_EQ(counts_of(read_matrix_market(data_path("matrix-market/karate.mtx")).graph()), (Counts{34, 156, 0, 78}));
  EXPECT_EQ(counts_of(read_matrix_market(data_path("matrix-market/jagmesh7.mtx")).graph()),
            (Counts{1138, 7450, 1138, 4294 - 1138}));
  const FeaturedGraph plant = read_matrix_market(data_path("matrix-market/west0067.mtx"), DType::float64);
  Counts counts = counts_of(plant.graph());
  counts.back() = sum(plant.edge("weight") < 0).item<Index>();
  EXPECT_EQ(counts, (Counts{67, 294, 2, 122}));
  EXPECT_NEAR(sum(plant.edge("weight")).item<double>(), 34.3087486000, 1e-9);  // SciPy's

  EXPECT_EQ(counts_of(read_metis(data_path("metis/4elt.graph")).graph()), (Counts{15606, 91756, 0, 45878}));
  const FeaturedGraph mesh = read_metis(data_path("metis/test.mgraph"));
  EXPECT_EQ(counts_of(mesh.graph()), (Counts{766, 2628, 0, 1314}));
  EXPECT_TRUE(holds(select(mesh.node("weight"), 0, 765), {2}, {24, 8}));
}

CPU_TEST(Readers, ReadRealMoleculesAndCitations) {
  SKIP_WITHOUT_DATA();
  Counts totals(4);
  for (const FeaturedGraph& molecule : read_tu_collection(data_path("tu/MUTAG"))) {
    totals[0] += 1;
    totals[1] += molecule.graph_fields().at("y").item<Index>();
    totals[2] += molecule.graph().num_nodes();
    totals[3] += molecule.graph().num_edges();
    ASSERT_EQ(molecule.node("x").size(1), 7);
    ASSERT_EQ(molecule.edge("edge_attr").size(1), 4);
  }
  EXPECT_EQ(totals, (Counts{188, 125, 3371, 7442}));

  const Citations cora = read_linqs(data_path("cora-linqs/cora.content"), data_path("cora-linqs/cora.cites"));
  EXPECT_EQ(counts_of(cora.data.graph()), (Counts{2708, 5429, 0, 151}));
  EXPECT_EQ(cora.data.node("x").shape(), (Shape{2708, 1433}));
  EXPECT_EQ(sum(cora.data.node("x")).item<Index>(), 49216);  // NumPy's
  EXPECT_EQ(cora.class_names.size(), 7U);
  const auto [citing, cited] = pairs_of(cora.data.graph()).front();
  EXPECT_EQ(cora.paper_ids[citing], "1033");
  EXPECT_EQ(cora.paper_ids[cited], "35");
}

}  // namespace
}  // namespace weft::test::reading
