// Classifies whole graphs with a graph isomorphism network (Xu et al., 2019), by stratified cross-validation.
//
//   weft_gin [FOLDER [RUNS]]
//
// The folder holds a TU collection with node labels, such as MUTAG. Each run holds out another of 10 folds, and tests
// the model of the last epoch. Without a folder, molecules are generated and one fold is run.
#include <weft/weft.hpp>

#include <iostream>
#include <string>
#include <vector>

#include "runs.hpp"

using namespace weft;

namespace {

using Graphs = std::vector<FeaturedGraph>;
constexpr int folds = 10;

// Random trees of four kinds of atom. The class says whether two atoms of the first kind are bonded.
Graphs generated_molecules() {
  const Index atoms = 10;
  Graphs molecules;
  while (molecules.size() < 600) {
    const GpuArray kinds = randint(0, 4, {atoms}), children = arange(atoms - 1) + 1;
    const GpuArray parents = (rand({atoms - 1}) * children).to(DType::int64);
    const GpuArray has_bond = any(gather(kinds, parents) + gather(kinds, children) == 0);
    molecules.emplace_back(Graph(atoms, vcat({parents, children}), vcat({children, parents})),
                           Fields{{"x", one_hot(kinds, 4, DType::float32)}}, Fields{},
                           Fields{{"y", has_bond.to(DType::int64)}});
  }
  return molecules;
}

GpuArray labels_of(const GraphBatch& batch) { return flatten(batch.data.graph_field("y")); }

class Model : public nn::Module {
 public:
  Model(Index in, Index hidden, Index classes)
      : convs_(add("convs", nn::Chain())), head_(add("head", nn::MLP({hidden, hidden, classes}, {.dropout = 0.5}))) {
    for (const Index width : {in, hidden, hidden, hidden}) {
      convs_.append(nn::GINConv(nn::MLP({width, hidden, hidden}, {.batch_norm = true, .plain_last = false})));
    }
  }

  GpuArray operator()(const GraphBatch& batch) const {
    return head_(pool(convs_(batch.data.graph(), batch.data.node("x")), batch.graph_of_node, batch.num_graphs));
  }

 private:
  nn::Chain& convs_;
  const nn::MLP& head_;
};

double test_accuracy(const Graphs& train, const GraphBatch& test, Index classes, int epochs) {
  Model model(test.data.node("x").size(1), 32, classes);
  nn::Adam adam(model.parameters(), {.lr = 0.01});
  GraphLoader loader(train, {.batch_size = 32, .shuffle = true});
  for (int epoch = 0; epoch < epochs; ++epoch) {
    adam.set_lr_factor(nn::cosine_schedule(epoch, epochs));
    for (const GraphBatch& batch : loader) {
      Tape tape;
      adam.step(tape.gradients(nn::cross_entropy(model(batch), labels_of(batch))));
    }
  }
  model.eval();
  return 100 * nn::accuracy(model(test), labels_of(test));
}

}  // namespace

int main(int argc, char** argv) try {
  seed(0);
  const Graphs graphs = argc > 1 ? read_tu_collection(argv[1]) : generated_molecules();
  const int runs = argc > 2 ? std::stoi(argv[2]) : argc > 1 ? folds : 1;
  const int epochs = argc > 1 ? 100 : 20;
  if (runs > folds) throw ValueError("there are only " + std::to_string(folds) + " folds to run");

  // Shuffled, sorted by class and dealt out in turn, the graphs give each fold its share of every class.
  const GpuArray labels = labels_of(batch_graphs(graphs)), shuffled = randperm(labels.size());
  const auto order = gather(shuffled, argsort(gather(labels, shuffled))).to_vector<Index>();
  report_runs(runs, "test accuracy", [&](int fold) {
    Graphs train, test;
    for (Index i = 0; i < labels.size(); ++i) (i % folds == fold ? test : train).push_back(graphs[order[i]]);
    return test_accuracy(train, batch_graphs(test), max(labels).item<Index>() + 1, epochs);
  });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
