// The sparse kernels, called on arrays. Nothing here is recorded.
#pragma once

#include <optional>

#include "graph/topology.hpp"
#include "kernels/graph/sparse.hpp"

namespace weft {

// Whether the kernels over a graph's edges take it with these values.
bool has_edge_kernels(const Graph& graph, const GpuArray& values);

// A walk over the edges, grouped by their node at `end`. The arrays are of one float dtype, on one device, and those of
// features are (nodes or edges, heads, width). See kernels::EdgeOperands.
struct EdgePass {
  End end;
  GpuArray neighbour;
  std::optional<GpuArray> own = {}, extra = {};
  std::optional<GpuArray> weights = {};  // (edges, heads); or (1, heads, width), for the same in each edge
  double uniform_weight = 1;             // without `weights`
  double negative_slope = 0;
  bool neighbour_is_edge = false;  // `neighbour` has a row for each edge
  bool overwrites_extra = false;   // which must be dense, and the caller's alone
};

// (nodes at `end`, heads, width)
GpuArray fold_rows(kernels::RowFold fold, const Graph& graph, EdgePass pass);
// (edges, heads)
GpuArray sum_heads(kernels::HeadSum sum, const Graph& graph, EdgePass pass);

}  // namespace weft
