// The fused layers of random programs. Their weights are inputs like any other.
#include <memory>

#include "autodiff/random_programs/builder.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/graph/gcn_conv.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/layers/recurrent.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

template <class Layer, class Call>
void add_module(Builder& b, const std::string& op, const std::string& details, int x, Layer layer, const Call& call) {
  const auto module = std::make_shared<Layer>(std::move(layer));
  Places operands{x};
  for (const Parameter& parameter : module->parameters()) operands.push_back(b.input(parameter.value().shape()));
  b.add(op, operands, details, [=](Arrays& in) {
    Fields weights;
    for (const auto& named : module->named_parameters()) weights.emplace(named.first, in[1 + weights.size()]);
    const nn::Substitute scope(*module, weights);
    return call(*module, in[0]);
  });
}

// It may have loops, repeated edges, or no edges.
Graph any_graph(Builder& b, Index nodes) {
  return Graph::from_edge_index(nodes, b.indices({2, b.below(3 * nodes + 1)}, nodes));
}

std::string edges_of(const Graph& graph) { return text("edges ", graph.sources(), " to ", graph.targets()); }

void add_sparse_op(Builder& b, int x) {
  const Graph graph = any_graph(b, b.shape(x)[0]);
  const Reduce reduce = b.any_reduce();
  if (b.one_in(2)) {
    b.add("aggregate", {x, b.of_shape({graph.num_edges()})},
          text("reduce ", static_cast<int>(reduce), ", ", edges_of(graph)),
          [=](Arrays& in) { return aggregate(graph, in[0], in[1], reduce); });
  } else {
    b.add("edge_softmax of edge_dot", {x, b.of_shape(b.shape(x))}, edges_of(graph),
          [=](Arrays& in) { return edge_softmax(graph, edge_dot(graph, in[0], in[1])); });
  }
}

void add_graph_layer(Builder& b, int x) {
  const Graph graph = any_graph(b, b.shape(x)[0]);
  const auto call = [=](const auto& layer, const GpuArray& features) { return layer(graph, features); };
  const Index in = b.shape(x)[1], out = 1 + b.below(5), kind = b.below(3);
  if (kind == 0) return add_module(b, "GCNConv", edges_of(graph), x, nn::GCNConv(in, out), call);
  const nn::GATOptions options{
      .heads = 1 + b.below(3), .concat = b.one_in(2), .dropout = 0.25 * b.below(2), .add_self_loops = b.one_in(2)};
  const std::string details = text(options.heads, " heads, dropout ", options.dropout, ", self loops ",
                                   options.add_self_loops, ", ", edges_of(graph));
  if (kind == 1) return add_module(b, "GATConv", details, x, nn::GATConv(in, out, options), call);
  add_module(b, "GATv2Conv", details, x, nn::GATv2Conv(in, out, options), call);
}

void add_recurrent(Builder& b, int x) {
  const Shape shape = b.shape(x);
  const nn::RNNOptions options{.layers = 1 + b.one_in(4), .bidirectional = b.one_in(3), .batch_first = b.one_in(2)};
  const Index steps = shape[options.batch_first ? 1 : 0], batch = shape[options.batch_first ? 0 : 1];
  nn::RNNInput input;
  if (b.one_in(2)) input.lengths = b.indices({batch}, steps + 1).to_vector<Index>();
  const bool gives_state = b.one_in(3);
  const auto call = [=](const nn::Recurrent& layer, const GpuArray& sequences) {
    const nn::RNNOutput result = layer(sequences, input);
    return gives_state ? result.state.h : result.output;
  };
  const std::string details = text(options.layers, " layers, bidirectional ", options.bidirectional, ", batch first ",
                                   options.batch_first, ", lengths ", array(input.lengths), ", state ", gives_state);
  const Index hidden = 1 + b.below(5), kind = b.below(3);
  if (kind == 0) return add_module(b, "RNN", details, x, nn::RNN(shape[2], hidden, options), call);
  if (kind == 1) return add_module(b, "GRU", details, x, nn::GRU(shape[2], hidden, options), call);
  add_module(b, "LSTM", details, x, nn::LSTM(shape[2], hidden, options), call);
}

void add_dense_layer(Builder& b, int x) {
  const Shape shape = b.shape(x);
  const auto call = [](const auto& layer, const GpuArray& in) { return layer(in); };
  if (b.one_in(3)) {
    const GpuArray labels = b.indices(shape.part(0, 2), shape[2]);
    b.add("cross_entropy", {x}, text("labels ", flatten(labels)), [=](Arrays& in) {
      return nn::cross_entropy(in[0], labels, {.label_smoothing = 0.1, .reduction = nn::Reduction::none});
    });
  } else if (shape[1] > 0 && b.one_in(2)) {
    const Index stride = 1 + b.below(2), out = 1 + b.below(3);
    add_module(b, "Conv1d", text("padding 1, stride ", stride), x,
               nn::Conv1d(shape[1], out, 3, {.stride = stride, .padding = 1}), call);
  } else {
    // The usual eps would magnify the rounding in a row of equal values 300 times.
    add_module(b, "LayerNorm", "eps 0.1", x, nn::LayerNorm(shape[2], {.eps = 0.1}), call);
  }
}

}  // namespace

void add_layer(Builder& builder) {
  constexpr std::pair<void (*)(Builder&, int), int> kinds[] = {
      {add_sparse_op, 2}, {add_sparse_op, 3}, {add_graph_layer, 2}, {add_graph_layer, 2},
      {add_recurrent, 3}, {add_recurrent, 3}, {add_dense_layer, 3}, {add_dense_layer, 3}};
  const auto [add, rank] = kinds[builder.below(std::size(kinds))];
  const int x = builder.of_rank(rank);
  if (builder.shape(x)[-1] > 0) add(builder, x);  // a layer has at least one input feature
}

}  // namespace weft::test
