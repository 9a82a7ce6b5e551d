#include "support/layer_gradchecks.hpp"
#include "support/test.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/dropout.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

bool add_layers() noexcept {
  LAYER(Linear, (3, 2), layer(in[0]), {2, 3});
  LAYER(Dropout, (0.4), layer(in[0]), {2, 3});
  LAYER(Chain, (nn::Linear(2, 2), gelu, nn::GATConv(2, 1)), layer(graph, in[0]), {4, 2});
  LAYER(GATConv, (2, 2, {.heads = 2, .dropout = 0.3}), layer(graph, in[0]), {4, 2});
  LAYER(GATConv, (2, 1, {.heads = 2, .concat = false, .edge_dim = 1}), layer(graph, in[0], in[1]), {4, 2}, {5, 1});
  return true;
}
[[maybe_unused]] const bool added = add_layers();

}  // namespace
}  // namespace weft::test
