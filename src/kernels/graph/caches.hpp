// Lets release_cached_memory reach the caches of graphs, which lie in a higher layer.
#pragma once

#include <atomic>

namespace weft::kernels {

// Null until a graph has cached something.
inline std::atomic<void (*)()> clear_graph_caches = nullptr;

}  // namespace weft::kernels
