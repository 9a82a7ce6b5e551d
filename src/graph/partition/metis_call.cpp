#include "graph/partition/metis_call.hpp"

#include <array>
#include <cerrno>

#include "base/fail.hpp"

namespace weft::metis {
namespace {

// Seed 0 maps to METIS's own default. No seed maps to 0, which srand treats as 1.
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

  errno = 0;
  const int status =
      cut(&nodes, &weights_per_node, input(graph.offsets), input(graph.neighbours), input(graph.node_weights), nullptr,
          input(graph.edge_weights), &parts, shares, nullptr, options.data(), &edge_cut, part.data());
  if (status == METIS_OK) return part;
  // The k-way method reports any failure of its first cut as the general error.
  if (status == METIS_ERROR_MEMORY || (status == METIS_ERROR && errno == ENOMEM)) throw std::bad_alloc();
  fail<Error>("METIS failed with status {}", status);
}

}  // namespace

std::vector<idx_t> part_graph(const UndirectedGraph& graph, idx_t parts, const Method& method) {
  return call(graph, parts, nullptr, method);
}

std::vector<idx_t> bisect(const UndirectedGraph& graph, double share, std::uint64_t seed) {
  std::array shares{static_cast<real_t>(share), static_cast<real_t>(1 - share)};
  return call(graph, 2, shares.data(), {.seed = seed, .recursive = true});
}

}  // namespace weft::metis
