#include <map>

#include "autodiff/op_table/table.hpp"
#include "weft/graph/sparse_ops.hpp"

namespace weft::test {
namespace {

// The inputs are the scores, the sources and the targets.
GpuArray over_edges(Operands& in, Index sources, Index targets) {
  return edge_softmax(Graph::bipartite(sources, targets, in[1], in[2]), in[0]);
}

Host softmax_at_targets(const Hosts& in) {
  const auto key = [&](const Position& at) {
    const Position slot = at.with(0, in[2].index_at({at[0]}));
    return std::vector<Index>(slot.begin(), slot.end());
  };
  std::map<std::vector<Index>, Values> groups;
  const Host rank_in_group = tabulate(in[0].shape, [&](const Position& at) {
    Values& group = groups[key(at)];
    group.push_back(in[0].at(at));
    return static_cast<double>(group.size() - 1);
  });
  for (auto& group : groups) group.second = softmax_of(group.second);
  return tabulate(in[0].shape, [&](const Position& at) { return groups[key(at)][rank_in_group.index_at(at)]; });
}

Rows rows() {
  return {
      {"edge_softmax",
       CALL(over_edges(in, 5, 2)),
       {logits({n}), indices({n}, 5), indices({n}, 2)},
       HOST(softmax_at_targets(in)),
       floating},
      {"edge_softmax",
       CALL(over_edges(in, 3, 4)),
       {logits({4, n, 1}), indices({4}, 3), indices({4}, 3)},
       HOST(softmax_at_targets(in)),
       floating},
  };
}

Graph triangle() { return {3, array({0, 1, 2}), array({1, 2, 0})}; }

Refusals refusals() {
  return {
      REFUSAL("edge_softmax", ShapeError, edge_softmax(triangle(), ones({4, 2})), "3", "(4, 2)"),
      REFUSAL("edge_softmax", ShapeError, edge_softmax(triangle(), ones({})), "()"),
  };
}

[[maybe_unused]] const bool added = add_to_table(rows, refusals);

}  // namespace
}  // namespace weft::test
