// A small model that passes through every kind of memory that training keeps: plans, tapes, scratch and moments.
#pragma once

#include "weft/core.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/layers/recurrent.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {

// Attends over a graph, and reads each node's heads as a sequence.
class Classifier : public nn::Module {
 public:
  static constexpr Index features = 3, classes = 2;

  GpuArray operator()(const Graph& graph, const GpuArray& x) const {
    const GpuArray attended = reshape(elu(attention_(graph, x)), {-1, heads, width});
    return head_(lstm_(attended).state.h[0]);
  }

 private:
  static constexpr Index heads = 2, width = 4;

  nn::GATConv& attention_ = add("attention", nn::GATConv(features, width, {.heads = heads, .dropout = 0.2}));
  nn::LSTM& lstm_ = add("lstm", nn::LSTM(width, width, {.batch_first = true}));
  nn::Linear& head_ = add("head", nn::Linear(width, classes));
};

struct Training {
  explicit Training(Index nodes)
      : graph(Graph::from_edge_index(nodes, randint(0, nodes, {2, 3 * nodes}))),
        x(randn({nodes, Classifier::features})),
        labels(randint(0, Classifier::classes, {nodes})),
        chosen(randint(0, nodes, {nodes / 2})) {}

  void step() {
    Tape tape;
    adam.step(tape.gradients(nn::cross_entropy(gather(model(graph, x), chosen), gather(labels, chosen))));
  }

  Graph graph;
  GpuArray x, labels, chosen;
  Classifier model;
  nn::Adam adam{model.parameters()};
};

}  // namespace weft::test
