// Files as R, pandas, NetworkX, KONECT, NumPy, SciPy and safetensors write them. Each stands for its kind.
#include <cmath>

#include "graph/io/read_graphs.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/layers/embedding.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test::reading {
namespace {

std::string tool_file(const std::string& name) { return source_path("tests/io/fixtures/tools/" + name); }

// Checks the text in every form in which it may have been saved.
void in_every_form(const std::string& text, const std::function<void(const std::string& path)>& check) {
  for (const auto& [form, bytes] : saved_forms(text)) {
    TRACE(form << " of " << text);
    EXPECT_NO_THROW(check(written(bytes)));
  }
}

std::string sample(const std::string& name) { return bytes_of(tool_file(name)); }

// `expected` is in the file's ids.
void expect_list(const std::string& text, const Pairs& expected, const Values& weights = {}) {
  in_every_form(text, [&](const std::string& path) {
    const EdgeList list = read_edge_list(path);
    const Values sources = values(list.node_ids),
                 targets = list.graph.is_bipartite() ? values(list.target_ids) : sources;
    Pairs found = pairs_of(list.graph);
    for (auto& [source, target] : found) std::tie(source, target) = std::pair(sources.at(source), targets.at(target));
    EXPECT_EQ(found, expected);
    EXPECT_EQ(list.weights ? values(*list.weights) : Values(), weights);
  });
}

template <class Read>
void expect_refused(const Read& read, const std::string& text, const std::string& word) {
  in_every_form(text, [&](const std::string& path) { EXPECT_ERROR(FormatError, read(path), word); });
}

const auto as_list = [](const std::string& path) { return read_edge_list(path); };
const auto as_table = [](const std::string& path) { return read_csv(path); };

CPU_TEST(OtherTools, RowLabelsAreNoNodes) {
  const Pairs ring{{10, 20}, {20, 30}, {30, 10}};
  expect_list(sample("r_write_table.txt"), ring);
  expect_list("u,v\n0,10,20\n1,20,30\n2,30,10\n", ring);
  expect_list(",u,v\n0,10,20\n1,20,30\n2,30,10\n", ring);
  expect_list(",0,1\n0,10,20\n1,20,30\n2,30,10\n", ring);
  expect_list("\"1\" 10 20\n\"2\" 20 30\n\"3\" 30 10\n", ring);
  expect_list("\"\",\"from\",\"to\",\"km\"\n\"1\",10,20,4\n\"2\",20,30,5\n\"3\",30,10,6\n", ring, {4, 5, 6});
  expect_refused(as_list, "0,10,20\n1,20,30\n2,30,10\n", "never repeats");
  expect_refused(as_list, "0,0,1\n1,1,2\n2,2,0\n", "set columns");
  expect_refused(as_list, "\"1\" \"a\" \"b\"\n\"2\" \"b\" \"c\"\n\"3\" \"c\" \"a\"\n", "set columns");
  expect_list("0 1 5\n1 2 7\n2 3 3\n", {{0, 1}, {1, 2}, {2, 3}}, {5, 7, 3});
  EXPECT_EQ(read_csv(written(",0,1\n0,5,6\n"), {.header = true}).names(), (Strings{"", "0", "1"}));
  in_every_form(sample("r_write_table_table.tsv"), [](const std::string& path) {
    EXPECT_EQ(read_csv(path).names(), (Strings{"a", "b"}));
    EXPECT_TRUE(holds(read_csv(path).column("b"), {2}, {2, 3}));
  });
}

CPU_TEST(OtherTools, WhatOnlyLooksLikeAListIsRefused) {
  expect_refused(as_list, "New York Reno {}\nSan Jose Reno {'weight': 3}\n", "set separator or columns");
  expect_refused(as_table, "name,age\nLee, Ann,30\nKim, Bo,40\n", "3 fields");
  expect_refused(as_table, "# tag,b\na,x\nb,y\n", "set comments");
  EXPECT_ERROR(FormatError, read_csv(written(",\n1,2\n3,4\n"), {.header = false}), "only separators");
  expect_list("source target\n1 2 {}\n2 3 {}\n", {{1, 2}, {2, 3}});
  expect_list("\"1\" 10 20\n\"3\" 30 10\n\"4\" 40 10\n", {{10, 20}, {30, 10}, {40, 10}});
  expect_refused(as_list, "10 20 30\n20 30 10\n", "2 x E");
  EXPECT_ERROR(FormatError, as_list(written("#a.py\n# GMT Thu Dec 31 12:00:00 2026\n# \n0 1 2\n1 0 2\n")),
               "adjacency list");
  EXPECT_ERROR(FormatError, as_list(written("<?xml version='1.0'?>\n<gexf>")), "GEXF");
  EXPECT_ERROR(FormatError, as_table(written("ARROW1\xff")), "Feather");
}

CPU_TEST(OtherTools, KonectsHeaderGivesTheKindAndTheCounts) {
  expect_list(sample("konect_bipartite.txt"), {{1, 1}, {2, 1}, {2, 2}, {3, 2}});
  const Graph bipartite = read_edge_list(tool_file("konect_bipartite.txt")).graph;
  EXPECT_EQ((Counts{bipartite.num_sources(), bipartite.num_targets()}), (Counts{3, 2}));
  expect_list(sample("konect_sym.txt"), {{1, 2}, {2, 1}, {2, 3}, {3, 2}});
  expect_list(sample("konect_weight_and_time.txt"), {{1, 2}, {2, 3}}, {5, 7});
  expect_list("% sym positive\n1\t2\t4\n2\t2\t3\n", {{1, 2}, {2, 1}, {2, 2}}, {4, 4, 3});
  EXPECT_TRUE(holds(read_edge_list(written("% asym unweighted\n% 1 3 3\n1 3\n")).node_ids, {3}, {1, 2, 3}));
  expect_refused(as_list, "% asym unweighted\n% 2 3 3\n1 3\n", "counts 2 edges");
  expect_refused(as_list, "% asym unweighted\n% 1 3 3\n1 3\n2 3\n", "counts 1 edges");
  expect_refused(as_list, "% bip unweighted\n% 1 3 2\n1 3\n", "from 1 to 2");
  expect_refused(as_list, "% asym unweighted\n% 1 9000000000 9000000000\n1 3\n", "very large");
}

CPU_TEST(OtherTools, NetworkXsAttributesHoldTheWeights) {
  expect_list(sample("networkx_default_weighted.txt"), {{0, 1}, {0, 2}, {0, 3}, {0, 4}}, {4, 5, 3, 3});
  expect_list(sample("networkx_two_attributes.txt"), {{0, 1}, {1, 2}, {2, 3}, {3, 4}}, {0.5, 1.5, 2.5, 3.5});
  expect_list("0,1,{}\n1,2,{'note': \"'weight': 9, }\", 'of': {'weight': 8}, 'weight': np.float64(0.5)}\n",
              {{0, 1}, {1, 2}}, {1, 0.5});
  for (const char* text :
       {"0 1 {\"kind\": \"a, b\", \"weight\": 0.5}\n1 2 {}\n", "0 1 {'weight':0.5}\n1 2 {'k':2}\n",
        "0 1 {u'weight': 0.5}\n1 2 {u'k': 2}\n", "source,target,data\n0,1,\"{\"\"weight\"\": 0.5}\"\n1,2,{}\n"})
    expect_list(text, {{0, 1}, {1, 2}}, {0.5, 1});
  expect_list("0 1 {'kind': 'a b'}\n1 2 {}\n", {{0, 1}, {1, 2}});
  EXPECT_EQ(read_edge_list(written("a b {'weight': 2, 'k': 1}\nb c {}\n")).node_names, (Strings{"a", "b", "c"}));
}

CPU_TEST(OtherTools, AMatrixIsNoEdgeList) {
  for (const std::string& text :
       {sample("numpy_adjacency.txt"), std::string("0 1 2\n1 2 0\n"), std::string("0 2 1\n2 0 7\n1 7 0\n"),
        std::string("0.0e+00,1.0e+00,2.0e+00,2.0e+00\n1.0e+00,2.0e+00,0.0e+00,3.0e+00\n")}) {
    expect_refused(as_list, text, "set columns");
    EXPECT_NO_THROW(read_edge_list(written(text), {.columns = {0, 1}}));
  }
  expect_refused(as_list, sample("banner_with_space.mtx"), "Matrix Market");
}

CPU_TEST(OtherTools, ASmallMatrixIsNoEdgeListEither) {
  // NumPy's savetxt, of a 2 x E edge_index and of adjacency matrices with loops.
  for (const char* text :
       {"100 205 317\n422 530 641\n", "100,205,317,48\n422,530,641,59\n", "# edge_index\n0 1 2\n1 2 0\n",
        "# my edge index\n0 1 2\n1 2 0\n", "# unweighted\n0 1 2\n1 2 0\n",
        "# weighted adjacency\n0 2 1\n2 0 7\n1 7 0\n", "1.0e+02 2.0e+02 3.0e+02\n4.0e+02 5.0e+02 6.0e+02\n",
        "1 1 1\n0 1 1\n1 0 1\n", "4 2 1\n2 5 7\n1 7 6\n", "# A\n2 0 1 3\n0 1 0 5\n4 0 1 1\n0 0 2 7\n"}) {
    expect_refused(as_list, text, "matrix or a 2 x E");
    EXPECT_NO_THROW(read_edge_list(written(text), {.columns = {0, 1}}));
  }
  for (const char* text : {"1 2 5.0\n2 3 7.0\n", "# weighted\n1 2 5\n2 3 7\n", "# Nodes: 3 Edges: 2\n1 2 5\n2 3 7\n"})
    expect_list(text, {{1, 2}, {2, 3}}, {5, 7});
  expect_list("1 2 5 1200000000\n2 3 7 1200000060\n1 3 2 1200000090\n", {{1, 2}, {2, 3}, {1, 3}}, {5, 7, 2});
}

CPU_TEST(OtherTools, AFirstColumnThatNeverRepeatsMayHoldLabels) {
  // pandas' to_csv(header=False), after a filter, after a shuffle, under a comment, and with names for ids.
  for (const char* text :
       {"2,10,20\n5,20,30\n9,30,10\n", "3,2,0\n0,0,1\n2,1,3\n1,1,2\n", "# ours\n0,10,20\n1,20,30\n2,30,10\n",
        "7\t10\t20\t0.5\n2\t20\t30\t1.5\n4\t30\t10\t2.5\n", "7,a,b\n2,b,c\n4,c,a\n"}) {
    expect_refused(as_list, text, "never repeats");
    EXPECT_EQ(read_edge_list(written(text), {.columns = {1, 2}, .format = {.header = false}}).node_ids.size(),
              text[0] == '3' ? 4 : 3);
  }
  expect_list("1,2,5\n2,3,7\n3,1,9\n", {{1, 2}, {2, 3}, {3, 1}}, {5, 7, 9});
  expect_list("2,1,5\n3,1,7\n4,3,9\n5,3,9\n", {{2, 1}, {3, 1}, {4, 3}, {5, 3}}, {5, 7, 9, 9});
  expect_list("1,2,5.0\n3,4,7.0\n5,6,9.0\n", {{1, 2}, {3, 4}, {5, 6}}, {5, 7, 9});
  expect_list("1 2 5\n3 4 7\n5 6 9\n", {{1, 2}, {3, 4}, {5, 6}}, {5, 7, 9});
  std::string ratings;  // in a large list, the first source to repeat may come late
  for (int row = 0; row <= 500; ++row) ratings += std::to_string(row % 500) + ',' + std::to_string(row * row) + ",3\n";
  EXPECT_EQ(read_edge_list(written(ratings)).graph.num_edges(), 501);
}

CPU_TEST(OtherTools, LabelsOfAnyKindAreNoSources) {
  std::string filtered;  // pandas' to_csv(header=False, sep=' ')
  for (int row = 0; row < 10; ++row) filtered += std::to_string(3 * row) + ' ' + std::to_string(row % 4) + " 5\n";
  // Then names between spaces, a triangle, a star, a ring, two rows, and labels that are words.
  for (const std::string& text : Strings{filtered, "13 a b\n7 b c\n10 c a\n", "0,10,20\n1,10,30\n2,20,30\n",
                                         "0,9,20\n1,9,30\n2,9,40\n", "0\t1\t2\n1\t2\t3\n2\t3\t1\n", "0,a,b\n1,b,c\n",
                                         "\"e1\" 10 20\n\"e2\" 20 30\n\"e3\" 10 30\n", "id,0,1\n0,a,b\n1,b,c\n"}) {
    expect_refused(as_list, text, "set columns");
    EXPECT_NO_THROW(read_edge_list(written(text), {.columns = {1, 2}})) << text;
  }
  EXPECT_EQ(read_edge_list(written("ann,2,5\nbob,3,4\n"), {.bipartite = true}).graph.num_edges(), 2);
  // pandas' to_csv(index_label=False): of an index of words, and with sep=' ' of one that repeats.
  expect_list("source,target\ne1,10,20\ne2,20,30\n", {{10, 20}, {20, 30}});
  EXPECT_TRUE(holds(read_csv(written("a,b\nFiat 128,1,2\nValiant,3,4\n")).column("a"), {2}, {1, 3}));
  expect_refused(as_list, "source target\n0 10 20\n1 20 30\n0 10 30\n", "3 fields");
}

CPU_TEST(OtherTools, AnEdgeMayLackItsWeight) {
  // NetworkX's write_weighted_edgelist; the weights are those of its to_numpy_array.
  expect_list("1 2\n2 3\n3 4 0.5\n", {{1, 2}, {2, 3}, {3, 4}}, {1, 1, 0.5});
  expect_list("% asym positive\n1 2\n2 3\n1 3 4\n", {{1, 2}, {2, 3}, {1, 3}}, {1, 1, 4});
  expect_list("1,2,4\n2,3\n3,4\n1,4,6\n", {{1, 2}, {2, 3}, {3, 4}, {1, 4}}, {4, 1, 1, 6});
  EXPECT_TRUE(holds(as_list(written("1 2 0.5\n2 3\n")).weights.value(), {2}, {0.5, 1}));
  // A line of counts, and a file that was cut, look the same.
  for (const char* text : {"3 1\n2 3 0.5\n", "1 2 0.5\n2 3", "3 3 2\n1 2\n"}) {
    EXPECT_ERROR(FormatError, as_list(written(text)), "line 2", "missing_as_nan");
    const Values weights = values(read_edge_list(written(text), {.format = {.missing_as_nan = true}}).weights.value());
    EXPECT_NE(std::isnan(weights.at(0)), std::isnan(weights.at(1))) << text;
  }
  EXPECT_FALSE(read_edge_list(written("1 2\n2 3\n"), {.format = {.missing_as_nan = true}}).weights);
}

CPU_TEST(OtherTools, RsTablesReadAsInR) {
  in_every_form(R"("s" "n"
"1" "say \"hi\" now" 1
"2" "a\b" 2
"3" "5\"" 3
"4" "a\", b" 4
)",
                [](const std::string& path) {
                  EXPECT_EQ(read_csv(path).text("s"), (Strings{"say \"hi\" now", "a\\b", "5\"", "a\", b"}));
                });
  // write.csv and pandas double their quotes, so there a backslash is only itself.
  EXPECT_EQ(read_csv(written(R"("s","t"
"C:\","D:\"
"a\""b","c"
"C:\",""
)"))
                .text("s"),
            (Strings{"C:\\", "a\\\"b", "C:\\"}));
  in_every_form("\"x\"\n\"1\" 1.5\n\"2\" NA\n\"3\" 3\n", [](const std::string& path) {
    EXPECT_TRUE(holds(read_csv(path, {.missing_as_nan = true}).column("x"), {3}, {1.5, not_a_number, 3}));
  });
  for (const char* text : {"\"x\"\n\"1\"\t\"a\"\n\"2\"\t\"b\"\n", "\"x\"\n\"1\" \"a\"\n\"2\" \"b\"\n"})
    EXPECT_EQ(read_csv(written(text)).text("x"), (Strings{"a", "b"}));
  in_every_form("\"s\" \"t\"\n\"a\" \"x y\"\n\"b\" \"z\"\n", [](const std::string& path) {
    EXPECT_EQ(read_csv(path).text("t"), (Strings{"x y", "z"}));
  });
}

CPU_TEST(OtherTools, AnEmptyRowIsKeptOrSkippedOnRequest) {
  // pandas' to_csv, also with sep=' ', and R's write.table with na="".
  const std::map<std::string, Values> tables{{"x,y\n1,1\n3,3\n,\n", {1, 3, not_a_number}},
                                             {"x y\n1.0 1.0\n \n3.0 3.0\n", {1, not_a_number, 3}},
                                             {"x y\n1 1\n\"\" \"\"\n3 3\n", {1, not_a_number, 3}},
                                             {"\"x\"\n1\n\n3\n\n", {1, not_a_number, 3}}};
  for (const auto& [text, expected] : tables) {
    TRACE(text);
    const std::string path = written(text);
    EXPECT_ERROR(FormatError, read_csv(path), "missing_as_nan", "skip_empty_rows");
    EXPECT_TRUE(holds(read_csv(path, {.missing_as_nan = true}).column("x"), {3}, expected));
    EXPECT_TRUE(holds(read_csv(path, {.skip_empty_rows = true}).column("x"), {2}, {1, 3}));
  }
}

CPU_TEST(OtherTools, NamesSayWhichEndIsWhich) {
  expect_list(sample("ends_in_other_words.csv"), {{2, 1}, {3, 1}});
  for (const std::string header : {"toUser,fromUser", "target,paper", "paper,paper_src", "targets,sources",
                                   "receivers,senders", "cited,citing", ":END_ID,:START_ID"})
    expect_list(header + "\n1,2\n", {{2, 1}});
  for (const std::string header : {"total,stock", "end1,end2", "recipient,item"})
    expect_list(header + "\n1,2\n", {{1, 2}});
  expect_refused(as_list, "u,v,start,end\n1,2,3,4\n", "set columns");
  expect_list("source_type,target_id,source_id,edge_weight\n7,1,2,3\n", {{2, 1}}, {3});
  expect_refused(as_list, sample("pandas_numbered_header.csv"), "header");
}

CPU_TEST(OtherTools, NoRowOfATableIsDropped) {
  in_every_form(sample("pandas_row_of_missing.csv") + ",\n", [](const std::string& path) {
    EXPECT_TRUE(holds(read_csv(path, {.missing_as_nan = true}).column("y"), {4}, {4, not_a_number, 6, not_a_number}));
    EXPECT_ERROR(FormatError, read_csv(path), "missing_as_nan");
  });
  EXPECT_EQ(read_csv(written(",\n1,2\n"), {.header = false, .missing_as_nan = true}).num_rows(), 2);
  expect_refused(as_table, sample("row_starts_with_hash.csv"), "comments");
  expect_refused(as_table, sample("names_with_commas.csv"), "separator");
  expect_refused(as_table, "% share,name\nlow,Ann\nhigh,Bo\n", "comments");
  in_every_form(sample("header_starts_with_percent.csv"), [](const std::string& path) {
    EXPECT_EQ(read_csv(path).names(), (Strings{"% change", "year"}));
  });
  in_every_form(sample("last_row_called_sum.csv"),
                [](const std::string& path) { EXPECT_EQ(read_csv(path).num_rows(), 3); });
  expect_refused(as_table, "op,rate,ms\nmean,5,1.004\nmax,5,2.004\nsum,5,3.01\n", "keep_totals");
}

CPU_TEST(OtherTools, MatrixMarketsDialects) {
  const auto expect_matrix = [](const std::string& text, const Pairs& edges, const Values& weights) {
    in_every_form(text, [&](const std::string& path) {
      const FeaturedGraph data = read_matrix_market(path, DType::float64);
      EXPECT_EQ(pairs_of(data.graph()), edges);
      EXPECT_TRUE(weights.empty() ? data.edge_fields().empty() : holds(data.edge("weight"), {edges.size()}, weights));
    });
  };
  const std::string start = "%%MatrixMarket matrix coordinate ";
  expect_matrix(sample("field_double.mtx"), {{0, 1}}, {1.5});
  expect_matrix(sample("banner_with_space.mtx"), {{1, 0}, {3, 2}}, {5, 6});
  expect_matrix(sample("network_repository_commented_sizes.mtx"), {{1, 0}, {0, 1}, {2, 1}, {1, 2}}, {});
  expect_matrix(start + "real general\n%2 2 1\n2 1 0.5\n", {{1, 0}}, {0.5});
  expect_matrix(start + "real general\n%3 3 2\n1 2 5\n2 3 4\n", {{0, 1}, {1, 2}}, {5, 4});
  EXPECT_ERROR(FormatError, read_matrix_market(written(start + "real general\n% 3 3 2\n3 3 2\n1 1 1\n")),
               "after 1 of the 2");
  expect_matrix(start + "real general\n1 1 1\n1 1 1.5Q+02\n", {{0, 0}}, {150});
  // SciPy's mmread gives the same entries.
  expect_matrix(start + "real general\n%3 3 2\n3 3 1\n2 3 4\n", {{1, 2}}, {4});
  expect_matrix(start + "real symmetric\n2 2 2\n1 2 5\n2 1 5\n", {{0, 1}, {1, 0}, {1, 0}, {0, 1}}, {5, 5, 5, 5});
  expect_matrix(start + "real skew-symmetric\n2 2 2\n1 1 5\n2 1 3\n", {{0, 0}, {1, 0}, {0, 1}}, {5, 3, -3});
  expect_matrix(start + "real symmetric\n3 2 1\n2 1 5\n", {{1, 0}, {0, 1}}, {5, 5});
  expect_matrix(start + "real general\n2 2 2\n1 2 1e400\n1 1 -1e+400\n", {{0, 1}, {0, 0}}, {inf, -inf});
  expect_matrix("%%MatrixMarket matrix array real general\n2 1\n1 9\n2 8\n", {{0, 0}, {1, 0}}, {1, 2});
  expect_matrix(start + "real hermitian\n3 3 2\n2 1 4\n1 3 5\n", {{1, 0}, {0, 1}, {0, 2}, {2, 0}}, {4, 4, 5, 5});
  expect_matrix(start + "pattern skew-symmetric\n2 2 1\n2 1\n", {{1, 0}, {0, 1}}, {1, -1});
  expect_matrix(
      start + "real general x\n1 1 6\n1 1 1.5D+02\n1 1 -2d-1\n1 1 1.5+102\n1 1 nan\n1 1 1e-999\n1 1 7 1200000000\n",
      Pairs(6), {150, -0.2, 1.5e102, not_a_number, 0, 7});
}

CPU_TEST(OtherTools, AFileOfAnotherFormatIsNamed) {
  const std::map<std::string, std::string> files{
      {"PyTorch", zipped({ZipEntry::stored("model/data.pkl", "\x80\x02")})},
      {"torch.save_file", "\x80\x02\x8a\x0al\xfc\x9c\x46\xf9"},
      {"zip archive", zipped({ZipEntry::stored("edges.csv", "1,2\n")})},
      {"pickle", "\x80\x04\x95\t\x01\x8c\x16networkx"},
      {"Python pickle", "\x80\x02\x63networkx.classes"},
      {"Parquet", "PAR1\x15\x04\x15\x20\x15"},
      {"bzip2", "BZh91AY&SY"},
      {"xz", "\xfd\x37zXZ\1\1\4\xe6"},
      {"GraphML", "<?xml version='1.0'?>\n<graphml>\n"},
      {"read_graphml", "\xef\xbb\xbf<?xml version='1.0'?>\n<!--" + std::string(600, 'x') + "-->\n<graphml>\n"},
      {"Pajek", "*vertices 2\n1 a\n"}};
  for (const auto& [format, bytes] : files) {
    const std::string path = written(bytes), &name = format;
    EXPECT_ERROR(FormatError, read_csv(path), name);
    EXPECT_ERROR(FormatError, read_edge_list(path), name);
    EXPECT_ERROR(FormatError, read_matrix_market(path), name);
    EXPECT_ERROR(FormatError, load_npy(path), name);
    EXPECT_ERROR(FormatError, load_npz(path), name);
    EXPECT_ERROR(FormatError, load_safetensors(path), name);
  }
  EXPECT_ERROR(FormatError, read_metis(written("% Z\xfcrich\n1 0\n\n")), "line 1", "UTF-8", "convert the file");
}

DEVICE_TEST(OtherTools, AnArchiveGivesItsArraysOfNumbers) {
  const std::string path = tool_file("arrays_and_names.npz");
  const Fields all = load_npz(path);
  EXPECT_EQ(all.size(), 1);
  EXPECT_TRUE(same(load_npz(path, {"x"}).at("x"), all.at("x")));
  EXPECT_ERROR(FormatError, load_npz(path, {"x", "names"}), "'names.npy'", "<U");
  EXPECT_ERROR(FormatError, load_npz(path, {"y"}), "no entry 'y'");
}

Fields tensors_from(const std::string& header, const std::string& bytes) {
  const std::uint64_t length = header.size();
  return load_safetensors(written(std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + bytes));
}

DEVICE_TEST(OtherTools, Float8Widens) {
  const Fields both = load_safetensors(tool_file("one_float8.safetensors"));
  EXPECT_TRUE(same(both.at("w"), ones({2})) && same(both.at("b"), ones({2})));
  // What ml_dtypes makes of the bytes 0x01, 0x7c, 0x7e, 0x80 and 0xff.
  const std::map<std::string, Values> expected{{"F8_E4M3", {0x1p-9, 384, 448, 0, not_a_number}},
                                               {"F8_E5M2", {0x1p-16, inf, not_a_number, 0, not_a_number}},
                                               {"F8_E4M3FNUZ", {0x1p-10, 192, 224, not_a_number, -240}},
                                               {"F8_E5M2FNUZ", {0x1p-17, 32768, 49152, not_a_number, -57344}},
                                               {"F8_E8M0", {0x1p-126, 0.125, 0.5, 2, not_a_number}}};
  for (const auto& [tag, numbers] : expected)
    EXPECT_TRUE(
        holds(tensors_from(R"({"a":[")" + tag + R"(",[5],[0,5]]})", "\x01\x7c\x7e\x80\xff").at("a"), {5}, numbers))
        << tag;
}

CPU_TEST(OtherTools, SafetensorsPassesOverWhatHasNoPlace) {
  const Fields found =
      tensors_from(R"( {"z":{"dtype":"C64","shape":[],"data_offsets":[0,8]},"__metadata__":{"k":"\"[[","k":"2"},)"
                   R"("a":{"dtype":{"U8":null},"shape":[],"data_offsets":[8,9],"more":[{"x":null},-1.5]}})",
                   "12345678\7");
  EXPECT_EQ(found.size(), 1);
  EXPECT_TRUE(holds(found.at("a"), {}, {7}));
  // safetensors.deserialize takes the first, and refuses the others.
  EXPECT_TRUE(tensors_from(R"({"a":["F6_E2M3",[4],[0,3]]})", "123").empty());
  EXPECT_ERROR(FormatError, tensors_from(R"({"a":["C64",[2],[0,8]]})", "12345678"), "takes 16 bytes");
  EXPECT_ERROR(FormatError, tensors_from(R"({"a":["F4",[3],[0,2]]})", "12"), "takes 1.5 bytes");
}

DEVICE_TEST(OtherTools, ATiedWeightThatIsStoredOnceLoads) {
  struct Tied : nn::Module {
    nn::Embedding& embed = add("embed", nn::Embedding(3, 2));
    nn::Linear& head = add("head", nn::Linear(embed.parameter("weight"), {.bias = false}));
  } model;
  const Fields stored = load_safetensors(tool_file("tied_save_model.safetensors"));
  model.load_state(stored);
  EXPECT_TRUE(same(model.state().at("head.weight"), stored.at("embed.weight")));
  EXPECT_ERROR(KeyError, model.load_state({}), "embed.weight");
}

}  // namespace
}  // namespace weft::test::reading
