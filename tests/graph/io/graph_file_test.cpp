#include "weft/graph/io/graph_file.hpp"

#include <cstdint>
#include <string>

#include "graph/edge_lists.hpp"
#include "io/files.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

// Files that NumPy wrote from the specification, and what they hold.
std::string featured_file() { return source_path("tests/fixtures/graph_v1.npz"); }
std::string hetero_file() { return source_path("tests/fixtures/hetero_graph_v1.npz"); }

FeaturedGraph featured() {
  return {Graph(4, array({2, 0, 0}), array({1, 0, 1})),
          {{"x", reshape(arange(8, DType::float32), {4, 2})}},
          {{"größe/kg", array({0.5, 1.5, 2.5})}},
          {{"y", ones({}, DType::boolean)}}};
}

HeteroGraph hetero() {
  const EdgeSet writes{Graph::bipartite(2, 3, array({0, 1}), array({2, 2})), {{"share", array({0.25, 0.75})}}};
  return {{{"author", {2}}, {"short paper", {3, {{"year", array({2001, 2002, 2003})}}}}},
          {{{"author", "writes", "short paper"}, writes}},
          {{"y", full({}, 7, DType::int64)}}};
}

// A copy of a file with these entries added or replaced, and its list of contents kept in step.
std::string altered(const Scratch& scratch, const std::string& original, Fields entries) {
  entries.merge(load_npz(original));
  entries.erase("contents");
  std::string lines;
  for (const auto& entry : entries) lines += entry.first + '\n';
  entries["contents"] = array(std::vector<std::uint8_t>(lines.begin(), lines.end()));
  save_npz(scratch.path("altered"), entries);
  return scratch.path("altered");
}

DEVICE_TEST(GraphFile, ReadsVersion1AndWritesTheLatest) {
  expect_same_graph(load_graph(featured_file()), featured());
  expect_same_hetero(load_hetero_graph(hetero_file()), hetero());
  const Scratch scratch;
  save_graph(scratch.path("a"), featured());
  Fields written = load_npz(scratch.path("a")), expected = load_npz(featured_file());
  expected["weft_graph"] = full({}, 2, DType::int64);
  expected["bipartite"] = full({}, featured().graph().is_bipartite(), DType::int64);
  for (Fields* entries : {&written, &expected}) entries->erase("contents");
  expect_same_fields(written, expected);
  save_graph(scratch.path("a"), hetero());
  expect_same_fields(load_npz(scratch.path("a")), load_npz(hetero_file()));
  EXPECT_EQ(scratch.file_count(), 1);
}

DEVICE_TEST(GraphFile, KeepsAnyName) {
  const std::vector<std::string> names{"", "/", "a/b", "../x", "x", "x.npy", "%41", "A", "%", "\xff\n", {'a', '\0'}};
  Fields fields;
  NodeSets node_sets;
  EdgeSets edge_sets;
  for (const std::string& name : names) {
    const GpuArray field = full({1}, fields.size());
    fields[name] = field;
    node_sets[name] = {1, {{name, field}}};
    edge_sets[{name, name, "x"}] = {Graph(1, array({0}), array({0})), {{name, field}}};
  }
  const Scratch scratch;
  const FeaturedGraph data(Graph(1, array({0}), array({0})), fields, fields, fields);
  save_graph(scratch.path("a"), data);
  expect_same_graph(load_graph(scratch.path("a")), data);
  const HeteroGraph typed(node_sets, edge_sets, fields);
  save_graph(scratch.path("a"), typed);
  expect_same_hetero(load_hetero_graph(scratch.path("a")), typed);
}

DEVICE_TEST(GraphFile, KeepsEmptyBipartiteAndVastGraphs) {
  const Scratch scratch;
  const Index far = Index{1} << 40;
  for (const FeaturedGraph& data : {FeaturedGraph().to(default_device()), with_random_fields(random_edges(3, 5, 4)),
                                    FeaturedGraph(Graph(far + 1, array({far}), array({0})))}) {
    save_graph(scratch.path("a"), data);
    expect_same_graph(load_graph(scratch.path("a")), data);
  }
  save_graph(scratch.path("a"), HeteroGraph());
  expect_same_hetero(load_hetero_graph(scratch.path("a")), {});
}

