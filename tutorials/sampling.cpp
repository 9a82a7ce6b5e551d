// Trains GraphSAGE (Hamilton et al., 2017) on sampled neighbourhoods, and compares it with training on the full graph.
//
//   weft_sampling [FILE.npz [SEEDS]]
//
// The file holds x, edge_index, y, train_mask, val_mask and test_mask. Without one, a graph is generated.
#include <weft/weft.hpp>

#include "node_classifier.hpp"

using namespace weft;

TrainEpoch by_sampling(const FeaturedGraph& data) {
  // Features that do not fit in memory would come from add_file instead.
  FeatureStore store;
  store.add(FeatureKey::node("x"), data.node("x"));
  store.add(FeatureKey::node("y"), data.node("y"));

  // Each layer sees at most 5 neighbours of a node. While the model trains, a thread prepares the next batches.
  NeighborLoader loader(
      data.graph(), nonzero(data.node("train_mask")), store,
      {.fanouts = {5, 5}, .batch_size = 70, .shuffle = true, .node_features = {"x"}, .seed_features = {"y"}});

  return [loader](const nn::Chain& model, nn::Adam& adam) mutable {
    for (const MiniBatch& batch : loader) {
      Tape tape;
      const GpuArray logits = model(batch.blocks, batch.node_features.at("x"));
      adam.step(tape.gradients(nn::cross_entropy(logits, batch.seed_features.at("y"))));
    }
  };
}

int main(int argc, char** argv) { return compare_with_full_graph(argc, argv, "by sampling", by_sampling); }
