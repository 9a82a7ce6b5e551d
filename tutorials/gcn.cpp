// Classifies nodes with a two-layer graph convolutional network, by the recipe of Kipf and Welling (2017).
//
//   weft_gcn [FILE.npz [RUNS]]
//
// The file holds x, edge_index, y, train_mask, val_mask and test_mask, and is learned from 10 seeds. Without one, a
// generated graph is learned once.
#include <weft/weft.hpp>

#include <iostream>
#include <string>

#include "data.hpp"
#include "runs.hpp"

using namespace weft;

namespace {

double test_accuracy(const FeaturedGraph& data) {
  const GpuArray x = normalized_rows(data.node("x")), labels = data.node("y");
  const GpuArray train = nonzero(data.node("train_mask")), validation = nonzero(data.node("val_mask"));
  const Index hidden = 16, classes = max(labels).item<Index>() + 1;

  nn::GCNConv first(x.size(1), hidden), second(hidden, classes);
  nn::Adam adam(first.parameters(), {.lr = 0.01, .weight_decay = 0.0005});
  adam.add_group(second.parameters(), {.weight_decay = 0.0});
  nn::Chain model{nn::Dropout(0.5), std::move(first), relu, nn::Dropout(0.5), std::move(second)};
  const auto loss_on = [&](const GpuArray& nodes) {
    return nn::cross_entropy(gather(model(data.graph(), x), nodes), gather(labels, nodes));
  };

  nn::EarlyStopping stopping({.patience = 10});
  for (int epoch = 0; epoch < 200; ++epoch) {
    Tape tape;
    adam.step(tape.gradients(loss_on(train)));

    const nn::Evaluating without_dropout;
    if (stopping.should_stop(loss_on(validation).item<double>(), model)) break;
  }

  stopping.restore(model);
  model.eval();
  const GpuArray test = nonzero(data.node("test_mask"));
  return 100 * nn::accuracy(gather(model(data.graph(), x), test), gather(labels, test));
}

}  // namespace

int main(int argc, char** argv) try {
  seed(0);
  const FeaturedGraph data = argc > 1 ? read_graph(argv[1]) : planted_communities();
  const int runs = argc > 2 ? std::stoi(argv[2]) : argc > 1 ? 10 : 1;
  report_runs(runs, "test accuracy", [&](int /*run*/) { return test_accuracy(data); });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
