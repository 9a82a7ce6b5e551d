// Parallel passes over a graph's rows, in which many threads share a hub.
#pragma once

#include <algorithm>

#include "kernels/cpu/accumulate.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/graph/attention.hpp"

namespace weft::kernels::cpu {

inline Index slot_of(const Adjacency& graph, Index edge) { return graph.slots == nullptr ? edge : graph.slots[edge]; }

// Some or all of a row's edges.
struct Stretch {
  Index row, begin, end;
};

// body(stretch, total) writes `width` values for a stretch. F combines those of a row into its part of `totals`.
template <class F, class T, class Body>
struct Pass {
  T* totals;
  Index width;
  Body body;
};

template <class F, class T, class Body>
Pass<F, T, Body> pass(T* totals, Index width, Body body) {
  return {totals, width, body};
}

template <class F, class T, class Body>
void pass_over_hubs(const Adjacency& graph, Index edge_work, const Pass<F, T, Body>& pass) {
  const Index width = pass.width;
  const Scratch<T> partials(backend().pool, graph.pieces * width);
  parallel_for(graph.pieces, edge_work * piece_length, [&](Index first, Index last) {
    for (Index piece = first; piece < last; ++piece) {
      const Index hub = graph.piece_hubs[piece], row = graph.hub_rows[hub];
      const Index begin = graph.offsets[row] + (piece - graph.hub_offsets[hub]) * piece_length;
      const Index end = std::min<Index>(begin + piece_length, graph.offsets[row + 1]);
      pass.body(Stretch{row, begin, end}, partials.data() + piece * width);
    }
  });
  parallel_for(graph.hubs, graph.pieces / graph.hubs * width, [&](Index first, Index last) {
    for (Index hub = first; hub < last; ++hub) {
      // In pairs, so that the error of a sum grows only with the logarithm of its length.
      T* pieces = partials.data() + graph.hub_offsets[hub] * width;
      for (Index count = graph.hub_offsets[hub + 1] - graph.hub_offsets[hub]; count > 1; count -= count / 2) {
        accumulate<F>(pieces, pieces + (count - count / 2) * width, count / 2 * width);
      }
      std::copy_n(pieces, width, pass.totals + graph.hub_rows[hub] * width);
    }
  });
}

// Runs the passes in order on each row, so that each may read the row's totals from those before it.
// An ordinary row goes through all of them while it is in the cache.
template <class... Passes>
void pass_over_rows(const Adjacency& graph, Index edge_work, const Passes&... passes) {
  parallel_for(graph.rows, (graph.edges / graph.rows + 1) * edge_work, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      const Stretch edges{row, graph.offsets[row], graph.offsets[row + 1]};
      if (edges.end - edges.begin <= piece_length) (passes.body(edges, passes.totals + row * passes.width), ...);
    }
  });
  if (graph.hubs > 0) (pass_over_hubs(graph, edge_work, passes), ...);
}

}  // namespace weft::kernels::cpu
