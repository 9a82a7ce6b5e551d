#pragma once

#include "weft/graph/transforms/batching.hpp"

namespace weft {

// Makes the checks of batch_graphs. `op` names the caller in errors.
void check_batchable(const char* op, const std::vector<FeaturedGraph>& graphs);

}  // namespace weft
