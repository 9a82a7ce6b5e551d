#include "graph/topology.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "array/raw.hpp"
#include "base/counting_sort.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"

namespace weft {
namespace {

using detail::Topology;
using kernels::Id;

// Leaves room for the edge that ends a hub's last piece.
constexpr Index compact_limit = std::numeric_limits<Id>::max() - kernels::piece_length;

GpuArray host_ids(Index count, DType dtype = DType::int32) {
  return raw::empty("Graph", {count}, dtype, Device::cpu());
}

// A copy of `ids` that remembers that all are below `limit`.
GpuArray own_copy(const GpuArray& ids, Index limit, DType dtype, Device device) {
  GpuArray copy = raw::cast(raw::transfer(ids, device), dtype);
  raw::make_writable(copy);
  raw::set_bounds(copy, raw::Bounds{0, limit - 1});
  return copy;
}

// Groups edges by `rows`. The slots are the edges' former places, and the neighbours are taken from there.
AdjacencyArrays group_edges(const GpuArray& rows, Index row_count, const GpuArray& neighbours) {
  const Index edges = rows.size();
  AdjacencyArrays grouped;
  grouped.offsets = host_ids(row_count + 1);
  grouped.slots = host_ids(edges);
  grouped.neighbours = host_ids(edges);
  Id *offsets = raw::data<Id>(grouped.offsets), *slots = raw::data<Id>(grouped.slots);
  counting_sort(raw::data<Id>(rows), edges, row_count, offsets, slots);
  std::transform(slots, slots + edges, raw::data<Id>(grouped.neighbours),
                 [from = raw::data<Id>(neighbours)](Id slot) { return from[slot]; });
  raw::set_bounds(grouped.slots, raw::Bounds{0, edges - 1});

  std::vector<Id> hub_rows, hub_offsets{0}, piece_hubs;
  for (Id row = 0; row < row_count; ++row) {
    const Id degree = offsets[row + 1] - offsets[row];
    if (degree <= kernels::piece_length) continue;
    piece_hubs.insert(piece_hubs.end(), ceil_div(degree, kernels::piece_length), static_cast<Id>(hub_rows.size()));
    hub_rows.push_back(row);
    hub_offsets.push_back(static_cast<Id>(piece_hubs.size()));
  }
  grouped.hub_rows = array(hub_rows, Device::cpu());
  grouped.hub_offsets = array(hub_offsets, Device::cpu());
  grouped.piece_hubs = array(piece_hubs, Device::cpu());
  return grouped;
}

// For each edge, the row that it is in.
GpuArray rows_of(const AdjacencyArrays& grouped) {
  GpuArray rows = host_ids(grouped.neighbours.size());
  Id* first = raw::data<Id>(rows);
  const Id* offsets = raw::data<Id>(grouped.offsets);
  for (Id row = 0; row + 1 < grouped.offsets.size(); ++row)
    std::fill(first + offsets[row], first + offsets[row + 1], row);
  return rows;
}

template <class T>
Endpoints replace_loops(const Endpoints& edges, Index loops) {
  const GpuArray from = raw::cast(edges.sources, dtype_of<T>()), to = raw::cast(edges.targets, dtype_of<T>());
  const T *sources = raw::data<T>(from), *targets = raw::data<T>(to);
  const Index others =
      std::inner_product(sources, sources + from.size(), targets, Index{0}, std::plus<>(), std::not_equal_to<>());
  Endpoints looped{host_ids(others + loops, dtype_of<T>()), host_ids(others + loops, dtype_of<T>())};
  T *new_sources = raw::data<T>(looped.sources), *new_targets = raw::data<T>(looped.targets);
  for (Index edge = 0; edge < from.size(); ++edge) {
    if (sources[edge] == targets[edge]) continue;
    *new_sources++ = sources[edge];
    *new_targets++ = targets[edge];
  }
  std::iota(new_sources, new_sources + loops, 0);
  std::iota(new_targets, new_targets + loops, 0);
  return looped;
}

template <class T>
void count_ids(const GpuArray& ids, const GpuArray& counts) {
  auto* first = raw::data<Index>(counts);
  std::fill_n(first, counts.size(), 0);
  std::for_each_n(raw::data<T>(ids), ids.size(), [first](T id) { ++first[id]; });
}

}  // namespace

kernels::Adjacency AdjacencyArrays::view() const {
  return {.rows = offsets.size() - 1,
          .edges = neighbours.size(),
          .offsets = raw::data<Id>(offsets),
          .neighbours = raw::data<Id>(neighbours),
          .slots = raw::data<Id>(slots),
          .hubs = hub_rows.size(),
          .pieces = piece_hubs.size(),
          .hub_rows = raw::data<Id>(hub_rows),
          .hub_offsets = raw::data<Id>(hub_offsets),
          .piece_hubs = raw::data<Id>(piece_hubs)};
}

AdjacencyArrays AdjacencyArrays::to(Device device) const {
  return {offsets.to(device),  neighbours.to(device),  slots.to(device),
          hub_rows.to(device), hub_offsets.to(device), piece_hubs.to(device)};
}

Topology::Topology(Index num_sources, Index num_targets, const Endpoints& edges, EdgeOrigin origin)
    : num_sources_(num_sources), num_targets_(num_targets), origin_(origin) {
  const DType dtype =
      std::max({num_sources, num_targets, edges.sources.size()}) <= compact_limit ? DType::int32 : DType::int64;
  const auto keep = [&](const GpuArray& ids) {
    return raw::owned(raw::cast(raw::transfer(ids, Device::cpu()), dtype));
  };
  edges_ = {keep(edges.sources), keep(edges.targets)};
}

Endpoints Topology::endpoints(Device device) const {
  return *cache_.get({.variant = device.ordinal(), .arrays = 2}, [&] {
    return Endpoints{own_copy(edges_.sources, num_sources_, DType::int64, device),
                     own_copy(edges_.targets, num_targets_, DType::int64, device)};
  });
}

std::shared_ptr<const Adjacencies> Topology::adjacencies(Device device) const {
  return cache_.get({.variant = device.ordinal(), .arrays = 12}, [&] {
    AdjacencyArrays by_target = group_edges(edges_.targets, num_targets_, edges_.sources);
    const AdjacencyArrays by_source = group_edges(by_target.neighbours, num_sources_, rows_of(by_target));
    const GpuArray edge_ids = std::exchange(by_target.slots, {});
    return Adjacencies{by_target.to(device), by_source.to(device), edge_ids.to(device)};
  });
}

GroupedEdges Topology::grouped(End end, Device device, bool with_slots) const {
  auto both = adjacencies(device);
  kernels::Adjacency view = (end == End::target ? both->by_target : both->by_source).view();
  GpuArray slots = with_slots ? both->edge_ids : GpuArray();
  if (with_slots && end == End::source) {
    // Gathering by the slots themselves would leave their int64 copy remembered.
    slots = *cache_.get({.variant = device.ordinal(), .arrays = 1},
                        [&] { return gather(both->edge_ids, raw::cast(both->by_source.slots, DType::int64)); });
  }
  view.slots = raw::data<Id>(slots);
  return {view, std::move(both), std::move(slots)};
}

GpuArray Topology::degrees(End end, Device device) const {
  return *cache_.get({.variant = 2 * device.ordinal() + (end == End::target ? 1 : 0), .arrays = 1}, [&] {
    const GpuArray& ids = end == End::target ? edges_.targets : edges_.sources;
    const GpuArray counts = host_ids(end == End::target ? num_targets_ : num_sources_, DType::int64);
    (is_compact() ? count_ids<Id> : count_ids<Index>)(ids, counts);
    return raw::transfer(counts, device);
  });
}

std::shared_ptr<const Topology> Topology::with_self_loops() const {
  return cache_.get({.arrays = 2}, [&] {
    const Index loops = std::min(num_sources_, num_targets_);
    return Topology(num_sources_, num_targets_,
                    is_compact() ? replace_loops<Id>(edges_, loops) : replace_loops<Index>(edges_, loops),
                    EdgeOrigin::looped);
  });
}

GpuArray Topology::edges_without_loops() const {
  return *cache_.get({.arrays = 1}, [&] { return nonzero(edges_.sources != edges_.targets); });
}

}  // namespace weft
