#include "weft/nn/chain.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "graph/fields.hpp"
#include "graph/topology.hpp"

namespace weft::nn {
namespace {

bool has_rows(const GpuArray& x, Index rows) { return x.ndim() > 0 && x.size(0) == rows; }

}  // namespace

bool Chain::Calls::takes(const GpuArray& edge_values) const {
  return with_edges && (takes_features || (edge_values.ndim() == 1 && is_floating(edge_values.dtype())));
}

GpuArray Chain::Calls::operator()(const Graph* graph, GpuArray x, const GpuArray* edge_values) const {
  if (edge_values != nullptr && takes(*edge_values)) return with_edges(*graph, x, *edge_values);
  if (graph != nullptr && with_graph) return with_graph(*graph, x);
  if (alone) return alone(std::move(x));
  fail<ValueError>("Chain: step {} is a graph layer; call the chain with (graph, x{})", name,
                   takes_features || !with_graph ? ", edge_features" : "");
}

void Chain::append_steps_of(const std::string& name, const Chain& nested) {
  for (const Calls& step : nested.steps_) steps_.emplace_back(step).name = name + '.' + step.name;
}

GpuArray Chain::operator()(const GpuArray& x) const { return run(nullptr, x, nullptr); }

GpuArray Chain::operator()(const Graph& graph, const GpuArray& x) const { return run(&graph, x, nullptr); }

GpuArray Chain::operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const {
  check_taken(edge_features);
  return run(&graph, x, &edge_features);
}

GpuArray Chain::operator()(const std::vector<Block>& blocks, const GpuArray& x) const { return run(blocks, x, {}); }

GpuArray Chain::operator()(const std::vector<Block>& blocks, const GpuArray& x, const std::string& edge_feature) const {
  return run(blocks, x, edge_feature);
}

bool Chain::takes_edge_features() const {
  return std::any_of(steps_.begin(), steps_.end(), [](const Calls& step) { return step.takes_features; });
}

bool Chain::takes_edge_weights() const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [](const Calls& step) { return step.with_edges && !step.takes_features; });
}

void Chain::check_taken(const GpuArray& edge_values) const {
  if (std::any_of(steps_.begin(), steps_.end(), [&](const Calls& step) { return step.takes(edge_values); })) return;
  fail<ValueError>("Chain: no step takes these edge features, of shape {} and dtype {}{}", edge_values.shape(),
                   edge_values.dtype(), takes_edge_weights() ? "; edge weights are a vector of floats" : "");
}

GpuArray Chain::run(const Graph* graph, GpuArray x, const GpuArray* edge_features) const {
  for (const Calls& step : steps_) x = step(graph, std::move(x), edge_features);
  return x;
}

Index Chain::count_layers() const {
  return std::count_if(steps_.begin(), steps_.end(), [](const Calls& step) { return step.is_graph_layer(); });
}

GpuArray Chain::run_layer(Index layer, const Block& block, GpuArray x,
                          const std::optional<std::string>& edge_feature) const {
  const Graph graph = with_two_kinds(block.graph, false);  // a block may be made by Graph::bipartite
  if (!has_rows(x, graph.num_sources())) {
    fail<ShapeError>("Chain: the input of block {} has shape {}, but needs a row for each of its {} sources", layer,
                     x.shape(), graph.num_sources());
  }
  std::optional<GpuArray> edge_values;
  if (edge_feature) {
    edge_values = find_field(fmt::format("Chain, block {}", layer), "edge", block.edge_features, *edge_feature);
    check_taken(*edge_values);
  }
  Index layers_met = 0;
  for (const Calls& step : steps_) {
    layers_met += step.is_graph_layer() ? 1 : 0;
    if (std::max<Index>(layers_met - 1, 0) != layer) continue;
    if (!edge_values && !step.with_graph && !step.alone) {
      fail<ValueError>(
          "Chain: step {} needs edge features; name one that the blocks have, or give infer_by_layer a FeatureStore "
          "and an edge_feature",
          step.name);
    }
    x = step(&graph, std::move(x), edge_values ? &*edge_values : nullptr);
    if (step.is_graph_layer() && !has_rows(x, graph.num_targets())) {
      fail<ShapeError>("Chain: step {} gave shape {}, but its block has {} targets, each of which needs a row",
                       step.name, x.shape(), graph.num_targets());
    }
  }
  return x;
}

GpuArray Chain::run(const std::vector<Block>& blocks, GpuArray x,
                    const std::optional<std::string>& edge_feature) const {
  const Index layers = count_layers();
  if (layers == 0 || layers != std::ssize(blocks)) {
    fail<ValueError>("Chain: each graph layer takes one block, but it got {} for {}", pluralize(blocks.size(), "block"),
                     pluralize(layers, "graph layer"));
  }
  for (Index layer = 0; layer < layers; ++layer) x = run_layer(layer, blocks[layer], std::move(x), edge_feature);
  return x;
}

}  // namespace weft::nn
