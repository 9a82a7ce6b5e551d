#include "graph/topology.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "array/raw.hpp"
#include "base/counting_sort.hpp"
#include "base/shapes.hpp"
#include "kernels/graph/grouping.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/joining.hpp"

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
GpuArray own_copy(const GpuArray& ids, Index limit, DType dtype) {
  GpuArray copy = raw::cast(ids, dtype);
  raw::make_writable(copy);
  raw::set_bounds(copy, raw::Bounds{0, limit - 1});
  return copy;
}

// group_on_gpu and group_on_host do what kernels::GroupingKernels::group_edges says.

AdjacencyArrays group_on_gpu(const GpuArray& rows, Index row_count, const GpuArray& neighbours,
                             const GpuArray& sorted_rows) {
  const Index edges = rows.size(), hubs = kernels::most_hubs(edges);
  const auto ids = [&](Index count) { return raw::empty("Graph", {count}, DType::int32, rows.device()); };
  AdjacencyArrays grouped{ids(row_count + 1),
                          ids(edges),
                          ids(edges),
                          ids(hubs),
                          ids(hubs > 0 ? hubs + 1 : 0),
                          ids(kernels::most_pieces(edges)),
                          {}};
  const auto room = raw::data<Id>;
  raw::backend(rows).grouping->group_edges(
      room(rows), room(neighbours),
      {row_count, edges, room(grouped.offsets), room(grouped.neighbours), room(grouped.slots), room(grouped.hub_rows),
       room(grouped.hub_offsets), room(grouped.piece_hubs)},
      room(sorted_rows));
  if (hubs > 0) grouped.first_hub.emplace(raw::slice(grouped.hub_rows, {0, 0, 1}));
  return grouped;
}

AdjacencyArrays group_on_host(const GpuArray& rows, Index row_count, const GpuArray& neighbours) {
  const Index edges = rows.size();
  AdjacencyArrays grouped;
  grouped.offsets = host_ids(row_count + 1);
  grouped.slots = host_ids(edges);
  grouped.neighbours = host_ids(edges);
  Id *offsets = raw::data<Id>(grouped.offsets), *slots = raw::data<Id>(grouped.slots);
  counting_sort(raw::data<Id>(rows), edges, row_count, offsets, slots);
  std::transform(slots, slots + edges, raw::data<Id>(grouped.neighbours),
                 [from = raw::data<Id>(neighbours)](Id slot) { return from[slot]; });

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

// Groups the edges by target, and then that list by source.
std::pair<AdjacencyArrays, AdjacencyArrays> group_both_ways(const Endpoints& edges, Index sources, Index targets) {
  if (!edges.sources.device().is_gpu()) {
    const AdjacencyArrays by_target = group_on_host(edges.targets, targets, edges.sources);
    return {by_target, group_on_host(by_target.neighbours, sources, rows_of(by_target))};
  }
  const GpuArray sorted_targets = raw::empty_like(edges.targets);
  const AdjacencyArrays by_target = group_on_gpu(edges.targets, targets, edges.sources, sorted_targets);
  return {by_target, group_on_gpu(by_target.neighbours, sources, sorted_targets, raw::empty_like(edges.sources))};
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
  const auto first = first_hub ? first_hub->if_arrived() : std::nullopt;
  const bool has_none = first && *raw::data<Id>(*first) < 0;
  return {.rows = offsets.size() - 1,
          .edges = neighbours.size(),
          .offsets = raw::data<Id>(offsets),
          .neighbours = raw::data<Id>(neighbours),
          .slots = raw::data<Id>(slots),
          .hubs = has_none ? 0 : hub_rows.size(),
          .pieces = has_none ? 0 : piece_hubs.size(),
          .hub_rows = raw::data<Id>(hub_rows),
          .hub_offsets = raw::data<Id>(hub_offsets),
          .piece_hubs = raw::data<Id>(piece_hubs)};
}

Topology::Topology(Index num_sources, Index num_targets, const Endpoints& edges, EdgeOrigin origin,
                   std::optional<WholeGraph> whole)
    : num_sources_(num_sources), num_targets_(num_targets), origin_(origin), whole_(std::move(whole)) {
  const DType dtype =
      std::max({num_sources, num_targets, edges.sources.size()}) <= compact_limit ? DType::int32 : DType::int64;
  const auto keep = [&](const GpuArray& ids) {
    return raw::owned(raw::cast(raw::transfer(ids, edges.sources.device()), dtype));
  };
  edges_ = {keep(edges.sources), keep(edges.targets)};
}

Endpoints Topology::edges(Device device) const {
  if (device == edges_.sources.device()) return edges_;
  return *cache_.get({.variant = device.ordinal(), .arrays = 2}, [&] {
    return Endpoints{raw::transfer_beside_kernels(edges_.sources, device),
                     raw::transfer_beside_kernels(edges_.targets, device)};
  });
}

Endpoints Topology::endpoints(Device device) const {
  return *cache_.get({.variant = device.ordinal(), .arrays = 2}, [&] {
    const Endpoints ids = edges(device);
    return Endpoints{own_copy(ids.sources, num_sources_, DType::int64),
                     own_copy(ids.targets, num_targets_, DType::int64)};
  });
}

std::shared_ptr<const Adjacencies> Topology::adjacencies(Device device) const {
  return cache_.get({.variant = device.ordinal(), .arrays = 12}, [&] {
    auto [by_target, by_source] = group_both_ways(edges(device), num_sources_, num_targets_);
    for (const GpuArray* slots : {&by_target.slots, &by_source.slots})
      raw::set_bounds(*slots, raw::Bounds{0, num_edges() - 1});
    const GpuArray edge_ids = std::exchange(by_target.slots, {});
    return Adjacencies{std::move(by_target), std::move(by_source), edge_ids};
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
    if (device.is_gpu() && is_compact() && num_edges() > 0) {
      const auto both = adjacencies(device);
      const GpuArray& offsets = (end == End::target ? both->by_target : both->by_source).offsets;
      const Index rows = offsets.size() - 1;
      return own_copy(raw::slice(offsets, {0, 1, rows}) - raw::slice(offsets, {0, 0, rows}), num_edges() + 1,
                      DType::int64);
    }
    const Endpoints on_host = edges(Device::cpu());
    const GpuArray& ids = end == End::target ? on_host.targets : on_host.sources;
    const GpuArray counts = host_ids(end == End::target ? num_targets_ : num_sources_, DType::int64);
    (is_compact() ? count_ids<Id> : count_ids<Index>)(ids, counts);
    return raw::transfer(counts, device);
  });
}

std::shared_ptr<const Topology> Topology::with_self_loops() const {
  return cache_.get({.arrays = 2}, [&] {
    const Index loops = std::min(num_sources_, num_targets_);
    if (const Device device = edges_.sources.device(); device.is_gpu()) {
      const GpuArray kept = edges_without_loops(), nodes = arange(loops, edges_.sources.dtype(), device);
      return Topology(num_sources_, num_targets_,
                      {vcat({gather(edges_.sources, kept), nodes}), vcat({gather(edges_.targets, kept), nodes})},
                      EdgeOrigin::looped);
    }
    return Topology(num_sources_, num_targets_,
                    is_compact() ? replace_loops<Id>(edges_, loops) : replace_loops<Index>(edges_, loops),
                    EdgeOrigin::looped);
  });
}

GpuArray Topology::edges_without_loops() const {
  return *cache_.get({.arrays = 1}, [&] { return nonzero(edges_.sources != edges_.targets); });
}

}  // namespace weft
