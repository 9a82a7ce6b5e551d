// The only kind of graph that METIS may see.
#pragma once

#include <metis.h>

#include <limits>
#include <span>
#include <vector>

#include "weft/base/dtype.hpp"

namespace weft::metis {

// The most nodes, edges or total weight. METIS works out up to four times each of them in its own index type.
inline constexpr Index limit = std::numeric_limits<idx_t>::max() / 4;

// ValueError if `count` of `what` is over the limit.
void check_fits(const char* what, Index count);

// In CSR form. Each edge is stored in both directions with one weight, and there are no loops or repeats.
struct UndirectedGraph {
  std::vector<idx_t> offsets = {0}, neighbours = {}, edge_weights = {}, node_weights = {};

  idx_t num_nodes() const { return static_cast<idx_t>(node_weights.size()); }
  Index total_weight() const;
};

// An edge's weight is the number of the given edges that join its ends, either way. Neighbours are in ascending order.
// The caller gives a weight for each node, and has checked the sizes with check_fits.
UndirectedGraph symmetrised(std::span<const Index> sources, std::span<const Index> targets,
                            std::vector<idx_t> node_weights);

// The nodes whose entry of `sides` is `side`, in their order, with the edges between them.
UndirectedGraph one_side(const UndirectedGraph& graph, const std::vector<idx_t>& sides, idx_t side);

}  // namespace weft::metis
