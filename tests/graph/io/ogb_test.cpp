#include "graph/io/read_graphs.hpp"

namespace weft::test::reading {
namespace {

using OgbFiles = std::map<std::string, std::string>;

// Each call has a folder of its own.
OgbDataset ogb_of(OgbFiles files, const OgbFiles& changes = {}, const OgbOptions& options = {}) {
  static int count = 0;
  const std::string folder = "ogb" + std::to_string(count++) + '/';
  for (const auto& [name, text] : changes) files[name] = text;
  for (const auto& [name, text] : files)
    written(text.starts_with("\x1f") ? text : gzipped(text), folder + name + ".csv.gz");
  return read_ogb(std::filesystem::path(written("", folder + "RELEASE_v1.txt")).parent_path(), options);
}

const OgbFiles ogb_papers{{"raw/edge", "0,1\n2,1\n"},         {"raw/num-node-list", "4\n"},
                          {"raw/num-edge-list", "2\n"},       {"raw/node-feat", "1,2\n3,4\n5,6\n7,8.5\n"},
                          {"raw/node-label", "0\n1\n1\n0\n"}, {"raw/node_year", "2017\n2018\n2019\n2020\n"},
                          {"split/time/train", "0\n3\n"},     {"split/time/valid", "1\n"},
                          {"split/time/test", "2\n"}};

const OgbFiles ogb_molecules{
    {"raw/edge", "0,1\n1,2\n1,0\n"},         {"raw/num-node-list", "3\n1\n2\n"}, {"raw/num-edge-list", "2\n0\n1\n"},
    {"raw/node-feat", "0\n1\n2\n3\n4\n5\n"}, {"raw/edge-feat", "7\n8\n9\n"},     {"raw/graph-label", ",\n1,\n0,1\n"},
    {"split/scaffold/train", "2\n0\n"},      {"split/scaffold/valid", ""},       {"split/scaffold/test", "1\n"}};

DEVICE_TEST(Ogb, ReadsANodePropertySet) {
  for (const auto& [form, text] : saved_forms(ogb_papers.at("raw/edge"))) {
    const OgbDataset set = ogb_of(ogb_papers, {{"raw/edge", text}});
    const FeaturedGraph& data = set.graphs.at(0);
    EXPECT_EQ(pairs_of(data.graph()), (Pairs{{0, 1}, {2, 1}})) << form;
    EXPECT_TRUE(same(data.node("x"), make({1, 2, 3, 4, 5, 6, 7, 8.5}, {4, 2}, DType::float32)));
    EXPECT_TRUE(same(data.node("y"), array<Index>({0, 1, 1, 0}, {4, 1})));
    EXPECT_TRUE(holds(data.node("node_year"), {4, 1}, {2017, 2018, 2019, 2020}));
    EXPECT_TRUE(same(set.train, array<Index>({0, 3})) && holds(set.validation, {1}, {1}) && holds(set.test, {1}, {2}));
    EXPECT_EQ(data.node("x").device(), default_device());
  }
}

DEVICE_TEST(Ogb, ReadsAGraphPropertySetWithTheReversesOfItsEdges) {
  const OgbDataset set = ogb_of(ogb_molecules);
  ASSERT_EQ(set.graphs.size(), 3);
  EXPECT_EQ(pairs_of(set.graphs[0].graph()), (Pairs{{0, 1}, {1, 0}, {1, 2}, {2, 1}}));
  EXPECT_TRUE(same(set.graphs[0].edge("edge_attr"), array<Index>({7, 7, 8, 8}, {4, 1})));
  EXPECT_TRUE(holds(set.graphs[0].graph_field("y"), {2}, {not_a_number, not_a_number}));
  EXPECT_EQ(counts_of(set.graphs[1].graph()), (Counts{1, 0, 0, 0}));
  EXPECT_EQ(pairs_of(set.graphs[2].graph()), (Pairs{{1, 0}, {0, 1}}));
  EXPECT_TRUE(holds(set.graphs[2].node("x"), {2, 1}, {4, 5}) && holds(set.graphs[2].graph_field("y"), {2}, {0, 1}));
  EXPECT_TRUE(same(set.validation, arange(0)));
  EXPECT_EQ(ogb_of(ogb_molecules, {}, {.undirected = false}).graphs[0].graph().num_edges(), 2);
  for (const char* words : {"get name\nrun\nsave\n", "nan\nrun\nnull\n", "null\n\"\"\nnan to num\n"})
    EXPECT_TRUE(ogb_of(ogb_molecules, {{"raw/graph-label", words}}).graphs[0].graph_fields().empty()) << words;
  EXPECT_TRUE(
      holds(ogb_of(ogb_molecules, {{"raw/graph-label", "nan\n\"\"\n\"1\"\n"}}).graphs[2].graph_field("y"), {1}, {1}));
  EXPECT_ERROR(FormatError, ogb_of(ogb_molecules, {{"raw/graph-label", "label\n0\n1\n1\n"}}), "line 1", "'label'");
}

CPU_TEST(Ogb, TakesIdsAndGapsInOtherSpellings) {
  for (const char* edges : {"0.0e+00,1.0e+00\n2.0e+00,1.0e+00\n", "0\t1\n2\t1\n", "0,1,\n2,1,\n,,\n"})
    EXPECT_EQ(pairs_of(ogb_of(ogb_papers, {{"raw/edge", edges}}).graphs[0].graph()), (Pairs{{0, 1}, {2, 1}})) << edges;
  const GpuArray y = ogb_of(ogb_papers, {{"raw/node-label", "0\nNaN\nNA\n1\n"}}).graphs[0].node("y");
  EXPECT_TRUE(holds(y, {4, 1}, {0, not_a_number, not_a_number, 1}));
}

CPU_TEST(Ogb, TakesFeaturesWithOtherSeparators) {
  const std::string clean = "1,2\n3,4\n5,6\n7,8\n";
  for (const std::string& text : {replaced(clean, ",", "\t"), replaced(clean, ",", ";"), replaced(clean, ",", " "),
                                  replaced(clean, ",", ",\t"), replaced(clean, "\n", ",\n")}) {
    const GpuArray x = ogb_of(ogb_papers, {{"raw/node-feat", text}}).graphs[0].node("x");
    EXPECT_TRUE(same(x, array<Index>({1, 2, 3, 4, 5, 6, 7, 8}, {4, 2}))) << text;
  }
  EXPECT_TRUE(holds(ogb_of(ogb_molecules, {{"raw/graph-label", "1,\n0,\n0,1\n"}}).graphs[0].graph_field("y"), {2},
                    {1, not_a_number}));
}

CPU_TEST(Ogb, RefusesFilesThatDisagree) {
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, {{"raw/edge", "0,1\n2,1.5\n"}}), "line 2", "'1.5' is not an integer");
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, {{"raw/edge", "0,1,1\n2,1,1\n"}}), "line 1", "3 fields, not 2");
  EXPECT_ERROR(FormatError, ogb_of(ogb_molecules, {{"raw/edge", "0,1\n1,2\n"}}), "edge.csv.gz", "2 rows", "3 edges");
  EXPECT_ERROR(FormatError, ogb_of(ogb_molecules, {{"raw/edge", "0,1\n1,2\n2,0\n"}}), "graph 2 has 2 nodes");
  EXPECT_ERROR(FormatError, ogb_of(ogb_molecules, {{"raw/num-edge-list", "3\n"}}), "3 graphs");
  EXPECT_ERROR(FormatError, ogb_of(ogb_molecules, {{"split/scaffold/test", "3\n"}}), "test.csv.gz', line 1",
               "at most 2, not 3");
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, {{"raw/node-feat", "a,b\n1,2\n3,4\n5,6\n"}}), "line 1", "'a'");
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, {{"raw/node-feat", "1,2\n3\n"}}), "line 2", "1 field");
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, {{"raw/relations/edge", ""}}), "typed relations");
  const OgbFiles own_split{{"split/own/train", "1\n"}, {"split/own/valid", ""}, {"split/own/test", ""}};
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, own_split), "set split");
  EXPECT_ERROR(FormatError, ogb_of(ogb_papers, own_split, {.split = "own"}), "set undirected");
  EXPECT_TRUE(holds(ogb_of(ogb_papers, own_split, {.undirected = true, .split = "own"}).train, {1}, {1}));
  EXPECT_ERROR(IoError, read_ogb(written("")), "read_ogb", "raw");
}

}  // namespace
}  // namespace weft::test::reading
