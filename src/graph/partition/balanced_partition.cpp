// METIS leaves parts empty, and prints a warning, when one of its own bisections leaves a side without nodes. So it is
// asked for all the parts at once only if each has many nodes, and otherwise for one bisection at a time.
#include "graph/partition/balanced_partition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <utility>

namespace weft::metis {
namespace {

// METIS lets a bisection be off by several nodes, each of which may stand for two or more.
constexpr Index least_nodes_per_part = 32;
// METIS rescales the parts' shares in float at each level. They drift by 2% at 2,048 parts, and by 100% at 16,384.
constexpr idx_t most_parts_at_once = 2048;
// METIS aims at an imbalance of at most 1.03, but can miss that by far on a graph of many components.
constexpr double most_imbalance = 1.1;

bool is_safe_at_once(const UndirectedGraph& graph, idx_t parts) {
  const Index heaviest = *std::max_element(graph.node_weights.begin(), graph.node_weights.end());
  return parts <= most_parts_at_once && graph.total_weight() / parts / least_nodes_per_part >= heaviest;
}

bool is_even(const UndirectedGraph& graph, const std::vector<idx_t>& part, idx_t parts) {
  std::vector<double> weights(parts);
  for (idx_t node = 0; node < graph.num_nodes(); ++node) weights[part[node]] += graph.node_weights[node];
  const auto [lightest, heaviest] = std::minmax_element(weights.begin(), weights.end());
  return *lightest > 0 && *heaviest * parts <= most_imbalance * static_cast<double>(graph.total_weight());
}

// Moves nodes off the side that is too heavy, those that add least to the cut first, for as long as that brings side 0
// closer to `share` of the weight. Both sides end with a node.
void balance(const UndirectedGraph& graph, double share, std::vector<idx_t>& sides) {
  double excess = -share * static_cast<double>(graph.total_weight());
  for (idx_t node = 0; node < graph.num_nodes(); ++node) excess += sides[node] == 0 ? graph.node_weights[node] : 0;
  const idx_t heavy = excess > 0 ? 0 : 1;
  excess = std::abs(excess);

  std::vector<idx_t> gains(graph.num_nodes());
  std::priority_queue<std::pair<idx_t, idx_t>> candidates;  // gain and node
  idx_t staying = 0;
  for (idx_t node = 0; node < graph.num_nodes(); ++node) {
    if (sides[node] != heavy) continue;
    for (idx_t entry = graph.offsets[node]; entry < graph.offsets[node + 1]; ++entry)
      gains[node] += sides[graph.neighbours[entry]] == heavy ? -graph.edge_weights[entry] : graph.edge_weights[entry];
    candidates.emplace(gains[node], node);
    ++staying;
  }
  const auto has_every_node = [&] { return staying == graph.num_nodes(); };
  while (!candidates.empty() && staying > 1 && (excess > 0.5 || has_every_node())) {
    const idx_t node = candidates.top().second;
    candidates.pop();
    const idx_t weight = graph.node_weights[node];
    const bool helps = weight > 0 && weight < 2 * excess;
    if (sides[node] != heavy || !(helps || has_every_node())) continue;
    sides[node] = 1 - heavy;
    excess -= weight;
    --staying;
    for (idx_t entry = graph.offsets[node]; entry < graph.offsets[node + 1]; ++entry) {
      const idx_t neighbour = graph.neighbours[entry];
      if (sides[neighbour] == heavy) candidates.emplace(gains[neighbour] += 2 * graph.edge_weights[entry], neighbour);
    }
  }
}

std::vector<idx_t> by_halves(const UndirectedGraph& graph, idx_t parts, const Method& method) {
  const idx_t half = parts / 2;
  const double share = static_cast<double>(half) / parts;
  std::vector<idx_t> sides = bisect(graph, share, method.seed);
  balance(graph, share, sides);

  // A side of a few heavy nodes hands the parts that it cannot fill to the other.
  const auto first_nodes = static_cast<idx_t>(std::count(sides.begin(), sides.end(), 0));
  const idx_t first_parts = std::clamp(half, parts - (graph.num_nodes() - first_nodes), first_nodes);
  const std::vector<idx_t> first = balanced_partition(one_side(graph, sides, 0), first_parts, method);
  const std::vector<idx_t> second = balanced_partition(one_side(graph, sides, 1), parts - first_parts, method);

  auto next_first = first.begin(), next_second = second.begin();
  for (idx_t& side : sides) side = side == 0 ? *next_first++ : first_parts + *next_second++;
  return sides;
}

}  // namespace

std::vector<idx_t> balanced_partition(UndirectedGraph graph, idx_t parts, const Method& method) {
  if (parts == 1 || parts == graph.num_nodes()) {
    std::vector<idx_t> part(graph.num_nodes());
    if (parts > 1) std::iota(part.begin(), part.end(), 0);
    return part;
  }
  if (graph.total_weight() == 0) std::fill(graph.node_weights.begin(), graph.node_weights.end(), 1);
  if (is_safe_at_once(graph, parts)) {
    std::vector<idx_t> part = part_graph(graph, parts, method);
    if (is_even(graph, part, parts)) return part;
  }
  return by_halves(graph, parts, method);
}

}  // namespace weft::metis
