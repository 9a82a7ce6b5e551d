// Two walks over a graph's edges, for float32 and float64. Both evaluate one of edge_functions.inl at every edge and
// every column of the features, and reduce as they go: one over each row's edges, the other over each head's columns.
//
// All arrays are dense. There is at least one edge, but a row may have none.
#pragma once

#include <limits>

#include "kernels/element_functions.hpp"
#include "kernels/graph/attention.hpp"
#include "kernels/reductions.hpp"

namespace weft::kernels {

// An edge's weight is data[slot * stride + head], or data[slot * stride + column] if `by_column`. Null stands for
// `uniform`; a function that reads weights then has one head.
struct EdgeWeights {
  const void* data = nullptr;
  Index stride = 0;
  bool by_column = false;
  double uniform = 1;
};

// The arrays of features are (nodes or edges, heads, width). Those that a function does not read may be null.
struct EdgeOperands {
  Adjacency adjacency;
  Heads heads;
  const void* neighbour;
  const void* own;
  const void* extra;
  EdgeWeights weights;
  double negative_slope;
  bool overwrites_extra;  // with the function's values, in a fold whose `extra` is Extra::of_edge
};

// Where a function reads `extra`. Extra::of_edge is at the edge's slot, and is 0 if the array is null.
enum class Extra { none, of_neighbour, of_edge };

template <bool Own, Extra Where = Extra::none>
struct Reads {
  static constexpr bool reads_own = Own, reads_weight = true;
  static constexpr Extra extra = Where;
};

// edge_functions.inl says which function each of these names.
enum class RowFold { sum, max, min, winners, winner_gradients, slopes };
enum class HeadSum { products, winner_gradients, scores };

template <class T, Reduction R>
inline constexpr T identity_of = R == Reduction::sum   ? 0
                                 : R == Reduction::max ? -std::numeric_limits<T>::infinity()
                                                       : std::numeric_limits<T>::infinity();

namespace fn {
#include "kernels/graph/edge_functions.inl"
}  // namespace fn

// One result of RowFold::sum once more, by a single thread and without overflow on the way. The kernels add up in T,
// and call this for a result that is not finite.
template <class T>
WEFT_HOST_DEVICE T wide_sum_of_messages(const EdgeOperands& in, Index row, Index column) {
  const Adjacency& graph = in.adjacency;
  const auto* weights = static_cast<const T*>(in.weights.data);
  const Index columns = in.heads.count * in.heads.width, own = in.weights.by_column ? column : column / in.heads.width;
  SumOf<T> total = 0;
  for (Index edge = graph.offsets[row]; edge < graph.offsets[row + 1]; ++edge) {
    const Index slot = graph.slots == nullptr ? edge : graph.slots[edge];
    const double weight = weights == nullptr ? in.weights.uniform : weights[slot * in.weights.stride + own];
    if (weight != 0)
      total = total + weight * static_cast<const T*>(in.neighbour)[graph.neighbours[edge] * columns + column];
  }
  return static_cast<T>(total);
}

class SparseKernels {
 public:
  virtual ~SparseKernels() = default;

  // out[r, h, c] = the reduction of the function over r's edges, or 0 if it has none.
  virtual void fold_rows(RowFold fold, DType dtype, const EdgeOperands& operands, void* out) const = 0;
  // out[slot, h] = the sum of the function over the columns of head h.
  virtual void sum_heads(HeadSum sum, DType dtype, const EdgeOperands& operands, void* out) const = 0;
};

}  // namespace weft::kernels
