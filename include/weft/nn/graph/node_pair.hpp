#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The features of the two sides of a bipartite graph.
struct NodePair {
  /// With a row for each source, and a row for each target. Their widths may differ.
  GpuArray source, target;
};

}  // namespace weft::nn
#pragma GCC visibility pop
