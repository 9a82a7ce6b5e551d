#include "graph/partition/metis_graph.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/fail.hpp"

namespace weft::metis {

void check_fits(const char* what, Index count) {
  if (count <= limit) return;
  fail<ValueError>("partition: {} is {}, but METIS, built with {}-bit indices, takes at most {}", what, count,
                   IDXTYPEWIDTH, limit);
}

Index UndirectedGraph::total_weight() const {
  return std::accumulate(node_weights.begin(), node_weights.end(), Index{0});
}

UndirectedGraph symmetrised(std::span<const Index> sources, std::span<const Index> targets,
                            std::vector<idx_t> node_weights) {
  UndirectedGraph graph{.node_weights = std::move(node_weights)};
  const auto for_each_direction = [&](const auto& visit) {
    for (std::size_t edge = 0; edge < sources.size(); ++edge) {
      if (sources[edge] == targets[edge]) continue;
      visit(sources[edge], targets[edge]);
      visit(targets[edge], sources[edge]);
    }
  };
  std::vector<idx_t> starts(graph.num_nodes() + 1);
  for_each_direction([&](Index from, Index) { ++starts[from]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<idx_t>& neighbours = graph.neighbours;
  neighbours.resize(starts.back());
  for_each_direction([&](Index from, Index to) { neighbours[--starts[from]] = static_cast<idx_t>(to); });

  // Each run of one neighbour shrinks, in place, to one entry.
  idx_t kept = 0;
  for (idx_t node = 0; node < graph.num_nodes(); ++node) {
    std::sort(neighbours.begin() + starts[node], neighbours.begin() + starts[node + 1]);
    for (idx_t entry = starts[node]; entry < starts[node + 1]; ++entry) {
      if (entry > starts[node] && neighbours[entry] == neighbours[kept - 1]) {
        ++graph.edge_weights.back();
      } else {
        neighbours[kept++] = neighbours[entry];
        graph.edge_weights.push_back(1);
      }
    }
    graph.offsets.push_back(kept);
  }
  neighbours.resize(kept);
  return graph;
}

UndirectedGraph one_side(const UndirectedGraph& graph, const std::vector<idx_t>& sides, idx_t side) {
  std::vector<idx_t> numbers(graph.num_nodes());
  std::transform_exclusive_scan(sides.begin(), sides.end(), numbers.begin(), idx_t{0}, std::plus<>(),
                                [&](idx_t own) -> idx_t { return own == side; });
  UndirectedGraph kept;
  for (idx_t node = 0; node < graph.num_nodes(); ++node) {
    if (sides[node] != side) continue;
    for (idx_t entry = graph.offsets[node]; entry < graph.offsets[node + 1]; ++entry) {
      if (sides[graph.neighbours[entry]] != side) continue;
      kept.neighbours.push_back(numbers[graph.neighbours[entry]]);
      kept.edge_weights.push_back(graph.edge_weights[entry]);
    }
    kept.offsets.push_back(static_cast<idx_t>(kept.neighbours.size()));
    kept.node_weights.push_back(graph.node_weights[node]);
  }
  return kept;
}

}  // namespace weft::metis
