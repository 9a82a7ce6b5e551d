// Trains GraphSAGE on a few clusters at a time (Chiang et al., 2019), and compares it with training on the full graph.
//
//   weft_clusters [FILE.npz [SEEDS]]
//
// The file holds x, edge_index, y, train_mask, val_mask and test_mask. Without one, a graph is generated.
#include <weft/weft.hpp>

#include "node_classifier.hpp"

using namespace weft;

TrainEpoch by_clusters(const FeaturedGraph& data) {
  // For a large graph, a cache_dir saves cutting it again in the next run.
  const Partition cut = partition(data.graph(), 32);

  // A batch keeps the edges between its parts. Each epoch groups the parts anew, so every edge gets its turn.
  ClusterLoader loader(data, cut, {.parts_per_batch = 8, .shuffle = true});

  return [loader](const nn::Chain& model, nn::Adam& adam) mutable {
    for (const Subgraph& batch : loader) {
      const GpuArray train = nonzero(batch.data.node("train_mask"));
      if (train.size() == 0) continue;
      Tape tape;
      const GpuArray logits = gather(model(batch.data.graph(), batch.data.node("x")), train);
      adam.step(tape.gradients(nn::cross_entropy(logits, gather(batch.data.node("y"), train))));
    }
  };
}

int main(int argc, char** argv) { return compare_with_full_graph(argc, argv, "by clusters", by_clusters); }
