// Loads a graph attention network that PyG trained, and checks that it predicts here what it predicted there.
//
//   weft_pyg_gat [FOLDER]
//
// The folder is one that pyg_gat.py wrote. The default, pyg_gat/, holds what it makes of a generated graph.
#include <weft/weft.hpp>

#include <iostream>
#include <string>

#ifndef TUTORIALS_FOLDER
#define TUTORIALS_FOLDER "tutorials"
#endif

using namespace weft;

namespace {

// The children have the names that they have in Python, so the weights load as they are.
class Model : public nn::Module {
 public:
  Model(Index in, Index classes)
      : conv1_(add("conv1", nn::GATConv(in, 8, {.heads = 8}))), conv2_(add("conv2", nn::GATConv(8 * 8, classes))) {}

  GpuArray operator()(const Graph& graph, const GpuArray& x) const { return conv2_(graph, elu(conv1_(graph, x))); }

 private:
  const nn::GATConv &conv1_, &conv2_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : TUTORIALS_FOLDER "/pyg_gat";
  const Fields data = load_npz(folder + "/graph.npz");
  for (const std::string name : {"x", "edge_index", "logits"}) {
    if (data.count(name) == 0) throw KeyError(folder + "/graph.npz has no array '" + name + "'");
  }
  const GpuArray &x = data.at("x"), &theirs = data.at("logits");

  Model model(x.size(1), theirs.size(1));
  model.load_state(load_safetensors(folder + "/weights.safetensors"));
  const GpuArray ours = model(Graph::from_edge_index(x.size(0), data.at("edge_index")), x);

  const auto differing = sum(argmax(ours, 1) != argmax(theirs, 1)).item<Index>();
  std::cout << x.size(0) << " nodes, predictions that differ from PyG's " << differing
            << ", largest difference in a logit " << max(abs(ours - theirs)).item<double>() << '\n';
  return differing == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
