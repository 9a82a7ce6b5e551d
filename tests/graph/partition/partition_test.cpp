// tests/sanitized has the test on arbitrary graphs.
#include "weft/graph/partition/partition.hpp"

#include <atomic>
#include <csignal>
#include <future>

#include "graph/partition/metis_graph.hpp"
#include "io/files.hpp"
#include "support/test.hpp"
#include "weft/graph/io/readers.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

using Numbers = std::vector<Index>;

Graph graph_of(Index nodes, const Numbers& sources, const Numbers& targets) {
  return {nodes, array(sources), array(targets)};
}

Graph scattered_graph(Index nodes) { return {nodes, randint(0, nodes, {4 * nodes}), randint(0, nodes, {4 * nodes})}; }

// Directed rings. Node i is in ring i % count.
Graph rings(Index count, Index length) {
  Numbers sources(count * length), targets(count * length);
  std::iota(sources.begin(), sources.end(), 0);
  std::rotate_copy(sources.begin(), sources.begin() + count, sources.end(), targets.begin());
  return graph_of(count * length, sources, targets);
}

// Each part's weight, in ascending order.
Numbers loads_of(const Partition& cut, const Numbers& weights = {}) {
  const Numbers part = cut.part.to_vector<Index>();
  Numbers loads(cut.num_parts);
  for (std::size_t node = 0; node < part.size(); ++node) loads.at(part[node]) += weights.empty() ? 1 : weights[node];
  std::sort(loads.begin(), loads.end());
  return loads;
}

Partition silently(const Graph& graph, Index parts, const PartitionOptions& options = {}) {
  Partition cut;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const auto error = thrown_by([&] { cut = partition(graph, parts, options); });
  const std::string printed = testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr();
  EXPECT_EQ(printed + message_of(error), "");
  return cut;
}

DEVICE_TEST(Partition, OnePartIsAllZeros) {
  const Partition cut = partition(scattered_graph(5), 1);
  EXPECT_TRUE(same(cut.part, zeros({5}, DType::int64)));
  EXPECT_EQ(cut.part.device(), default_device());
  EXPECT_EQ(cut.num_parts, 1);
  EXPECT_EQ(cut.edge_cut, 0);
}

DEVICE_TEST(Partition, SeparatesComponents) {
  for (const bool recursive : {false, true}) {
    for (const Index length : {3, 40}) {
      const Partition cut = silently(rings(4, length), 4, {.recursive = recursive});
      EXPECT_EQ(cut.part.device(), default_device());
      EXPECT_EQ(cut.part.dtype(), DType::int64);
      EXPECT_EQ(loads_of(cut), Numbers(4, length));
      EXPECT_EQ(cut.edge_cut, 0);
    }
  }
}

CPU_TEST(Partition, TakesGraphsWithoutEdgesOrNodes) {
  EXPECT_EQ(loads_of(silently(graph_of(12, {}, {}), 4)), Numbers(4, 3));
  EXPECT_EQ(loads_of(silently(graph_of(4, {0, 1, 1}, {0, 1, 1}), 2)), Numbers(2, 2));
  EXPECT_GE(loads_of(silently(graph_of(400, {}, {}), 4)).front(), 90);
  for (const Index parts : {0, 1}) {
    const Partition cut = partition(Graph(), parts);
    EXPECT_TRUE(same(cut.part, zeros({0}, DType::int64)));
    EXPECT_EQ(cut.num_parts, 0);
  }
}

CPU_TEST(Partition, GivesEachNodeAPartOfItsOwn) {
  const Partition cut = silently(graph_of(3, {0, 0, 1, 2}, {1, 1, 0, 2}), 3);
  EXPECT_EQ(loads_of(cut), Numbers(3, 1));
  EXPECT_EQ(cut.edge_cut, 3);
}

// Asked for these at once, METIS prints that it cannot bisect a graph with 0 vertices.
CPU_TEST(Partition, IsSilentWhereMetisWouldComplain) {
  Numbers one_giant(200, 1);
  one_giant[7] = 1'000'000;
  for (const bool recursive : {false, true}) {
    const Partition cut = silently(rings(1, 200), 16, {.recursive = recursive, .node_weights = array(one_giant)});
    EXPECT_GE(loads_of(cut).front(), 1);
    EXPECT_EQ(loads_of(cut, one_giant).back(), 1'000'000);
  }
}

