// Predicts missing links with a graph autoencoder (Kipf and Welling, 2016): a GCN embeds the nodes, and a pair scores
// the dot product of its two embeddings.
//
//   weft_link_prediction [FILE.npz [RUNS]]
//
// The file is as for weft_gcn. Its links are split 85/5/10 at random, five times. Without one, a generated graph is
// split once.
#include <weft/weft.hpp>

#include <iostream>
#include <string>

#include "data.hpp"
#include "runs.hpp"

using namespace weft;

namespace {

struct Scored {
  GpuArray logits, is_link;
};

double test_auc(const Graph& graph, const GpuArray& x) {
  const EdgeSplit split = split_edges(graph, {.validation = 0.05, .test = 0.1});
  nn::Chain encoder{nn::GCNConv(x.size(1), 128), relu, nn::GCNConv(128, 64)};
  nn::Adam adam(encoder.parameters(), {.lr = 0.01});

  // Messages never pass over a held-out link that is being scored.
  const auto score = [&](const LinkSet& links, const Graph& negatives) {
    const GpuArray z = encoder(links.messages.data.graph(), x);
    const GpuArray of_links = edge_dot(links.positives.data.graph(), z, z), of_others = edge_dot(negatives, z, z);
    return Scored{vcat({of_links, of_others}), vcat({ones_like(of_links), zeros_like(of_others)})};
  };
  const auto auc = [&](const LinkSet& links) {
    const Scored scored = score(links, links.negatives);
    return nn::roc_auc(scored.logits, scored.is_link);
  };

  nn::EarlyStopping stopping({.patience = 50, .maximize = true});
  for (int epoch = 0; epoch < 100; ++epoch) {
    // Each epoch draws new negatives, knowing only the training links.
    const Graph negatives = negative_edges(split.train.messages.data.graph(), split.train.positives.edge_ids.size());
    Tape tape;
    const Scored scored = score(split.train, negatives);
    adam.step(tape.gradients(nn::binary_cross_entropy_with_logits(scored.logits, scored.is_link)));
    if (stopping.should_stop(auc(split.validation), encoder)) break;
  }
  stopping.restore(encoder);
  return auc(split.test);
}

}  // namespace

int main(int argc, char** argv) try {
  seed(0);
  const FeaturedGraph data = argc > 1 ? read_graph(argv[1]) : planted_communities(5, 200);
  const GpuArray x = normalized_rows(data.node("x"));
  const int runs = argc > 2 ? std::stoi(argv[2]) : argc > 1 ? 5 : 1;
  report_runs(runs, "test ROC AUC", [&](int /*run*/) { return test_auc(data.graph(), x); });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
