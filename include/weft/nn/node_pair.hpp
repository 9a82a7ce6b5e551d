#pragma once

#include "weft/array/gpu_array.hpp"

namespace weft::nn {

/// The features of the two sides of a bipartite graph.
struct NodePair {
  GpuArray source, target;
};

}  // namespace weft::nn