// A square whose cheap cut depends on which sides are repeated, in whichever direction.
CPU_TEST(Partition, CountsRepeatsAsWeight) {
  for (const Index turn : {0, 1}) {
    Numbers sources{0, 1, 2, 3, 0, 1, 2, 3}, targets{1, 2, 3, 0, 1, 0, 3, 2};
    for (Numbers* ends : {&sources, &targets}) {
      for (Index& end : *ends) end = (end + turn) % 4;
    }
    const Partition cut = partition(graph_of(4, sources, targets), 2);
    const Numbers part = cut.part.to_vector<Index>();
    EXPECT_EQ(part[turn], part[turn + 1]);
    EXPECT_EQ(cut.edge_cut, 2);
  }
}

DEVICE_TEST(Partition, BalancesNodeWeights) {
  const Graph ring = rings(1, 400);
  const GpuArray first_tenth = arange(400) < 40;
  EXPECT_EQ(loads_of(silently(ring, 4, {.node_weights = first_tenth}), first_tenth.to_vector<Index>()), Numbers(4, 10));

  const GpuArray weights = (1 + (arange(400) < 100) * 2).to(DType::int32);
  EXPECT_LE(loads_of(silently(ring, 2, {.node_weights = weights}), weights.to_vector<Index>()).back(), 1.03 * 300);
  EXPECT_LE(loads_of(silently(ring, 4, {.node_weights = zeros({400}, DType::int64)})).back(), 110);
}

CPU_TEST(Partition, DependsOnTheSeedAndTheMethodAlone) {
  const Graph graph = scattered_graph(300);
  const GpuArray first = partition(graph, 5).part;
  std::vector<std::future<Partition>> running(4);
  for (auto& result : running) result = std::async(std::launch::async, [&] { return partition(graph, 5); });
  for (auto& result : running) EXPECT_TRUE(same(result.get().part, first));
  for (const std::uint64_t seed : {std::uint64_t{1}, std::uint64_t{1} << 32, ~std::uint64_t{0}})
    EXPECT_FALSE(same(partition(graph, 5, {.seed = seed}).part, first));
  EXPECT_FALSE(same(partition(graph, 5, {.recursive = true}).part, first));
}

CPU_TEST(Partition, LeavesRandAndSignalHandlersAlone) {
  const Graph graph = scattered_graph(200);
  std::srand(7);
  const Numbers expected{std::rand(), std::rand()};
  struct sigaction own = {}, before = {}, after = {};
  own.sa_sigaction = [](int, siginfo_t*, void*) {};
  own.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : {SIGTERM, SIGABRT}) {
    sigaction(signal, &own, &before);
    std::srand(7);
    EXPECT_EQ(std::rand(), expected[0]);
    partition(graph, 3);
    EXPECT_EQ(std::rand(), expected[1]);
    sigaction(signal, &before, &after);
    EXPECT_EQ(after.sa_sigaction, own.sa_sigaction);
    EXPECT_EQ(after.sa_flags & (SA_SIGINFO | SA_RESTART | SA_RESETHAND), own.sa_flags);
  }
}

