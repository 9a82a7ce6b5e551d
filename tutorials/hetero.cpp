// Classifies papers by their authors and subjects, with a SAGE layer for each relation of a heterogeneous graph.
//
//   weft_hetero [FOLDER [RUNS]]
//
// The folder holds the ACM graph as HeCo (Wang et al., 2021) has it, and is learned from 5 seeds: pa.txt, ps.txt,
// p_feat.npz, labels.npy, train_20.npy, val_20.npy and test_20.npy. Without one, a generated graph is learned once.
#include <weft/weft.hpp>

#include <iostream>
#include <string>

#include "data.hpp"
#include "runs.hpp"

using namespace weft;

namespace {

// Authors and subjects have no features: their rows are empty. `split` holds the ids of papers.
HeteroGraph papers(const GpuArray& x, const GpuArray& y, const Graph& authors, const Graph& subjects, Fields split) {
  const auto featureless = [](Index count) { return NodeSet{count, {{"x", zeros({count, 0})}}}; };
  const GpuArray unit_rows = x / maximum(norm(x, 1, true), 1e-12);
  const HeteroGraph graph({{"paper", {x.size(0), {{"x", unit_rows}, {"y", y}}}},
                           {"author", featureless(authors.num_targets())},
                           {"subject", featureless(subjects.num_targets())}},
                          {{{"paper", "by", "author"}, {authors}}, {{"paper", "on", "subject"}, {subjects}}},
                          std::move(split));
  return graph.with_reverse_relations();
}

HeteroGraph read_acm(const std::string& folder) {
  const GpuArray x = to_dense(load_sparse_npz(folder + "/p_feat.npz")).to(DType::float32);
  const auto edges = [&](const std::string& file) {
    return read_edge_list(folder + file, {.keep_ids = true, .bipartite = true, .num_nodes = x.size(0)}).graph;
  };
  Fields split;
  for (const std::string part : {"train", "val", "test"}) split[part] = load_npy(folder + "/" + part + "_20.npy");
  return papers(x, load_npy(folder + "/labels.npy").to(DType::int64), edges("/pa.txt"), edges("/ps.txt"), split);
}

// Most papers go to authors and subjects of their own community.
HeteroGraph generated_papers() {
  const Index communities = 3;
  const FeaturedGraph data = planted_communities(communities, 200);
  const Index count = data.graph().num_nodes();
  const auto links = [&](Index for_each_paper, Index for_each_community) {
    const GpuArray from = repeat(arange(count), for_each_paper, 0);
    const GpuArray community =
        where(rand(from.shape()) < 0.9, gather(data.node("y"), from), randint(0, communities, from.shape()));
    const GpuArray to = community * for_each_community + randint(0, for_each_community, from.shape());
    return Graph::bipartite(count, communities * for_each_community, from, to);
  };
  Fields split;
  for (const std::string part : {"train", "val", "test"}) split[part] = nonzero(data.node(part + "_mask"));
  const Graph authors = links(3, 100), subjects = links(1, 4);
  return papers(data.node("x"), data.node("y"), authors, subjects, split);
}

// The first layer describes each author and subject by its papers. The second classifies a paper by those descriptions
// alone: it has no root weight.
class Model : public nn::Module {
 public:
  Model(Index words, Index hidden, Index classes)
      : first_(add("first", nn::HeteroConv())), second_(add("second", nn::HeteroConv())) {
    first_.append({"paper", "by", "author"}, nn::SAGEConv(words, hidden, {.root_weight = false}));
    first_.append({"paper", "on", "subject"}, nn::SAGEConv(words, hidden, {.root_weight = false}));
    second_.append({"author", "rev_by", "paper"}, nn::SAGEConv(hidden, classes, {.root_weight = false}));
    second_.append({"subject", "rev_on", "paper"}, nn::SAGEConv(hidden, classes, {.root_weight = false}));
  }

  GpuArray operator()(const HeteroGraph& graph) const {
    Fields x = graph.node_by_type("x");
    for (const auto& [type, rows] : first_(graph, x)) x[type] = dropout(relu(rows), 0.5, training());
    return second_(graph, x).at("paper");
  }

 private:
  nn::HeteroConv &first_, &second_;
};

double test_accuracy(const HeteroGraph& graph) {
  const GpuArray labels = graph.node("y", {"paper"}), train = graph.graph_field("train");
  Model model(graph.node("x", {"paper"}).size(1), 64, max(labels).item<Index>() + 1);
  nn::Adam adam(model.parameters(), {.lr = 0.01, .weight_decay = 0.0005});
  const auto accuracy_on = [&](const std::string& part) {
    const nn::Evaluating without_dropout;
    const GpuArray ids = graph.graph_field(part);
    return 100 * nn::accuracy(gather(model(graph), ids), gather(labels, ids));
  };

  nn::EarlyStopping stopping({.patience = 30, .maximize = true});
  for (int epoch = 0; epoch < 200; ++epoch) {
    Tape tape;
    adam.step(tape.gradients(nn::cross_entropy(gather(model(graph), train), gather(labels, train))));
    if (stopping.should_stop(accuracy_on("val"), model)) break;
  }
  stopping.restore(model);
  return accuracy_on("test");
}

}  // namespace

int main(int argc, char** argv) try {
  seed(0);
  const HeteroGraph graph = argc > 1 ? read_acm(argv[1]) : generated_papers();
  const int runs = argc > 2 ? std::stoi(argv[2]) : argc > 1 ? 5 : 1;
  report_runs(runs, "test accuracy", [&](int /*run*/) { return test_accuracy(graph); });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
