#include "weft/graph/loaders/feature_fetcher.hpp"

#include <utility>

#include "graph/loaders/feature.hpp"
#include "kernels/backend.hpp"

namespace weft {
namespace {

const char* const fetcher_op = "FeatureFetcher";

using Names = std::vector<std::string>;

FeatureKey key_of(const std::string& name, const std::string& type) { return FeatureKey::node(name, NodeType{type}); }
FeatureKey key_of(const std::string& name, const EdgeType& type) { return FeatureKey::edge(name, type); }
Index count_of(const NodeSet& nodes) { return nodes.count; }
Index count_of(const EdgeSet& edges) { return edges.graph.num_edges(); }

// `sets` are a graph's node sets or its edge sets.
template <class Sets>
void check_each_type(const char* caller, const FeatureStore& store, const std::string& name, const Sets& sets) {
  std::map<FeatureKey, Index> counts;
  for (const auto& [type, set] : sets) counts.emplace(key_of(name, type), count_of(set));
  const FeatureKey example = counts.empty() ? key_of(name, typename Sets::key_type()) : counts.begin()->first;
  bool found = false;
  for (const FeatureKey& key : store.keys()) {
    if (key.kind != example.kind || key.name != name || key.type.empty()) continue;
    if (!counts.contains(key)) fail<KeyError>("{}: the store has {}, but the graph has no such type", caller, key);
    find_feature(caller, store, key).check_rows(caller, counts.at(key));
    found = true;
  }
  if (!found) find_feature(caller, store, example);
}

// Adds each name's rows for each type in `ids` that has it.
template <class Type>
void read_typed(const FeatureStore& store, const Names& names, const std::map<Type, GpuArray>& ids, Device pinned_for,
                std::map<std::string, std::map<Type, GpuArray>>& rows) {
  for (const std::string& name : names) {
    for (const auto& [type, wanted] : ids) {
      const FeatureKey key = key_of(name, type);
      if (store.contains(key)) rows[name][type] = find_feature(fetcher_op, store, key).read(wanted, pinned_for);
    }
  }
}

template <class Batch>
const auto& input_ids(const Batch& batch) {
  if (batch.blocks.empty()) fail<ValueError>("{}: the batch has no blocks; sample it first", fetcher_op);
  return batch.blocks.front().source_ids;
}

}  // namespace

void check_typed_feature(const char* caller, const FeatureStore& store, const std::string& name, const EdgeSets& sets) {
  check_each_type(caller, store, name, sets);
}

FeatureFetcher::FeatureFetcher(const Graph& graph, FeatureStore store, FetchOptions options)
    : store_(std::move(store)), options_(std::move(options)) {
  const auto check = [&](const FeatureKey& key, Index count) {
    find_feature(fetcher_op, store_, key).check_rows(fetcher_op, count);
  };
  for (const auto& name : options_.node_features) check(FeatureKey::node(name), graph.num_nodes());
  for (const auto& name : options_.edge_features) check(FeatureKey::edge(name), graph.num_edges());
  for (const auto& name : options_.seed_features) check(FeatureKey::node(name), graph.num_nodes());
  kernels::backend(options_.pinned_for);
}

MiniBatch FeatureFetcher::operator()(MiniBatch batch) const {
  const auto read = [&](const FeatureKey& key, const GpuArray& ids, Fields& rows) {
    rows[key.name] = find_feature(fetcher_op, store_, key).read(ids, options_.pinned_for);
  };
  for (const auto& name : options_.node_features) read(FeatureKey::node(name), input_ids(batch), batch.node_features);
  for (const auto& name : options_.seed_features) read(FeatureKey::node(name), batch.seeds, batch.seed_features);
  for (Block& block : batch.blocks) {
    for (const auto& name : options_.edge_features) read(FeatureKey::edge(name), block.edge_ids, block.edge_features);
  }
  return batch;
}

HeteroFeatureFetcher::HeteroFeatureFetcher(const HeteroGraph& graph, FeatureStore store, FetchOptions options)
    : store_(std::move(store)), options_(std::move(options)) {
  for (const auto& name : options_.node_features) check_each_type(fetcher_op, store_, name, graph.node_sets());
  for (const auto& name : options_.edge_features) check_each_type(fetcher_op, store_, name, graph.edge_sets());
  for (const auto& name : options_.seed_features) check_each_type(fetcher_op, store_, name, graph.node_sets());
  kernels::backend(options_.pinned_for);
}

HeteroMiniBatch HeteroFeatureFetcher::operator()(HeteroMiniBatch batch) const {
  read_typed(store_, options_.node_features, input_ids(batch), options_.pinned_for, batch.node_features);
  read_typed(store_, options_.seed_features, batch.seeds, options_.pinned_for, batch.seed_features);
  for (HeteroBlock& block : batch.blocks) {
    read_typed(store_, options_.edge_features, block.edge_ids, options_.pinned_for, block.edge_features);
  }
  return batch;
}

}  // namespace weft
