// Which columns of an edge list hold what.
#pragma once

#include <optional>

#include "io/text/rows.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft {

struct EdgeColumns {
  Index source = 0, target = 1;
  std::optional<Index> weight = {};
  // Whether the ids are text.
  bool text_sources = false, text_targets = false;
  // Whether the sources may be the rows' labels, unless one repeats.
  bool may_be_labels = false;
};

// Finds the header too, and starts the rows. `is_declared` says that a comment of KONECT's or SNAP's calls them edges.
EdgeColumns find_edge_columns(io::Rows& rows, const EdgeListOptions& options, bool is_declared);

}  // namespace weft
