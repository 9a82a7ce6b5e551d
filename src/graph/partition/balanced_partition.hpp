#pragma once

#include "graph/partition/metis_call.hpp"

namespace weft::metis {

// Each node's part. There are at most as many parts as nodes; none is empty, and their weights are about equal.
std::vector<idx_t> balanced_partition(UndirectedGraph graph, idx_t parts, const Method& method);

}  // namespace weft::metis