CPU_TEST(Partition, LeavesSignalsAndRandToAnotherThreadMeanwhile) {
  const Graph graph = scattered_graph(20'000);
  const GpuArray expected = partition(graph, 8).part;
  static std::atomic<int> handled;
  handled = 0;
  const auto before = std::signal(SIGTERM, [](int) { ++handled; });
  std::srand(5);
  auto cut = std::async(std::launch::async, [&] { return partition(graph, 8).part; });
  Numbers drawn;
  do {
    std::raise(SIGTERM);
    drawn.push_back(std::rand());
  } while (cut.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready);
  std::signal(SIGTERM, before);
  EXPECT_TRUE(same(cut.get(), expected));
  EXPECT_EQ(handled, std::ssize(drawn));
  std::srand(5);
  for (const Index number : drawn) ASSERT_EQ(number, std::rand());
}

DEVICE_TEST(Partition, RefusesBadArguments) {
  const Graph graph = rings(1, 3);
  for (const Index parts : {-1, 0, 4})
    EXPECT_ERROR(ValueError, partition(graph, parts), "3 nodes", std::to_string(parts));
  EXPECT_ERROR(ValueError, partition(Graph(), 2), "0 nodes", "2 parts");
  EXPECT_ERROR(ValueError, partition(Graph::bipartite(2, 3, arange(2), arange(2)), 2), "partition", "bipartite");
  for (const Index parts : {1, 2}) {
    EXPECT_ERROR(DTypeError, partition(graph, parts, {.node_weights = ones({3})}), "node_weights", "float32");
    EXPECT_ERROR(ShapeError, partition(graph, parts, {.node_weights = arange(4)}), "(4)", "3 nodes");
    EXPECT_ERROR(ValueError, partition(graph, parts, {.node_weights = array({1, -2, 1})}), "node 1", "-2");
  }
}

CPU_TEST(Partition, RefusesWhatMetisCannotCount) {
  const Index limit = metis::limit;
  const std::string over = std::to_string(limit + 1), bits = std::to_string(IDXTYPEWIDTH) + "-bit";
  EXPECT_ERROR(ValueError, partition(graph_of(limit + 1, {}, {}), 2), "number of nodes", over, bits);
  const auto with_weights = [](const Numbers& weights) {
    return partition(rings(1, 3), 2, {.node_weights = array(weights)});
  };
  EXPECT_ERROR(ValueError, with_weights({1, limit + 1, 1}), "a node's weight", over, bits);
  EXPECT_ERROR(ValueError, with_weights({limit - 1, 1, 1}), "sum of the node weights", over, bits);
  EXPECT_EQ(loads_of(with_weights({limit - 2, 1, 1})), (Numbers{1, 2}));
}

CPU_TEST(Partition, CutsTheKarateClubIntoPairs) {
  SKIP_WITHOUT_DATA();
  const Graph club = read_edge_list(data_path("karate/edges.csv")).graph;
  for (const bool recursive : {false, true})
    EXPECT_EQ(loads_of(silently(club, 17, {.recursive = recursive})), Numbers(17, 2));
}

CPU_TEST(Partition, CutsWikiVote) {
  SKIP_WITHOUT_DATA();
  const Graph votes = read_edge_list(data_path("snap/Wiki-Vote.txt")).graph;
  for (const Index parts : {100, 1000}) {
    const Partition cut = silently(votes, parts);
    EXPECT_GE(loads_of(cut).front(), 7115 / parts / 2);
    EXPECT_LE(loads_of(cut).back(), 1.1 * 7115 / parts + 1);
    // Parts drawn at random would keep one edge in `parts`.
    EXPECT_GT(votes.num_edges() - cut.edge_cut, 5 * votes.num_edges() / parts);
  }
}

// The cuts are those of `gpmetis -ptype=kway 4elt.graph PARTS` and of `-ptype=rb`, in METIS 5.1.0 and 5.2.1.
CPU_TEST(Partition, CutsAMeshAsWellAsGpmetis) {
  SKIP_WITHOUT_DATA();
  const Graph mesh = read_metis(data_path("metis/4elt.graph")).graph();
  const Index in_5_1[][3] = {{2, 150, 146}, {8, 624, 642}, {64, 2816, 2968}, {1000, 14523, 14353}};
  const Index in_5_2[][3] = {{2, 163, 179}, {8, 676, 661}, {64, 2986, 2905}, {1000, 14147, 14293}};
  const auto& references = METIS_VER_MINOR < 2 ? in_5_1 : in_5_2;
  for (const auto& [parts, by_kway, by_bisection] : references) {
    TRACE(parts << " parts");
    // The graph has each of the file's edges both ways.
    EXPECT_LE(silently(mesh, parts).edge_cut / 2, 1.05 * by_kway);
    EXPECT_LE(silently(mesh, parts, {.recursive = true}).edge_cut / 2, 1.05 * by_bisection);
  }
}

std::string only_file(const Scratch& scratch) {
  EXPECT_EQ(scratch.file_count(), 1);
  return std::filesystem::directory_iterator(scratch.path(""))->path();
}

// An entry is replaced by renaming, so one that was written again has another inode. The link keeps the old one in use.
bool is_reused(const std::string& entry, const std::function<void()>& use) {
  const Scratch elsewhere;
  std::filesystem::create_hard_link(entry, elsewhere.path("link"));
  use();
  return std::filesystem::equivalent(entry, elsewhere.path("link"));
}

DEVICE_TEST(PartitionCache, ServesTheSameContentAgain) {
  const Scratch scratch;
  const Graph graph = scattered_graph(50);
  const Partition fresh = partition(graph, 4);
  EXPECT_TRUE(same(partition(graph, 4, {.cache_dir = scratch.path("")}).part, fresh.part));
  EXPECT_TRUE(is_reused(only_file(scratch), [&] {
    const Partition cached = partition(Graph(50, graph.sources(), graph.targets()), 4, {.cache_dir = scratch.path("")});
    EXPECT_TRUE(same(cached.part, fresh.part));
    EXPECT_EQ(cached.part.device(), default_device());
    EXPECT_EQ(cached.edge_cut, fresh.edge_cut);
  }));
  EXPECT_EQ(scratch.file_count(), 1);
}

CPU_TEST(PartitionCache, KeepsEveryProblemApart) {
  const Scratch scratch;
  Index problems = 0;
  const auto expect_new_entry = [&](const Graph& graph, Index parts, PartitionOptions options) {
    const GpuArray fresh = partition(graph, parts, options).part;
    options.cache_dir = scratch.path("");
    EXPECT_TRUE(same(partition(graph, parts, options).part, fresh));
    EXPECT_EQ(scratch.file_count(), ++problems);
  };
  const Graph graph = graph_of(4, {0, 2}, {1, 3});
  expect_new_entry(graph, 2, {});
  expect_new_entry(graph, 3, {});
  expect_new_entry(graph, 2, {.seed = 1});
  expect_new_entry(graph, 2, {.recursive = true});
  expect_new_entry(graph, 2, {.node_weights = array({3, 1, 1, 1})});
  expect_new_entry(graph_of(5, {0, 2}, {1, 3}), 2, {});
  expect_new_entry(graph_of(4, {0, 2}, {3, 1}), 2, {});
  expect_new_entry(graph_of(4, {0, 2, 2}, {1, 3, 3}), 2, {});
}

CPU_TEST(PartitionCache, ReplacesADamagedOrStaleEntry) {
  const Scratch scratch, other;
  const Graph graph = scattered_graph(20);
  const PartitionOptions options{.cache_dir = scratch.path("")};
  const GpuArray right = partition(graph, 3, options).part;
  const std::string entry = only_file(scratch), whole = bytes_of(entry);
  const Fields arrays = load_npz(entry);
  const auto expect_replaced = [&] {
    EXPECT_TRUE(same(partition(graph, 3, options).part, right));
    EXPECT_EQ(bytes_of(entry), whole);
  };
  const auto write = [&](const std::string& bytes) { std::ofstream(entry, std::ios::binary) << bytes; };

  partition(scattered_graph(20), 3, {.cache_dir = other.path("")});
  for (const std::string& bytes : {std::string(), whole.substr(0, whole.size() / 2), bytes_of(only_file(other))}) {
    write(bytes);
    expect_replaced();
  }
  const GpuArray part = arrays.at("part"), label = arrays.at("label");
  const GpuArray next_version = label + (arange(label.size()) == 0);
  for (const Fields& stale : {Fields{{"part", part}}, Fields{{"part", part}, {"label", next_version}},
                              Fields{{"part", 2 - part}, {"label", label}}}) {
    save_npz(entry, stale);
    expect_replaced();
  }
  // Some bytes, such as a date, do not matter.
  for (std::size_t position = 0; position < whole.size(); position += 13) {
    std::string bytes = whole;
    bytes[position] ^= 1;
    write(bytes);
    EXPECT_TRUE(same(partition(graph, 3, options).part, right)) << "byte " << position;
  }
}

CPU_TEST(PartitionCache, MakesItsFolderOrSaysWhyNot) {
  const Scratch scratch;
  partition(rings(2, 3), 2, {.cache_dir = scratch.path("a/b")});
  EXPECT_FALSE(std::filesystem::is_empty(scratch.path("a/b")));
  const std::string file = scratch.file_with("text");
  EXPECT_ERROR(IoError, partition(rings(2, 3), 2, {.cache_dir = file}), "partition", "cache folder", file);
}

}  // namespace
}  // namespace weft::test
