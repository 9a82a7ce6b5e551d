#include "kernels/graph/grouping.hpp"

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sorting.hpp"
#include "kernels/reductions.hpp"

namespace weft::kernels::cuda {
namespace {

// The first number below `count` for which `holds` is true, or else `count`. It is true for all the later ones too.
template <class Predicate>
__device__ Index first_where(Index count, const Predicate& holds) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = (low + high) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// A tally counts hubs in its upper half and their pieces in its lower one, so that one running sum serves both.
constexpr Index one_hub = Index{1} << 32;

struct NumberEdges {
  Index edges;
  Id* numbers;

  __device__ void operator()() const {
    for (const Index edge : grid_stride(edges)) numbers[edge] = static_cast<Id>(edge);
  }
};

struct ListRows {
  const Id *sorted_rows, *neighbours;
  AdjacencyRoom out;
  Index* tallies;  // for each row, or null

  __device__ Index start_of(Index row) const {
    return first_where(out.edges, [&](Index edge) { return sorted_rows[edge] >= row; });
  }

  __device__ void operator()() const {
    for (const Index edge : grid_stride(out.edges)) out.neighbours[edge] = neighbours[out.slots[edge]];
    for (const Index row : grid_stride(out.rows + 1)) {
      const Index start = start_of(row);
      out.offsets[row] = static_cast<Id>(start);
      if (tallies == nullptr || row == out.rows) continue;
      const bool is_hub = start + piece_length < out.edges && sorted_rows[start + piece_length] == row;
      tallies[row] = is_hub ? one_hub + ceil_div(start_of(row + 1) - start, piece_length) : 0;
    }
  }
};

struct ListHubs {
  const Index* totals;  // of the tallies, up to and with each row
  Index hubs, pieces;
  AdjacencyRoom out;

  __device__ void operator()() const {
    for (const Index hub : grid_stride(hubs + 1)) {
      const Index row = first_where(out.rows, [&](Index r) { return totals[r] / one_hub > hub; });
      out.hub_offsets[hub] = row > 0 ? static_cast<Id>(totals[row - 1] % one_hub) : 0;
      if (hub < hubs) out.hub_rows[hub] = row < out.rows ? static_cast<Id>(row) : -1;
    }
    for (const Index piece : grid_stride(pieces)) {
      const Index row = first_where(out.rows, [&](Index r) { return totals[r] % one_hub > piece; });
      out.piece_hubs[piece] = row < out.rows ? static_cast<Id>(totals[row] / one_hub - 1) : -1;
    }
  }
};

class Grouping final : public GroupingKernels {
 public:
  Grouping(Context& context, const ReductionKernels& reductions) : context_(context), reductions_(reductions) {}

  void group_edges(const Id* rows, const Id* neighbours, const AdjacencyRoom& out, Id* sorted_rows) const override {
    const Scratch<Id> numbers(context_.pool(), out.edges);
    launch(context_, grid_for(context_, out.edges), NumberEdges{out.edges, numbers.data()});
    sort_pairs(context_, NarrowPairSort{reinterpret_cast<const std::uint32_t*>(rows),
                                        reinterpret_cast<std::uint32_t*>(sorted_rows), numbers.data(), out.slots,
                                        out.edges, bits_below(out.rows)});
    const Index hubs = most_hubs(out.edges), pieces = most_pieces(out.edges);
    const Scratch<Index> tallies(context_.pool(), hubs > 0 ? out.rows : 0);
    launch(context_, grid_for(context_, std::max(out.edges, out.rows + 1)),
           ListRows{sorted_rows, neighbours, out, tallies.data()});
    if (hubs == 0) return;
    reductions_.cumsum(DType::int64, {1, out.rows, 1}, tallies.data(), tallies.data());
    launch(context_, grid_for(context_, pieces), ListHubs{tallies.data(), hubs, pieces, out});
  }

 private:
  Context& context_;
  const ReductionKernels& reductions_;
};

}  // namespace

const GroupingKernels& make_grouping(Context& context, const ReductionKernels& reductions) {
  return *new Grouping(context, reductions);
}

}  // namespace weft::kernels::cuda
