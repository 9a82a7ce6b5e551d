// Builds an Adjacency on the device that will walk it.
#pragma once

#include "kernels/graph/attention.hpp"

namespace weft::kernels {

// Bounds for any graph of this many edges.
constexpr Index most_hubs(Index edges) { return edges / (piece_length + 1); }
constexpr Index most_pieces(Index edges) { return most_hubs(edges) == 0 ? 0 : edges / piece_length + most_hubs(edges); }

// The arrays of an Adjacency, with room for those bounds. The lists of hubs are null if there can be none.
struct AdjacencyRoom {
  Index rows, edges;
  Id *offsets, *neighbours, *slots, *hub_rows, *hub_offsets, *piece_hubs;
};

class GroupingKernels {
 public:
  virtual ~GroupingKernels() = default;
  // Groups edges by their `rows`, and keeps their order within each. The slots are the edges' former places, and the
  // neighbours are taken from there. `sorted_rows` gets the row of each grouped edge.
  virtual void group_edges(const Id* rows, const Id* neighbours, const AdjacencyRoom& out, Id* sorted_rows) const = 0;
};

}  // namespace weft::kernels
