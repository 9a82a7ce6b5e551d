// The passes of fused graph attention, for float32 and float64. graph/ops/attention.cpp runs them in order.
//
// All arrays are dense. "Edge values" are (edges, heads), in the order of the edges in `by_target`. There is at least
// one edge, but a row may have none.
#pragma once

#include <cstdint>

#include "kernels/philox.hpp"

namespace weft::kernels {

using Id = std::int32_t;

// A row with more edges than this is a hub. It is cut into pieces of this many edges, the last one shorter, so that
// many threads can share it.
inline constexpr Id piece_length = 256;

// A graph's edges, grouped by their node at one end.
struct Adjacency {
  Index rows, edges;
  const Id* offsets;     // rows + 1: row r has the edges from offsets[r] to offsets[r + 1]
  const Id* neighbours;  // for each edge, the node at its other end
  const Id* slots;       // for each edge, its row among the edge values; null where that is its own position

  // The host does not wait to learn a GPU's counts, so there these may be bounds. The spare hubs then have the row -1,
  // and the spare pieces the hub -1.
  Index hubs, pieces;
  const Id* hub_rows;     // for each hub, its row
  const Id* hub_offsets;  // hubs + 1: hub k has the pieces from hub_offsets[k] to hub_offsets[k + 1]
  const Id* piece_hubs;   // for each piece, its hub
};

// Node features are (nodes, heads, width).
struct Heads {
  Index count, width;
};

// The attention of an edge e from s to t, in each head, is the softmax over t's edges of
// leaky_relu(source_scores[s] + target_scores[t] + edge_scores[edge_ids[e]]), or 0 if those are all -infinity.
// The edge's weight is its attention after dropout, which uses element edge_ids[e] * heads + head of the mask.
//
// For a plain softmax of the edge scores, weigh_edges also takes null for the nodes' scores and no dropout. It then
// writes each weight where its edge score lies.
struct AttentionScores {
  Adjacency by_target;
  const Id* edge_ids;  // for each edge of by_target, its place in the caller's graph
  Index heads;
  const void* source_scores;  // (sources, heads)
  const void* target_scores;  // (targets, heads)
  const void* edge_scores;    // (edges, heads), or null
  double negative_slope;
  DropoutMask dropout;
};

template <class T>
WEFT_HOST_DEVICE T leaky_slope(T score, T negative_slope) {
  return score > 0 ? T{1} : negative_slope;
}

class AttentionKernels {
 public:
  virtual ~AttentionKernels() = default;

  // scores[side, n, h] = features[n, h, :] . vectors[side][h, :], for the two sides: source and target.
  virtual void score_nodes(DType dtype, Index nodes, Heads heads, const void* features, const void* const vectors[2],
                           void* scores) const = 0;
  // Given the gradient of `scores`, adds to that of `features` and writes that of the vectors, as (2, heads, width).
  virtual void score_nodes_backward(DType dtype, Index nodes, Heads heads, const void* features,
                                    const void* const vectors[2], const void* d_scores, void* d_features,
                                    void* d_vectors) const = 0;

  // Writes the weights as edge values. `norms` has room for 2 * targets * heads values, in which the back end saves
  // its own statistics of each softmax for weigh_edges_backward.
  virtual void weigh_edges(DType dtype, const AttentionScores& scores, void* norms, void* weights) const = 0;
  // On entry the edge values hold each weight times its gradient; on return, the gradient of each edge's score before
  // leaky_relu. Their sum for each target goes to `d_target_scores`.
  virtual void weigh_edges_backward(DType dtype, const AttentionScores& scores, const void* norms, void* edge_values,
                                    void* d_target_scores) const = 0;

  // out[r, h, :] = the sum over r's edges of weights[slot, h] * features[neighbour, h, :].
  // If `own` is not null, each weight is then multiplied in place by own[r, h, :] . features[neighbour, h, :].
  virtual void aggregate(DType dtype, const Adjacency& adjacency, Heads heads, void* weights, const void* features,
                         const void* own, void* out) const = 0;
  // out[r, h] = the sum over r's edges of edge_values[slot, h].
  virtual void sum_edges(DType dtype, const Adjacency& adjacency, Index heads, const void* edge_values,
                         void* out) const = 0;
};

}  // namespace weft::kernels
