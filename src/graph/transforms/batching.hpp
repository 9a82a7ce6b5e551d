#pragma once

#include "weft/graph/transforms/batching.hpp"

namespace weft {

// Throws, in the name of `op`, what batch_graphs would.
void check_batchable(const char* op, const std::vector<FeaturedGraph>& graphs);

}  // namespace weft
