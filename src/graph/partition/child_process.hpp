#pragma once

#include <functional>

#include "graph/partition/metis_graph.hpp"

namespace weft::metis {

// The `count` values of work(), which runs in a forked copy of this process. So it cannot touch the program's signal
// handlers or its rand(), and calls on several threads need not take turns.
std::vector<idx_t> in_child_process(idx_t count, const std::function<std::vector<idx_t>()>& work);

}  // namespace weft::metis
