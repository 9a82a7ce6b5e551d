// Against what PyG computed: see tests/fixtures/gat.py.
#include "support/peers.hpp"
#include "support/test.hpp"
#include "weft/nn/gat_conv.hpp"

namespace weft::test {
namespace {

void check_gat_conv(const Fields& peer) {
  const GpuArray options = peer.at("options"), edges = peer.at("edges");
  const std::vector<Index> whole = options.to_vector<Index>();
  nn::GATConv layer(peer.at("input.x").size(1), whole[0],
                    {.heads = whole[1],
                     .concat = whole[2] != 0,
                     .negative_slope = values(options)[3],
                     .add_self_loops = whole[4] != 0,
                     .edge_dim = whole[5],
                     .bias = whole[6] != 0});
  const Graph graph = Graph::bipartite(whole[7], whole[8], select(edges, 0, 0), select(edges, 0, 1));
  const bool has_edges = layer.takes_edge_features();
  if (peer.contains("input.x_target")) {
    return check_against_peer(peer, layer, [&](const Fields& in) {
      const nn::NodePair x{in.at("x"), in.at("x_target")};
      return has_edges ? layer(graph, x, in.at("edge_features")) : layer(graph, x);
    });
  }
  check_against_peer(peer, layer, [&](const Fields& in) {
    return has_edges ? layer(graph, in.at("x"), in.at("edge_features")) : layer(graph, in.at("x"));
  });
  SCOPED_TRACE("attend");
  check_against_peer(peer, layer, [&](const Fields& in) {
    const nn::Attended attended =
        has_edges ? layer.attend(graph, in.at("x"), in.at("edge_features")) : layer.attend(graph, in.at("x"));
    EXPECT_TRUE(same(stack({attended.graph.sources(), attended.graph.targets()}), peer.at("attended")));
    EXPECT_TRUE(near(attended.attention, peer.at("attention"), tolerance_of(in.at("x").dtype())));
    return attended.output;
  });
}

DEVICE_TEST(GatConv, MatchesPyG) {
  const Fields peer = fixture("gat");
  int cases = 0;
  for (const auto& entry : peer) {
    if (!entry.first.ends_with(".options")) continue;
    const std::string name = entry.first.substr(0, entry.first.find('.'));
    SCOPED_TRACE(name);
    check_gat_conv(under(name, peer));
    ++cases;
  }
  EXPECT_GE(cases, 13);
}

}  // namespace
}  // namespace weft::test
