#pragma once

#include <vector>

#include "support/host.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/graph/graph.hpp"

namespace weft::test {

// Random edges among all nodes but the last. Node 0 also receives `hub` edges, and node 1 sends as many.
inline Graph random_graph(Index nodes, Index edges, Index hub = 0) {
  Dice dice;
  std::vector<Index> sources, targets;
  for (Index edge = 0; edge < edges + 2 * hub; ++edge) {
    const bool of_hub = edge < 2 * hub;
    sources.push_back(of_hub && edge % 2 == 0 ? 1 : dice.between(of_hub ? 2 : 0, nodes - 2));
    targets.push_back(of_hub && edge % 2 == 1 ? 0 : dice.between(of_hub ? 2 : 0, nodes - 2));
  }
  return {nodes, array(sources), array(targets)};
}

}  // namespace weft::test
