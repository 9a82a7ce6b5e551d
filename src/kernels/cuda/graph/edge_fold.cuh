// The one walk over a graph's edges that all graph kernels share: out[row, column] reduces a term of each edge.
//
// A Term is built from its Arguments for one row and column, and has:
// - Reducer, which combines the edges' values, or Discard if they have none;
// - load(edge), which only reads memory, so that the loads of several edges can be in flight together;
// - use(edge, loaded), which gives the edge's value and may write to memory that is the edge's own;
// - store(value), for the row's result.
#pragma once

#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/graph/attention.hpp"

namespace weft::kernels::cuda {

template <class T>
using Add = Sum<T, T>;

inline __device__ Id slot_of(const Id* slots, Id edge) { return slots != nullptr ? slots[edge] : edge; }

// Calls visitor.operator()<T, N>() with the largest N for which each head of the arrays is made of Pack<T, N>.
template <class Visitor, class... Pointers>
void visit_features(DType dtype, Heads heads, const Visitor& visitor, Pointers... arrays) {
  visit_float(dtype, [&]<class T>() {
    if (heads.width % pack_size<T> == 0 && are_aligned<T>(arrays...))
      return visitor.template operator()<T, pack_size<T>>();
    visitor.template operator()<T, 1>();
  });
}

template <class T, int N>
WEFT_HOST_DEVICE const Pack<T, N>* as_packs(const void* data) {
  return static_cast<const Pack<T, N>*>(data);
}

// The Reducer of a Term whose edges have no value.
struct Discard {
  struct Value {};
  __device__ Value identity() const { return {}; }
  __device__ Value combine(Value /*a*/, Value /*b*/) const { return {}; }
};

// A task is a piece of a hub, whose value goes to `partials`, or a row that is no hub. Pieces take longest, so they
// come first.
template <class Term>
struct FoldEdges {
  using Value = typename Term::Reducer::Value;
  static constexpr int batch = 4;
  static constexpr bool has_result = !std::is_empty_v<Value>;

  typename Term::Arguments arguments;
  Adjacency adjacency;
  Team team;
  Value* partials;

  __device__ void operator()() const {
    const typename Term::Reducer reducer = {};
    for (const Index item : team.items(adjacency.pieces + adjacency.rows)) {
      const Team::Place place = team.place(item);
      const bool is_piece = place.task < adjacency.pieces;
      const Id hub = is_piece ? adjacency.piece_hubs[place.task] : 0;
      if (hub < 0) continue;
      const Index row = is_piece ? adjacency.hub_rows[hub] : place.task - adjacency.pieces;
      const Id skipped = is_piece ? (static_cast<Id>(place.task) - adjacency.hub_offsets[hub]) * piece_length : 0;
      const Id begin = adjacency.offsets[row] + skipped, remaining = adjacency.offsets[row + 1] - begin;
      if (!is_piece && remaining > piece_length) continue;

      const Term term(arguments, row, place.active ? place.column : 0);
      const int steps = place.active ? team.share_of(std::min(remaining, Id{piece_length})) : 0;
      Value value = reducer.identity();
      for (int step = 0; step < steps; step += batch) {
        // A short batch repeats its last load, which is cheaper than a branch between the loads.
        const auto edge = [&](int i) { return begin + team.row() + std::min(step + i, steps - 1) * team.rows(); };
        decltype(term.load(0)) loaded[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i) loaded[i] = term.load(edge(i));
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (step + i < steps) value = reducer.combine(value, term.use(edge(i), loaded[i]));
        }
      }
      if constexpr (has_result) {
        value = team.combine(value, reducer);
        if (!place.active || team.row() != 0) continue;
        if (is_piece) {
          partials[place.task * team.width() + place.column] = value;
        } else {
          term.store(value);
        }
      }
    }
  }
};

template <class Term>
struct FoldPieces {
  using Value = typename Term::Reducer::Value;

  typename Term::Arguments arguments;
  Adjacency adjacency;
  Team team;
  const Value* partials;

  __device__ void operator()() const {
    const typename Term::Reducer reducer = {};
    for (const Index item : team.items(adjacency.hubs)) {
      const Team::Place place = team.place(item);
      if (adjacency.hub_rows[place.task] < 0) continue;
      const Id begin = adjacency.hub_offsets[place.task];
      const int steps = place.active ? team.share_of(adjacency.hub_offsets[place.task + 1] - begin) : 0;
      Value value = reducer.identity();
#pragma unroll 4
      for (int step = 0; step < steps; ++step) {
        const Id piece = begin + team.row() + step * team.rows();
        value = reducer.combine(value, partials[piece * team.width() + place.column]);
      }
      value = team.combine(value, reducer);
      if (place.active && team.row() == 0) Term(arguments, adjacency.hub_rows[place.task], place.column).store(value);
    }
  }
};

template <class Term>
void fold_edges(Context& context, const Adjacency& adjacency, Index columns,
                const typename Term::Arguments& arguments) {
  using Kernel = FoldEdges<Term>;
  using Value = typename Kernel::Value;
  const Scratch<Value> partials(context.pool(), Kernel::has_result ? adjacency.pieces * columns : 0);
  const Team for_row(columns, adjacency.edges / adjacency.rows / 2, warp_size);
  launch(context, for_row.grid<Value>(context, adjacency.pieces + adjacency.rows),
         Kernel{arguments, adjacency, for_row, partials.data()});
  if constexpr (Kernel::has_result) {
    if (adjacency.hubs == 0) return;
    const Team for_hub(columns, adjacency.pieces / Kernel::batch, max_block_size);
    launch(context, for_hub.grid<Value>(context, adjacency.hubs),
           FoldPieces<Term>{arguments, adjacency, for_hub, partials.data()});
  }
}

}  // namespace weft::kernels::cuda
