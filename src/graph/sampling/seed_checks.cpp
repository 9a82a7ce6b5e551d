#include "array/index_plan.hpp"
#include "base/fail.hpp"
#include "graph/fields.hpp"
#include "graph/host_edges.hpp"
#include "graph/sampling/sampler.hpp"

namespace weft {
namespace {

void check_ids(const char* op, const char* what, const HeteroGraph& graph, const std::string& type,
               const GpuArray& ids) {
  const Index nodes = graph.num_nodes({type});
  if (const auto bad = raw::find_bad_index(op, "the seeds", ids, nodes)) {
    fail<IndexError>("{}: {} {} at position {} is out of range for {} nodes{}", op, what, bad->value, bad->position,
                     nodes, type.empty() ? "" : " of type '" + type + "'");
  }
}

}  // namespace

HeteroGraph with_nameless_types(const char* op, const Graph& graph) {
  refuse_bipartite(op, graph);
  return {{{"", NodeSet{graph.num_nodes()}}}, {{EdgeType(), EdgeSet{graph}}}};
}

void check_seeds(const char* op, const HeteroGraph& graph, const NodeType& type, const GpuArray& seeds) {
  if (seeds.ndim() != 1) fail<ShapeError>("{}: the seeds must be a vector, but have shape {}", op, seeds.shape());
  check_ids(op, "seed", graph, type.name, seeds);
}

void check_edge_seed_shapes(const char* op, const EdgeSeeds& seeds) {
  if (seeds.sources.ndim() != 1 || seeds.sources.shape() != seeds.targets.shape()) {
    fail<ShapeError>("{}: the seeds' sources and targets must be vectors of one length, but have shapes {} and {}", op,
                     seeds.sources.shape(), seeds.targets.shape());
  }
  check_field_rows(op, "seed edge", seeds.fields, seeds.sources.size());
  if (seeds.negatives < 0) fail<ValueError>("{}: negatives must be at least 0, not {}", op, seeds.negatives);
}

void check_seeds(const char* op, const HeteroGraph& graph, const EdgeType& type, const EdgeSeeds& seeds) {
  graph.graph(type);
  check_edge_seed_shapes(op, seeds);
  check_ids(op, "seed source", graph, type.source, seeds.sources);
  check_ids(op, "seed target", graph, type.target, seeds.targets);

  if (!seeds.reverse_relation) return;
  if (seeds.exclude != Exclude::seeds_and_reverses || type == EdgeType()) {
    fail<ValueError>(
        "{}: a reverse_relation goes with Exclude::seeds_and_reverses on a HeteroGraph, but this is not that case", op);
  }
  const EdgeType& reverse = *seeds.reverse_relation;
  graph.graph(reverse);
  if (reverse.source != type.target || reverse.target != type.source) {
    fail<ValueError>("{}: the reverse_relation must lead from '{}' to '{}', not from '{}' to '{}'", op, type.target,
                     type.source, reverse.source, reverse.target);
  }
}

}  // namespace weft
