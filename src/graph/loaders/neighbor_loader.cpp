#include "weft/graph/loaders/neighbor_loader.hpp"

#include "array/raw.hpp"
#include "graph/fields.hpp"
#include "graph/loaders/feature.hpp"
#include "graph/sampling/sampler.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

const char* const neighbor_loader_op = "NeighborLoader";

// A copy on the host, which the caller cannot change while another thread reads it.
GpuArray host_copy(const GpuArray& x) {
  const GpuArray on_host = x.to(Device::cpu());
  return raw::is_dense(on_host) && !raw::is_foreign(on_host) ? on_host : copy(on_host);
}

Pipeline<GpuArray> batch_rows(const char* caller, Index count, const SeedBatchOptions& options) {
  return detail::batch_positions(caller, count,
                                 {options.batch_size, options.shuffle, options.drop_last, options.seed, options.shard})
      .then([](const std::vector<Index>& positions) { return array(positions, Device::cpu()); });
}

Pipeline<GpuArray> batches_of(const char* caller, const GpuArray& seeds, const SeedBatchOptions& options) {
  if (seeds.ndim() == 0) fail<ShapeError>("{}: the seeds have shape (), and so no rows", caller);
  raw::refuse_parameter(caller, seeds);
  return batch_rows(caller, seeds.size(0), options).then([all = host_copy(seeds)](const GpuArray& rows) {
    return gather(all, rows);
  });
}

Pipeline<EdgeSeeds> batches_of(const char* caller, EdgeSeeds seeds, const SeedBatchOptions& options) {
  check_edge_seed_shapes(caller, seeds);
  refuse_parameters(caller, seeds.fields);
  seeds.sources = host_copy(seeds.sources);
  seeds.targets = host_copy(seeds.targets);
  seeds.fields = map_fields(seeds.fields, host_copy);
  if (seeds.negatives > 0) seeds.all_pairs = std::make_shared<detail::NodePairs>(seeds);
  return batch_rows(caller, seeds.sources.size(), options).then([seeds](const GpuArray& rows) {
    EdgeSeeds some = seeds;
    some.sources = gather(seeds.sources, rows);
    some.targets = gather(seeds.targets, rows);
    some.fields = gather_fields(seeds.fields, rows);
    return some;
  });
}

template <class Seeds>
auto seed_stage(const Seeds& seeds, const NeighborLoaderOptions& options) {
  return batches_of(neighbor_loader_op, seeds,
                    {options.batch_size, options.shuffle, options.drop_last, options.seed, options.shard});
}

FetchOptions fetch_options(const NeighborLoaderOptions& options) {
  return {options.node_features, options.edge_features, options.seed_features, options.device};
}

GpuArray read_weights(const FeatureStore& store, const FeatureKey& key, const Graph& graph) {
  const detail::Feature& weights = find_feature(neighbor_loader_op, store, key);
  weights.check_rows(neighbor_loader_op, graph.num_edges());
  return weights.read(arange(graph.num_edges(), DType::int64, Device::cpu()));
}

// Both overloads of compose build the sampler last, so that a mistake is found before a large graph is indexed.

template <class Seeds>
Pipeline<MiniBatch> compose(const Graph& graph, const Seeds& seeds, const FeatureStore& store,
                            const NeighborLoaderOptions& options) {
  check_seeds(neighbor_loader_op, with_nameless_types(neighbor_loader_op, graph), {}, seeds);
  if (!options.relation_fanouts.empty())
    fail<ValueError>("{}: relation_fanouts are for a HeteroGraph", neighbor_loader_op);
  const auto batches = seed_stage(seeds, options);
  const FeatureFetcher fetcher(graph, store, fetch_options(options));
  SamplerOptions sampling{options.fanouts, options.replace};
  if (options.edge_weights) sampling.edge_weights = read_weights(store, FeatureKey::edge(*options.edge_weights), graph);
  const NeighborSampler sampler(graph, sampling);
  return batches.then(sampler).then(fetcher).then(CopyTo{options.device}).prefetch(options.prefetch);
}

std::vector<NodeType> types_of_seeds(const NodeType& type) { return {type}; }
std::vector<NodeType> types_of_seeds(const EdgeType& type) { return {{type.source}, {type.target}}; }

HeteroMiniBatch sample(const HeteroNeighborSampler& sampler, const NodeType& type, const GpuArray& seeds) {
  return sampler({{type.name, seeds}});
}
HeteroMiniBatch sample(const HeteroNeighborSampler& sampler, const EdgeType& type, const EdgeSeeds& seeds) {
  return sampler(type, seeds);
}

template <class Type, class Seeds>
Pipeline<HeteroMiniBatch> compose(const HeteroGraph& graph, const Type& type, const Seeds& seeds,
                                  const FeatureStore& store, const NeighborLoaderOptions& options) {
  check_seeds(neighbor_loader_op, graph, type, seeds);
  const auto batches = seed_stage(seeds, options);
  const HeteroFeatureFetcher fetcher(graph, store, fetch_options(options));
  const std::vector<NodeType> seed_types = types_of_seeds(type);
  for (const std::string& name : options.seed_features) {
    if (store.contains(FeatureKey::node(name, seed_types.front()))) continue;
    find_feature(neighbor_loader_op, store, FeatureKey::node(name, seed_types.back()));
  }
  HeteroSamplerOptions sampling{options.fanouts, options.replace, {}, options.relation_fanouts};
  if (options.edge_weights) {
    check_typed_feature(neighbor_loader_op, store, *options.edge_weights, graph.edge_sets());
    for (const auto& [relation, edges] : graph.edge_sets()) {
      const FeatureKey key = FeatureKey::edge(*options.edge_weights, relation);
      if (store.contains(key)) sampling.edge_weights[relation] = read_weights(store, key, edges.graph);
    }
  }
  const HeteroNeighborSampler sampler(graph, sampling);
  return batches.then([sampler, type](const Seeds& some) { return sample(sampler, type, some); })
      .then(fetcher)
      .then(CopyTo{options.device})
      .prefetch(options.prefetch);
}

}  // namespace

Pipeline<GpuArray> batch_seeds(const GpuArray& seeds, const SeedBatchOptions& options) {
  return batches_of("batch_seeds", seeds, options);
}

Pipeline<EdgeSeeds> batch_seeds(const EdgeSeeds& seeds, const SeedBatchOptions& options) {
  return batches_of("batch_seeds", seeds, options);
}

NeighborLoader::NeighborLoader(const Graph& graph, const GpuArray& seeds, const FeatureStore& store,
                               const NeighborLoaderOptions& options)
    : Pipeline(compose(graph, seeds, store, options)) {}

NeighborLoader::NeighborLoader(const Graph& graph, const EdgeSeeds& seeds, const FeatureStore& store,
                               const NeighborLoaderOptions& options)
    : Pipeline(compose(graph, seeds, store, options)) {}

HeteroNeighborLoader::HeteroNeighborLoader(const HeteroGraph& graph, const NodeType& type, const GpuArray& seeds,
                                           const FeatureStore& store, const NeighborLoaderOptions& options)
    : Pipeline(compose(graph, type, seeds, store, options)) {}

HeteroNeighborLoader::HeteroNeighborLoader(const HeteroGraph& graph, const EdgeType& relation, const EdgeSeeds& seeds,
                                           const FeatureStore& store, const NeighborLoaderOptions& options)
    : Pipeline(compose(graph, relation, seeds, store, options)) {}

}  // namespace weft
