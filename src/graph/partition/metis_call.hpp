// The one door to METIS. METIS reseeds rand() and takes over SIGTERM and SIGABRT, so call it in_child_process.
#pragma once

#include <cstdint>

#include "graph/partition/metis_graph.hpp"

namespace weft::metis {

struct Method {
  std::uint64_t seed = 0;
  bool recursive = false;
};

// Each node's part, of at least two. Parts may be empty, and METIS prints a complaint if that leaves it nothing to cut.
std::vector<idx_t> cut_at_once(const UndirectedGraph& graph, idx_t parts, const Method& method);

// Each node's side, with about `share` of the weight on side 0. A side may be empty, but nothing is printed.
std::vector<idx_t> bisect(const UndirectedGraph& graph, double share, std::uint64_t seed);

}  // namespace weft::metis
