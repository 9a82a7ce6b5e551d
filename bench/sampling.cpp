// Loading without a model: an epoch of sampled neighbourhoods and their features.
#include "workload.hpp"

namespace weft::bench {
namespace {

Step sample_epoch() {
  const Graph graph = large_graph();
  FeatureStore store;
  store.add(FeatureKey::node("x"), randn({graph.num_nodes(), 64}, DType::float32, Device::cpu()));
  NeighborLoader loader(graph, arange(graph.num_nodes()), store,
                        {.fanouts = {10, 10}, .batch_size = 1024, .shuffle = true, .node_features = {"x"}});
  return [loader]() mutable {
    for ([[maybe_unused]] const MiniBatch& batch : loader) {
    }
  };
}

[[maybe_unused]] const bool sampling_added = add_workload("sample_epoch", sample_epoch);

}  // namespace
}  // namespace weft::bench
