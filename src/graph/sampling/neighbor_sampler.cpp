#include "weft/graph/sampling/neighbor_sampler.hpp"

#include "graph/sampling/sampler.hpp"

namespace weft {
namespace {

HeteroSamplerOptions with_nameless_types(const SamplerOptions& options) {
  HeteroSamplerOptions typed{options.fanouts, options.replace};
  if (options.edge_weights) typed.edge_weights[{}] = *options.edge_weights;
  return typed;
}

MiniBatch without_types(const HeteroMiniBatch& typed) {
  MiniBatch batch{.seeds = typed.seeds.at(""), .links = typed.links};
  for (const HeteroBlock& block : typed.blocks) {
    batch.blocks.push_back({block.graphs.at({}), block.source_ids.at(""), block.edge_ids.at({})});
  }
  return batch;
}

}  // namespace

NeighborSampler::NeighborSampler(const Graph& graph, const SamplerOptions& options)
    : sampler_(std::make_shared<detail::Sampler>(with_nameless_types("NeighborSampler", graph),
                                                 with_nameless_types(options))) {}

MiniBatch NeighborSampler::operator()(const GpuArray& seeds) const {
  return without_types(sampler_->from_nodes({{"", seeds}}));
}

MiniBatch NeighborSampler::operator()(const EdgeSeeds& seeds) const {
  return without_types(sampler_->from_edges({}, seeds));
}

HeteroNeighborSampler::HeteroNeighborSampler(const HeteroGraph& graph, const HeteroSamplerOptions& options)
    : sampler_(std::make_shared<detail::Sampler>(graph, options)) {}

HeteroMiniBatch HeteroNeighborSampler::operator()(const Fields& seeds) const { return sampler_->from_nodes(seeds); }

HeteroMiniBatch HeteroNeighborSampler::operator()(const EdgeType& relation, const EdgeSeeds& seeds) const {
  return sampler_->from_edges(relation, seeds);
}

}  // namespace weft
