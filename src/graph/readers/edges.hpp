// The edges that a reader has met so far.
#pragma once

#include <deque>

#include "weft/graph/graph.hpp"

namespace weft {

// Deques grow without copying, so a long list needs no more than its own size.
struct ReadEdges {
  std::deque<Index> sources, targets;

  void add(Index source, Index target) {
    sources.push_back(source);
    targets.push_back(target);
  }
  Index size() const { return std::ssize(sources); }

  // These take the edges, whose ids must be in range.
  Graph take_graph(Index num_nodes, Device device);
  Graph take_bipartite(Index num_sources, Index num_targets, Device device);
};

}  // namespace weft
