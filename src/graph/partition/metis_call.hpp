// The only calls into METIS. METIS reseeds rand() and takes over SIGTERM and SIGABRT, so use in_child_process.
#pragma once

#include <cstdint>

#include "graph/partition/metis_graph.hpp"

namespace weft::metis {

struct Method {
  std::uint64_t seed = 0;
  bool recursive = false;
};

// Each node's part, for `parts` of at least 2. Parts may be empty, and METIS prints a warning if it has nothing to cut.
std::vector<idx_t> part_graph(const UndirectedGraph& graph, idx_t parts, const Method& method);

// Each node's side, with about `share` of the weight on side 0. A side may be empty, but nothing is printed.
std::vector<idx_t> bisect(const UndirectedGraph& graph, double share, std::uint64_t seed);

}  // namespace weft::metis