CPU_TEST(GraphFile, LeavesTheOldFileWhenASaveFails) {
  const Scratch scratch;
  save_graph(scratch.path("a"), featured());
  const FeaturedGraph verbose = featured().with_graph_field(std::string(70'000, 'a'), ones({}));
  EXPECT_ERROR(ValueError, save_graph(scratch.path("a"), verbose), "save_graph", "65531 bytes");
  EXPECT_ERROR(IoError, save_graph(scratch.path("missing/a"), featured()), "save_graph", "missing/a");
  expect_same_graph(load_graph(scratch.path("a")), featured());
  EXPECT_EQ(scratch.file_count(), 1);
}

CPU_TEST(GraphFile, RefusesOtherFilesAndNewerVersions) {
  const Scratch scratch;
  EXPECT_ERROR(FormatError, load_graph(altered(scratch, featured_file(), {{"weft_graph", full({}, 3, DType::int64)}})),
               "load_graph", "version 3", "newer");
  EXPECT_ERROR(FormatError, load_graph(hetero_file()), "HeteroGraph", "load_hetero_graph");
  EXPECT_ERROR(FormatError, load_hetero_graph(featured_file()), "FeaturedGraph", "load_graph reads");
  EXPECT_ERROR(FormatError, load_graph(numpy_file("stored.npz")), "stored.npz", "save_graph did not write it");
  EXPECT_ERROR(IoError, load_graph(scratch.path("missing")), "load_graph", "missing");
}

CPU_TEST(GraphFile, BlamesTheFileForPartsThatDoNotFit) {
  const Scratch scratch;
  const auto with = [&](const char* name, const GpuArray& x) {
    load_graph(altered(scratch, featured_file(), {{name, x}}));
  };
  EXPECT_ERROR(FormatError, with("node/x", ones({3})), "altered", "'x'", "4 nodes");
  EXPECT_ERROR(FormatError, with("size", array<Index>({2, 2})), "altered", "source 2");
  EXPECT_ERROR(FormatError, with("size", array<Index>({-4, 4})), "-4");
  EXPECT_ERROR(FormatError, with("size", array<Index>({4})), "'size'", "(1)");
  EXPECT_ERROR(FormatError, with("edge_index", zeros({2, 3})), "float32");
  EXPECT_ERROR(FormatError, with("edge_index", zeros({3, 2}, DType::int64)), "'edge_index'", "(3, 2)");
  EXPECT_ERROR(FormatError, with("nodes/x", ones({4})), "'nodes/x'", "no part");
  for (const char* name : {"node/%78", "node/x%", "node/x%2", "node/%zz", "node/x y"})
    EXPECT_ERROR(FormatError, with(name, ones({4})), name, "percent-encoded");
  const Fields stray{{"edge_index/author/likes/venue", zeros({2, 0}, DType::int64)}};
  EXPECT_ERROR(FormatError, load_hetero_graph(altered(scratch, hetero_file(), stray)), "no entry 'size/venue'");
}

CPU_TEST(GraphFile, NoDamagedByteChangesTheGraph) {
  const Scratch scratch;
  const FeaturedGraph data = featured();
  save_graph(scratch.path("a"), data);
  const std::string whole = bytes_of(scratch.path("a"));
  for (std::size_t position = 0; position < whole.size(); ++position) {
    TRACE("byte " << position);
    std::string damaged = whole;
    damaged[position] ^= 1;
    const auto error = thrown_by([&] { expect_same_graph(load_graph(scratch.file_with(damaged)), data); });
    EXPECT_TRUE(error == nullptr || is_error(error, typeid(FormatError), {"load_graph"})) << message_of(error);
  }
  EXPECT_ERROR(FormatError, load_graph(scratch.file_with(whole.substr(0, whole.size() - 1))), "load_graph");
}

DEVICE_TEST(ToGraph, GivesAnEdgeFromRowToColumnForEachEntry) {
  const FeaturedGraph data = to_graph(load_sparse_npz(numpy_file("sparse/csr.npz")));
  const Graph graph = Graph::bipartite(4, 6, array({0, 0, 0, 1, 1, 3, 3, 3}), array({4, 1, 1, 5, 2, 0, 5, 0}));
  expect_same_graph(data, {graph, {}, {{"weight", make({1.5, 2, 3, -4, 0, 5, 6, 0.25}, {8})}}});
}

}  // namespace
}  // namespace weft::test
