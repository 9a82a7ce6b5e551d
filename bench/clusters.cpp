// An epoch of cluster batches, without a model. Partitioning is not timed.
#include "workload.hpp"

namespace weft::bench {
namespace {

Step cluster_epoch() {
  const Graph graph = to_undirected(large_graph()).data.graph();
  const FeaturedGraph data(graph, {{"x", randn({graph.num_nodes(), 64})}});
  ClusterLoader loader(data, partition(graph, 100), {.parts_per_batch = 10, .shuffle = true});
  return [loader, nodes = graph.num_nodes()]() mutable {
    Index rows = 0;
    for (const Subgraph& batch : loader) rows += batch.data.node("x").size(0);
    if (rows != nodes) throw Error("cluster_epoch: the batches do not cover the graph");
  };
}

[[maybe_unused]] const bool clusters_added = add_workload("cluster_epoch", cluster_epoch);

}  // namespace
}  // namespace weft::bench
