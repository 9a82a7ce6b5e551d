#include "graph/partition/metis_call.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "base/fail.hpp"

namespace weft::metis {
namespace {

// METIS reseeds rand() and draws from it. It also takes over two signals for its longjmp, and puts the old handlers
// back without their flags and masks. So calls take turns, each on a generator of its own, and the rest is restored.
class ProcessState {
 public:
  ProcessState() {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], nullptr, &actions_[i]);
  }
  ProcessState(const ProcessState&) = delete;
  ProcessState& operator=(const ProcessState&) = delete;
  ~ProcessState() {
    setstate(callers_generator_);
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &actions_[i], nullptr);
  }

 private:
  static constexpr std::array signals{SIGABRT, SIGTERM};
  static inline std::mutex turns;

  std::lock_guard<std::mutex> turn_{turns};
  std::array<struct sigaction, signals.size()> actions_ = {};
  // As large as the C library's default, so that it gives the same numbers.
  std::array<std::int32_t, 32> generator_ = {};
  char* callers_generator_ = initstate(1, reinterpret_cast<char*>(generator_.data()), sizeof generator_);
};

// Seed 0 is METIS's own default. Its 0 is avoided, which srand takes for 1.
idx_t seed_for_metis(std::uint64_t seed) {
  constexpr std::uint64_t usual = 4321, seeds = std::numeric_limits<std::int32_t>::max();
  return static_cast<idx_t>((seed % seeds + usual - 1) % seeds + 1);
}

std::vector<idx_t> call(const UndirectedGraph& graph, idx_t parts, real_t* shares, const Method& method) {
  std::array<idx_t, METIS_NOPTIONS> options = {};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = seed_for_metis(method.seed);
  idx_t nodes = graph.num_nodes(), weights_per_node = 1, edge_cut = 0;
  std::vector<idx_t> part(nodes);
  // With numbering from 0, METIS only reads the graph.
  const auto input = [](const std::vector<idx_t>& values) { return const_cast<idx_t*>(values.data()); };
  const auto cut = method.recursive ? METIS_PartGraphRecursive : METIS_PartGraphKway;

  int status = METIS_OK;
  {
    const ProcessState untouched;
    errno = 0;
    status = cut(&nodes, &weights_per_node, input(graph.offsets), input(graph.neighbours), input(graph.node_weights),
                 nullptr, input(graph.edge_weights), &parts, shares, nullptr, options.data(), &edge_cut, part.data());
    // The k-way method reports any failure of its first cut as the general error.
    if (status == METIS_ERROR && errno == ENOMEM) status = METIS_ERROR_MEMORY;
  }
  if (status == METIS_OK) return part;
  if (status == METIS_ERROR_MEMORY) {
    fail<OutOfMemory>("partition: METIS ran out of memory on {} nodes and {} undirected edges", nodes,
                      graph.neighbours.size() / 2);
  }
  if (status != METIS_ERROR) fail<Error>("partition: METIS refused its input, with status {}", status);
  // What is left is a SIGTERM that METIS caught, and that was meant for the program.
  std::raise(SIGTERM);
  fail<Error>("partition: METIS was interrupted by SIGTERM");
}

}  // namespace

std::vector<idx_t> cut_at_once(const UndirectedGraph& graph, idx_t parts, const Method& method) {
  return call(graph, parts, nullptr, method);
}

std::vector<idx_t> bisect(const UndirectedGraph& graph, double share, std::uint64_t seed) {
  std::array shares{static_cast<real_t>(share), static_cast<real_t>(1 - share)};
  return call(graph, 2, shares.data(), {.seed = seed, .recursive = true});
}

}  // namespace weft::metis
