// What the tutorials on large graphs share: a model, and a comparison with training it on the full graph.
#pragma once

#include <weft/weft.hpp>

#include <functional>
#include <iomanip>
#include <iostream>
#include <string>

#include "data.hpp"

// One epoch of training.
using TrainEpoch = std::function<void(const weft::nn::Chain& model, weft::nn::Adam& adam)>;
// Sets up a way of training on a graph with the node fields x, y and train_mask.
using Method = std::function<TrainEpoch(const weft::FeaturedGraph& data)>;

inline TrainEpoch on_full_graph(const weft::FeaturedGraph& data) {
  using namespace weft;
  return [data, train = nonzero(data.node("train_mask"))](const nn::Chain& model, nn::Adam& adam) {
    Tape tape;
    const GpuArray logits = gather(model(data.graph(), data.node("x")), train);
    adam.step(tape.gradients(nn::cross_entropy(logits, gather(data.node("y"), train))));
  };
}

// Trains two SAGE layers. Returns the percentage of test nodes that are right after the epoch that validates best.
inline double test_accuracy(const weft::FeaturedGraph& data, const Method& method) {
  using namespace weft;
  const Index hidden = 16, epochs = 100, classes = max(data.node("y")).item<Index>() + 1;
  const nn::Chain model{nn::SAGEConv(data.node("x").size(1), hidden), relu, nn::Dropout(0.5),
                        nn::SAGEConv(hidden, classes)};
  nn::Adam adam(model.parameters(), {.lr = 0.01, .weight_decay = 0.0005});
  const TrainEpoch train = method(data);

  double best_validation = -1, test = 0;
  for (Index epoch = 0; epoch < epochs; ++epoch) {
    train(model, adam);
    const nn::Evaluating without_dropout;
    const GpuArray is_right = argmax(model(data.graph(), data.node("x")), 1) == data.node("y");
    const auto percent = [&](const char* mask) { return 100 * mean(is_right[data.node(mask)]).item<double>(); };
    if (const double validation = percent("val_mask"); validation > best_validation) {
      best_validation = validation;
      test = percent("test_mask");
    }
  }
  return test;
}

// The whole of a main function whose arguments are [FILE.npz [SEEDS]].
inline int compare_with_full_graph(int argc, char** argv, const std::string& name, const Method& method) try {
  using namespace weft;
  const int seeds = argc > 2 ? std::stoi(argv[2]) : argc > 1 ? 5 : 1;
  if (seeds < 1) throw ValueError("the number of seeds must be at least 1");
  seed(0);
  FeaturedGraph data = argc > 1 ? read_graph(argv[1]) : planted_communities();
  const GpuArray totals = sum(abs(data.node("x")), 1, true);
  data = data.with_node("x", data.node("x") / where(totals > 0, totals, 1));

  const auto report = [&](const std::string& how, const Method& chosen) {
    double total = 0;
    for (int number = 0; number < seeds; ++number) {
      seed(number);
      total += test_accuracy(data, chosen);
    }
    std::cout << "test accuracy " << how << ": " << std::fixed << std::setprecision(2) << total / seeds << "% (mean of "
              << seeds << ")" << std::endl;
  };
  report("on the full graph", on_full_graph);
  report(name, method);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
