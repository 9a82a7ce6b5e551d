#include "weft/graph/graph.hpp"

#include "array/index_plan.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "graph/topology.hpp"
#include "kernels/backend.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

void check_ends(const char* end, const GpuArray& ids, Index nodes) {
  if (nodes < 0) fail<ValueError>("Graph: the number of nodes must be at least 0, not {}", nodes);
  if (const auto bad = raw::find_bad_index("Graph", "node ids", ids, nodes)) {
    fail<IndexError>("Graph: {} {} of edge {} is out of range for {} nodes", end, bad->value, bad->position, nodes);
  }
}

}  // namespace

Graph::Graph(std::shared_ptr<const detail::Topology> topology, Device device, bool has_two_kinds)
    : topology_(std::move(topology)), device_(device), has_two_kinds_(has_two_kinds) {}

Graph::Graph() : Graph(std::make_shared<detail::Topology>(0, 0, Endpoints{}), Device::cpu(), false) {}

Graph::Graph(Index num_nodes, const GpuArray& sources, const GpuArray& targets)
    : Graph(with_two_kinds(bipartite(num_nodes, num_nodes, sources, targets), false)) {}

Graph Graph::from_edge_index(Index num_nodes, const GpuArray& edge_index) {
  if (edge_index.ndim() != 2 || edge_index.size(0) != 2) {
    fail<ShapeError>("Graph: the edge index must have shape (2, edges), not {}", edge_index.shape());
  }
  return {num_nodes, select(edge_index, 0, 0), select(edge_index, 0, 1)};
}

Graph Graph::bipartite(Index num_sources, Index num_targets, const GpuArray& sources, const GpuArray& targets) {
  if (sources.ndim() != 1 || sources.shape() != targets.shape()) {
    fail<ShapeError>("Graph: sources and targets must be vectors of one length, but have shapes {} and {}",
                     sources.shape(), targets.shape());
  }
  check_ends("source", sources, num_sources);
  check_ends("target", targets, num_targets);
  return {std::make_shared<detail::Topology>(num_sources, num_targets, Endpoints{sources, targets}), sources.device(),
          true};
}

Index Graph::num_nodes() const {
  if (is_bipartite()) {
    fail<ValueError>("num_nodes: the graph is bipartite, with {} and {}; use num_sources or num_targets",
                     pluralize(num_sources(), "source"), pluralize(num_targets(), "target"));
  }
  return num_sources();
}

Index Graph::num_sources() const { return topology_->num_sources(); }
Index Graph::num_targets() const { return topology_->num_targets(); }
Index Graph::num_edges() const { return topology_->num_edges(); }

GpuArray Graph::sources() const { return topology_->endpoints(device_).sources; }
GpuArray Graph::targets() const { return topology_->endpoints(device_).targets; }

Graph Graph::to(Device device) const {
  kernels::backend(device);  // fails now rather than at the first use
  return {topology_, device, has_two_kinds_};
}

}  // namespace weft
