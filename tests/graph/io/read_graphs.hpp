// Assertions on the graphs that readers give.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "io/text_files.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft::test::reading {

using Pairs = std::vector<std::pair<Index, Index>>;
using Strings = std::vector<std::string>;

inline Pairs pairs_of(const Graph& graph) {
  const auto sources = graph.sources().to_vector<Index>(), targets = graph.targets().to_vector<Index>();
  Pairs pairs;
  for (std::size_t i = 0; i < sources.size(); ++i) pairs.emplace_back(sources[i], targets[i]);
  return pairs;
}

// Nodes, edges, loops, and the pairs of nodes that have an edge each way.
using Counts = std::vector<Index>;
inline Counts counts_of(const Graph& graph) {
  Pairs pairs = pairs_of(graph);
  std::sort(pairs.begin(), pairs.end());
  Index loops = 0, mutual = 0;
  for (const auto& [from, to] : pairs) {
    loops += from == to ? 1 : 0;
    mutual += from < to && std::binary_search(pairs.begin(), pairs.end(), std::pair(to, from)) ? 1 : 0;
  }
  return {graph.num_nodes(), graph.num_edges(), loops, mutual};
}

}  // namespace weft::test::reading
