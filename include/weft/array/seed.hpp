// Each thread draws random numbers from a stream of its own.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace weft {

/// Restarts this thread's random stream. Threads that have not drawn yet get streams of their own that follow from it.
void seed(std::uint64_t value);

}  // namespace weft
#pragma GCC visibility pop
