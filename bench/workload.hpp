// A workload builds its inputs on the default device, and returns the step that is timed.
#pragma once

#include <functional>
#include <stdexcept>

#include "weft/weft.hpp"

namespace weft::bench {

using Step = std::function<void()>;

// Thrown by a workload that lacks something that it needs.
struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It returns true, so that it can initialise a constant before main.
bool add_workload(const char* name, Step (*make)());

// Forward and backward, for every input and parameter, from a fixed random cotangent.
Step forward_and_backward(const Arrays& inputs, const Shape& output_shape,
                          const std::function<GpuArray(const Arrays&)>& forward);

// floor(u * u * limit) for uniform u, which crowds towards 0.
GpuArray skewed_ids(Index count, Index limit);

// Its hubs have a few thousand incoming edges.
inline Graph large_graph() {
  constexpr Index nodes = 104'818, edges = 1'150'630;
  const GpuArray sources = randint(0, nodes, {edges});
  return {nodes, sources, skewed_ids(edges, nodes)};
}

}  // namespace weft::bench
