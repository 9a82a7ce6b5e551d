#include "weft/nn/graph/transformer_conv.hpp"

#include <cmath>

#include "autodiff/ops/dropout_mask.hpp"
#include "base/shapes.hpp"
#include "nn/graph/conv_parts.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/dropout.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/unary.hpp"
#include "weft/graph/ops/sparse_ops.hpp"

namespace weft::nn {
namespace {

const char* const transformer_name = "TransformerConv";

// What lin_edge(features) adds to the scores and to the output. Being linear, lin_edge can act on the targets' side of
// each sum over edges, so its result for each edge is never formed.
class EdgeTerms {
 public:
  // `weight` is (heads, width, edge_dim).
  EdgeTerms(const Graph& graph, GpuArray features, GpuArray weight)
      : edges_to_targets_(remembered(graph, true, [&] { return edges_to_targets(graph); })),
        features_(std::move(features)),
        weight_(std::move(weight)) {}

  // From (targets, heads, width) to (edges, heads).
  GpuArray scores(const GpuArray& queries) const {
    return by_head([&](Index head) {
      return edge_dot(edges_to_targets_, features_, matmul(select(queries, 1, head), select(weight_, 0, head)));
    });
  }

  // From (edges, heads) to (targets, heads, width).
  GpuArray output(const GpuArray& attention) const {
    return by_head([&](Index head) {
      return matmul(aggregate(edges_to_targets_, features_, select(attention, 1, head)),
                    transpose(select(weight_, 0, head)));
    });
  }

 private:
  // The graph in which each edge has a source of its own.
  static Graph edges_to_targets(const Graph& graph) {
    const Index edges = graph.num_edges();
    return Graph::bipartite(edges, graph.num_targets(), arange(edges, DType::int64, Device::cpu()),
                            graph.to(Device::cpu()).targets());
  }

  template <class Part>
  GpuArray by_head(const Part& part) const {
    Arrays parts;
    for (Index head = 0; head < weight_.size(0); ++head) parts.push_back(part(head));
    return stack(parts, 1);
  }

  Graph edges_to_targets_;
  GpuArray features_, weight_;
};

}  // namespace

TransformerConv::TransformerConv(Index in, Index out_per_head, const TransformerConvOptions& options)
    : options_(options),
      in_(at_least(1, transformer_name, "in", in)),
      width_(at_least(1, transformer_name, "out_per_head", out_per_head)) {
  const Index joined = checked_size(transformer_name, {at_least(1, transformer_name, "heads", options.heads), width_});
  const Index out = options.concat ? joined : width_;
  at_least(0, transformer_name, "edge_dim", options.edge_dim);
  check_dropout_probability(transformer_name, options.dropout);
  options_.target_in = target_width(transformer_name, in, options.target_in);

  const LinearOptions biased{.bias = options.bias}, unbiased{.bias = false};
  key_ = &add("lin_key", Linear(in, joined, biased));
  query_ = &add("lin_query", Linear(options_.target_in, joined, biased));
  value_ = &add("lin_value", Linear(in, joined, biased));
  if (takes_edge_features()) {
    edge_weight_ = add("lin_edge", Linear(options.edge_dim, joined, unbiased)).parameter("weight");
  }
  skip_ = &add("lin_skip", Linear(options_.target_in, out, biased));
  if (options.beta && options.root_weight) gate_ = &add("lin_beta", Linear(3 * out, 1, unbiased));
}

GpuArray TransformerConv::operator()(const Graph& graph, const GpuArray& x) const { return attend(graph, x).output; }

GpuArray TransformerConv::operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const {
  return attend(graph, x, edge_features).output;
}

GpuArray TransformerConv::operator()(const Graph& graph, const NodePair& x) const {
  return run(graph, x, nullptr).output;
}

GpuArray TransformerConv::operator()(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const {
  return run(graph, x, &edge_features).output;
}

Attended TransformerConv::attend(const Graph& graph, const GpuArray& x) const {
  return run(graph, both_sides(transformer_name, graph, x, in_), nullptr);
}

Attended TransformerConv::attend(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const {
  return run(graph, both_sides(transformer_name, graph, x, in_), &edge_features);
}

Attended TransformerConv::attend(const Graph& graph, const NodePair& x) const { return run(graph, x, nullptr); }

Attended TransformerConv::attend(const Graph& graph, const NodePair& x, const GpuArray& edge_features) const {
  return run(graph, x, &edge_features);
}

Attended TransformerConv::run(const Graph& graph, const NodePair& x, const GpuArray* edge_features) const {
  check_sides(transformer_name, graph, x, in_, options_.target_in);
  check_edge_features(transformer_name, graph, edge_features, options_.edge_dim);
  const Index heads = options_.heads;
  const auto in_heads = [&](const GpuArray& rows) { return reshape(rows, {rows.size(0), heads, width_}); };
  const GpuArray queries = in_heads((*query_)(x.target) / std::sqrt(static_cast<double>(width_)));
  std::optional<EdgeTerms> edges;
  if (edge_features != nullptr) {
    edges.emplace(graph, promoted(transformer_name, *edge_features, queries),
                  reshape(*edge_weight_, {heads, width_, options_.edge_dim}));
  }

  GpuArray scores = edge_dot(graph, in_heads((*key_)(x.source)), queries);
  if (edges) scores += edges->scores(queries);
  const GpuArray attention = dropout(edge_softmax(graph, scores), options_.dropout, training());
  GpuArray y = aggregate(graph, in_heads((*value_)(x.source)), attention);
  if (edges) y += edges->output(attention);
  y = options_.concat ? flatten(y, 1) : mean(y, 1);
  return {options_.root_weight ? with_root(std::move(y), x.target) : y, graph, attention};
}

GpuArray TransformerConv::with_root(GpuArray neighbours, const GpuArray& targets) const {
  GpuArray own = (*skip_)(targets);
  if (gate_ == nullptr) return std::move(own) + std::move(neighbours);
  const GpuArray difference = neighbours - own;
  return neighbours - sigmoid((*gate_)(hcat({neighbours, own, difference}))) * difference;
}

}  // namespace weft::nn
