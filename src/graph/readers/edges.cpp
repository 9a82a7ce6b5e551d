#include "graph/readers/edges.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "array/raw.hpp"

namespace weft {
namespace {

// On the CPU, where a graph keeps its edges, and as narrow as it keeps them.
GpuArray take_ids(std::deque<Index>& ends, Index nodes) {
  const std::deque<Index> taken = std::exchange(ends, {});
  GpuArray ids = raw::empty("Graph", {taken.size()}, nodes <= INT32_MAX ? DType::int32 : DType::int64, Device::cpu());
  if (ids.dtype() == DType::int32) {
    std::copy(taken.begin(), taken.end(), raw::data<std::int32_t>(ids));
  } else {
    std::copy(taken.begin(), taken.end(), raw::data<Index>(ids));
  }
  return ids;
}

}  // namespace

Graph ReadEdges::take_graph(Index num_nodes, Device device) {
  return Graph(num_nodes, take_ids(sources, num_nodes), take_ids(targets, num_nodes)).to(device);
}

Graph ReadEdges::take_bipartite(Index num_sources, Index num_targets, Device device) {
  return Graph::bipartite(num_sources, num_targets, take_ids(sources, num_sources), take_ids(targets, num_targets))
      .to(device);
}

}  // namespace weft
