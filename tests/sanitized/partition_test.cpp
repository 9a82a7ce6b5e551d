// Arbitrary directed multigraphs, cut under AddressSanitizer. Every call to METIS passes through this file, which reads
// all that METIS would and holds it against METIS's manual.
#include "weft/graph/partition/partition.hpp"

#include <gtest/gtest.h>
#include <metis.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <map>
#include <numeric>
#include <random>
#include <string>

#include "weft/autodiff/ops/creation.hpp"

namespace weft::test {
namespace {

using Numbers = std::vector<Index>;
using EdgeWeights = std::map<std::pair<Index, Index>, Index>;

struct Rows {
  idx_t nodes;
  const idx_t *offsets, *neighbours, *edge_weights, *node_weights;
};

// The first rule that the rows break, or nothing.
std::string breach_in(const Rows& rows, EdgeWeights& edges) {
  if (rows.nodes < 1 || rows.offsets[0] != 0) return "no nodes, or a first offset that is not 0";
  for (idx_t node = 0; node < rows.nodes; ++node) {
    if (rows.node_weights[node] < 0) return "a negative node weight";
    if (rows.offsets[node + 1] < rows.offsets[node]) return "offsets that fall";
    for (idx_t entry = rows.offsets[node]; entry < rows.offsets[node + 1]; ++entry) {
      const idx_t neighbour = rows.neighbours[entry];
      if (neighbour < 0 || neighbour >= rows.nodes) return "a neighbour out of range";
      if (neighbour == node) return "a loop";
      if (rows.edge_weights[entry] < 1) return "an edge weight below 1";
      if (!edges.emplace(std::pair(node, neighbour), rows.edge_weights[entry]).second) return "a repeated edge";
    }
  }
  for (const auto& [ends, weight] : edges) {
    const auto reverse = edges.find({ends.second, ends.first});
    if (reverse == edges.end() || reverse->second != weight) return "an edge without its reverse";
  }
  return "";
}

// In shared memory, since METIS runs in a child process.
struct Watch {
  Index calls = 0, calls_for_many_parts = 0;
  std::array<char, 64> breach = {};
  // If set, METIS is not called.
  int status = METIS_OK, error_number = 0, signal = 0;
};
Watch& watch = *new (mmap(nullptr, sizeof(Watch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Watch;
EdgeWeights first_edges;

using Cut = decltype(METIS_PartGraphKway);

template <Cut* real>
int watched(idx_t* nodes, idx_t* weights_per_node, idx_t* offsets, idx_t* neighbours, idx_t* node_weights, idx_t* sizes,
            idx_t* edge_weights, idx_t* parts, real_t* shares, real_t* slack, idx_t* options, idx_t* cut, idx_t* part) {
  EdgeWeights edges;
  std::string breach = breach_in({*nodes, offsets, neighbours, edge_weights, node_weights}, edges);
  if (*parts < 2 || *parts > *nodes || *weights_per_node != 1) breach = "a bad number of parts or of weights";
  if (watch.calls++ == 0 && edges != first_edges) breach = "other edges than the graph's";
  if (!breach.empty()) {
    breach.copy(watch.breach.data(), watch.breach.size() - 1);
    return METIS_ERROR_INPUT;
  }
  if (watch.signal != 0) std::raise(watch.signal);
  watch.calls_for_many_parts += *parts > 2;
  std::fill_n(part, *nodes, 0);
  errno = watch.error_number;
  if (watch.status != METIS_OK) return watch.status;
  return real(nodes, weights_per_node, offsets, neighbours, node_weights, sizes, edge_weights, parts, shares, slack,
              options, cut, part);
}

}  // namespace
}  // namespace weft::test

// The linker sends the library's calls to __wrap_NAME, and __real_NAME to METIS.
#define WATCH(name)                                                                                            \
  extern "C" weft::test::Cut __real_##name;                                                                    \
  extern "C" int __wrap_##name(idx_t* a, idx_t* b, idx_t* c, idx_t* d, idx_t* e, idx_t* f, idx_t* g, idx_t* h, \
                               real_t* i, real_t* j, idx_t* k, idx_t* l, idx_t* m) {                           \
    return weft::test::watched<__real_##name>(a, b, c, d, e, f, g, h, i, j, k, l, m);                          \
  }
WATCH(METIS_PartGraphKway)
WATCH(METIS_PartGraphRecursive)

namespace weft::test {
namespace {

struct Problem {
  Index nodes = 0, parts = 0;
  Numbers sources = {}, targets = {}, weights = {};
  bool recursive = false;

