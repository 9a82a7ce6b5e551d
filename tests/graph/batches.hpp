// For the tests of sampling.
#pragma once

#include <vector>

#include "graph/edge_lists.hpp"
#include "support/test.hpp"
#include "weft/graph/sampling/block.hpp"

namespace weft::test {

using Ids = std::vector<Index>;

inline Ids ids_at(const GpuArray& all, const GpuArray& places) {
  const Ids values = ids(all);
  Ids found = ids(places);
  for (Index& place : found) place = values.at(place);
  return found;
}

// It has loops and repeated edges, and its last node has none.
inline Graph random_multigraph(Index nodes, Index edges) {
  const Device cpu = Device::cpu();
  return {nodes, randint(0, nodes - 1, {edges}, cpu), randint(0, nodes - 1, {edges}, cpu)};
}

inline EdgeType writes() { return {"author", "writes", "paper"}; }
inline EdgeType written_by() { return {"paper", "rev_writes", "author"}; }
inline EdgeType cites() { return {"paper", "cites", "paper"}; }

// Both node types have x, papers have y, and `writes` has w.
inline HeteroGraph random_library(Index authors = 8, Index papers = 12) {
  const GpuArray author = randint(0, authors, {2 * papers}), paper = randint(0, papers - 1, {2 * papers});
  return {{{"author", {authors, {{"x", randn({authors, 3})}}}},
           {"paper", {papers, {{"x", randn({papers, 3})}, {"y", arange(papers) * 10}}}}},
          {{writes(), {Graph::bipartite(authors, papers, author, paper), {{"w", rand({2 * papers})}}}},
           {written_by(), {Graph::bipartite(papers, authors, paper, author)}},
           {cites(), {random_multigraph(papers, 2 * papers)}}}};
}

// Everything that was chosen at random, as one list.
inline Ids choices_in(const MiniBatch& batch) {
  Arrays parts{batch.seeds, batch.links.graph.sources(), batch.links.graph.targets()};
  for (const Block& block : batch.blocks) {
    parts.insert(parts.end(), {block.source_ids, block.edge_ids, block.graph.sources(), block.graph.targets()});
  }
  Ids all;
  for (const GpuArray& part : parts) {
    for (const Index id : ids(part)) all.push_back(id);
  }
  return all;
}

// Those of each batch of the next epoch.
template <class Range>
std::vector<Ids> next_epoch(Range&& loader) {
  std::vector<Ids> epoch;
  for (const MiniBatch& batch : loader) epoch.push_back(choices_in(batch));
  return epoch;
}

}  // namespace weft::test
