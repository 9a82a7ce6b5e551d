// For the tests of running out of memory. A device that is merely full fails only what its pool has not cached.
#pragma once

#include "base/export.hpp"
#include "weft/base/dtype.hpp"

namespace weft::kernels {

// Makes the allocation of this number, counted from 1 over all pools and threads, throw OutOfMemory; 0 means none.
// Returns whether the one that was chosen before is still to come.
WEFT_EXPORT bool fail_pool_allocation(Index number);

}  // namespace weft::kernels