  Partition solve(std::uint64_t seed = 0) const {
    PartitionOptions options{.seed = seed, .recursive = recursive};
    if (!weights.empty()) options.node_weights = array(weights);
    return partition(Graph(nodes, array(sources), array(targets)), parts, options);
  }
};

// Scattered edges, hubs, many components, a few pairs repeated, or a path; with loops; in a few parts or very many.
Problem arbitrary_problem(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  Problem problem{.nodes = 1 + below(below(3) == 0 ? 400 : 40)};
  const Index nodes = problem.nodes, kind = below(5), few = 1 + below(std::min<Index>(nodes, 8));
  for (Index edges = below(8) == 0 ? 0 : below(4 * nodes); edges > 0; --edges) {
    const Index source = kind == 3 ? below(few) : below(nodes);
    const Index targets[] = {below(nodes), below(few), source / few * few + below(few), below(few), source + 1};
    problem.sources.push_back(source);
    problem.targets.push_back(below(10) == 0 ? source : targets[kind] % nodes);
  }
  const Index parts[] = {1 + below(nodes), std::min(nodes, 1 + below(6)), nodes - below(std::min<Index>(nodes, 3))};
  problem.parts = parts[below(nodes > 100 ? 2 : 3)];
  problem.recursive = below(2) == 0;
  const Index weighting = below(8);
  for (Index node = 0; node < nodes && weighting < 3; ++node) {
    const Index weights[] = {1 + below(3), below(6) == 0, below(20) == 0 ? 100'000 : below(2)};
    problem.weights.push_back(weights[weighting]);
  }
  return problem;
}

EdgeWeights undirected_counts(const Problem& problem) {
  EdgeWeights counts;
  for (std::size_t edge = 0; edge < problem.sources.size(); ++edge) {
    const Index source = problem.sources[edge], target = problem.targets[edge];
    if (source == target) continue;
    ++counts[{source, target}];
    ++counts[{target, source}];
  }
  return counts;
}

void expect_sound(const Problem& problem, const Partition& found) {
  const Numbers part = found.part.to_vector<Index>();
  ASSERT_EQ(std::ssize(part), problem.nodes);
  ASSERT_EQ(found.num_parts, problem.parts);
  const Numbers weights = problem.weights.empty() ? Numbers(problem.nodes, 1) : problem.weights;
  Numbers sizes(problem.parts), loads(problem.parts);
  for (Index node = 0; node < problem.nodes; ++node) {
    ++sizes.at(part[node]);
    loads.at(part[node]) += weights[node];
  }
  EXPECT_GE(*std::min_element(sizes.begin(), sizes.end()), 1);
  const auto heaviest = static_cast<double>(*std::max_element(weights.begin(), weights.end()));
  const double mean = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(problem.parts);
  EXPECT_LE(*std::max_element(loads.begin(), loads.end()), 1.1 * mean + 2 * heaviest);

  Index cut = 0;
  for (std::size_t edge = 0; edge < problem.sources.size(); ++edge)
    cut += part[problem.sources[edge]] != part[problem.targets[edge]];
  EXPECT_EQ(found.edge_cut, cut);
}

TEST(Partition, CutsArbitraryMultigraphsSoundlyAndSilently) {
  Index through_metis = 0, in_many_parts_at_once = 0;
  for (unsigned seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Problem problem = arbitrary_problem(seed);
    watch = {};
    first_edges = undirected_counts(problem);
    Partition found;
    std::string error;
    testing::internal::CaptureStdout();
    try {
      found = problem.solve(seed);
    } catch (const Error& thrown) {
      error = thrown.what();
    }
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
    ASSERT_STREQ(watch.breach.data(), "");
    ASSERT_EQ(error, "");
    expect_sound(problem, found);
    EXPECT_EQ(watch.calls == 0, problem.parts == 1 || problem.parts == problem.nodes);
    through_metis += watch.calls > 0;
    in_many_parts_at_once += watch.calls_for_many_parts > 0;
  }
  EXPECT_GE(through_metis, 400);
  EXPECT_GE(in_many_parts_at_once, 10);
}

TEST(Partition, TheWatchSeesWhatMetisCannotTake) {
  const auto breach = [](const std::vector<idx_t>& offsets, const std::vector<idx_t>& neighbours,
                         const std::vector<idx_t>& weights) {
    EdgeWeights edges;
    const idx_t node_weights[] = {1, 1};
    return breach_in({2, offsets.data(), neighbours.data(), weights.data(), node_weights}, edges);
  };
  EXPECT_EQ(breach({0, 1, 2}, {1, 0}, {3, 3}), "");
  EXPECT_EQ(breach({0, 1, 1}, {1}, {1}), "an edge without its reverse");
  EXPECT_EQ(breach({0, 1, 2}, {1, 0}, {1, 2}), "an edge without its reverse");
  EXPECT_EQ(breach({0, 1, 1}, {0}, {1}), "a loop");
  EXPECT_EQ(breach({0, 2, 4}, {1, 1, 0, 0}, {1, 1, 1, 1}), "a repeated edge");
}

TEST(Partition, ReportsTheFailuresOfMetis) {
  const Problem problem{.nodes = 4, .parts = 2};
  first_edges = {};
  watch = {.status = METIS_ERROR_MEMORY};
  EXPECT_THROW(problem.solve(), OutOfMemory);
  watch = {.status = METIS_ERROR, .error_number = ENOMEM};
  EXPECT_THROW(problem.solve(), OutOfMemory);
  watch = {.status = METIS_ERROR};
  EXPECT_THROW(problem.solve(), Error);
  watch = {.signal = SIGKILL};
  EXPECT_THROW(problem.solve(), Error);
}

}  // namespace
}  // namespace weft::test
