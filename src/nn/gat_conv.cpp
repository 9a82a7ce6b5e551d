#include "weft/nn/gat_conv.hpp"

#include "array/raw.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "graph/attention.hpp"
#include "graph/topology.hpp"
#include "nn/graph_layer.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {
namespace {

const char* const layer = "GATConv";

const GATOptions& checked(Index in, Index out_per_head, const GATOptions& options) {
  at_least(1, layer, "in", in);
  at_least(1, layer, "out_per_head", out_per_head);
  at_least(1, layer, "heads", options.heads);
  at_least(0, layer, "edge_dim", options.edge_dim);
  check_dropout_probability(layer, options.dropout);
  if (!std::isfinite(options.negative_slope)) {
    fail<ValueError>("{}: negative_slope must be finite, not {}", layer, options.negative_slope);
  }
  return options;
}

void check_input(const char* what, const GpuArray& x, Index rows, const GpuArray& weight) {
  raw::check_same_device(layer, x, weight);
  if (const Shape expected{rows, weight.size(1)}; x.shape() != expected) {
    fail<ShapeError>("{0}: the {1} features have shape {2}, but must be {3}: a row of {4} for each of the {5} {1}s",
                     layer, what, x.shape(), expected, weight.size(1), rows);
  }
}

}  // namespace

struct GATConv::Call {
  const Graph& graph;
  const GpuArray& x;
  const GpuArray* target_x = nullptr;
  const GpuArray* edge_features = nullptr;
  bool wants_attention = false;
};

GATConv::GATConv(Index in, Index out_per_head, const GATOptions& options)
    : options_(checked(in, out_per_head, options)),
      att_src_(add_parameter("att_src", glorot_uniform({1, options.heads, out_per_head}))),
      att_dst_(add_parameter("att_dst", glorot_uniform({1, options.heads, out_per_head}))) {
  const Index width = options.heads * out_per_head;
  if (takes_edge_features()) att_edge_ = add_parameter("att_edge", glorot_uniform({1, options.heads, out_per_head}));
  if (options.bias) bias_ = add_parameter("bias", zeros({options.concat ? width : out_per_head}));
  weight_ = add("lin", Projection(in, width)).weight;
  if (takes_edge_features()) edge_weight_ = add("lin_edge", Projection(options.edge_dim, width)).weight;
}

GpuArray GATConv::operator()(const Graph& graph, const GpuArray& x) const { return run({graph, x}).output; }

GpuArray GATConv::operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const {
  return run({graph, x, nullptr, &edge_features}).output;
}

GpuArray GATConv::operator()(const Graph& graph, const NodePair& x) const {
  return run({graph, x.source, &x.target}).output;
}

GpuArray GATConv::operator()(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const {
  return run({graph, x.source, &x.target, &edge_features}).output;
}

Attended GATConv::attend(const Graph& graph, const GpuArray& x) const {
  return run({graph, x, nullptr, nullptr, true});
}

Attended GATConv::attend(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const {
  return run({graph, x, nullptr, &edge_features, true});
}

// One score for each head and each edge attended over.
GpuArray GATConv::edge_scores(const Graph& graph, const GpuArray& edge_features) const {
  const GpuArray weight = *edge_weight_;
  check_input("edge", edge_features, graph.num_edges(), weight);
  // Folding att_edge into the weight first means that no (edges, heads, width) array is needed.
  const GpuArray folded =
      sum(reshape(weight, {options_.heads, -1, options_.edge_dim}) * reshape(*att_edge_, {options_.heads, -1, 1}), 1);
  GpuArray scores = matmul(edge_features, transpose(folded));
  if (!options_.add_self_loops) return scores;

  const GpuArray kept = topology_of(graph).edges_without_loops();
  const GpuArray targets = slice(with_self_loops(graph).to(scores.device()).targets(), 0, 0, kept.size());
  scores = gather(scores, kept);
  const GpuArray of_loops = scatter(scores, targets, graph.num_targets(), Reduce::mean);
  return vcat({scores, slice(of_loops, 0, 0, graph.num_sources())});
}

Attended GATConv::run(const Call& call) const {
  const Index sources = call.graph.num_sources(), targets = call.graph.num_targets();
  const GpuArray weight = *weight_;
  check_input(sources == targets && call.target_x == nullptr ? "node" : "source", call.x, sources, weight);
  if (call.target_x != nullptr) {
    check_input("target", *call.target_x, targets, weight);
  } else if (targets > sources) {
    fail<ShapeError>("{}: the graph has {} sources and {} targets, so x cannot serve both; pass a NodePair", layer,
                     sources, targets);
  }
  if (takes_edge_features() != (call.edge_features != nullptr)) {
    fail<ValueError>("{}: the layer has edge_dim {}, but was called {} edge features", layer, options_.edge_dim,
                     takes_edge_features() ? "without" : "with");
  }

  const GpuArray x = call.target_x == nullptr ? call.x : vcat({call.x, *call.target_x});
  const Index heads = options_.heads, width = weight.size(0) / heads;
  const GpuArray features = reshape(matmul(x, transpose(weight)), {x.size(0), heads, width});
  const auto vector = [&](const Parameter& att) { return reshape(att, {heads, width}).to(features.dtype()); };
  AttentionInputs inputs{features, vector(att_src_), vector(att_dst_), std::nullopt};
  if (call.edge_features != nullptr)
    inputs.edge_scores = edge_scores(call.graph, *call.edge_features).to(features.dtype());
  const AttentionSettings settings{.first_target = call.target_x == nullptr ? 0 : sources,
                                   .negative_slope = options_.negative_slope,
                                   .dropout = draw_dropout_mask(training() ? options_.dropout : 0)};

  const Graph graph = options_.add_self_loops ? with_self_loops(call.graph) : call.graph;
  GpuArray output = graph_attention(graph, inputs, settings);
  output = options_.concat ? reshape(output, {targets, heads * width}) : mean(output, 1);
  if (bias_) output = std::move(output) + *bias_;
  return {std::move(output), graph, call.wants_attention ? attention_weights(graph, inputs, settings) : GpuArray()};
}

}  // namespace weft::nn
