// Against what PyG computed: see tests/fixtures/gat.py.
#include "graph/topology.hpp"
#include "support/peers.hpp"
#include "support/test.hpp"
#include "weft/nn/graph/gat_conv.hpp"

namespace weft::test {
namespace {

template <class Layer>
void check_gat_case(const Fields& peer) {
  const Fields options = under("option", peer);
  const auto option = [&](const char* name) { return options.at(name).item<Index>(); };
  const auto fill = options.find("fill_value");
  Layer layer(peer.at("input.x").size(1), option("width"),
              {.heads = option("heads"),
               .concat = option("concat") != 0,
               .negative_slope = options.at("negative_slope").item<double>(),
               .add_self_loops = option("add_self_loops") != 0,
               .edge_dim = option("edge_dim"),
               .bias = option("bias") != 0,
               .share_weights = option("share_weights") != 0,
               .residual = option("residual") != 0,
               .fill_value = fill != options.end() ? std::optional(fill->second.item<double>()) : std::nullopt,
               .target_in = option("target_in")});
  const GpuArray edges = peer.at("edges");
  // PyG takes source i for target i, as in a sampled block.
  const Graph graph = with_two_kinds(
      Graph::bipartite(option("sources"), option("targets"), select(edges, 0, 0), select(edges, 0, 1)), false);
  // Hands `call` the arguments after the graph.
  const auto with_inputs = [](const Fields& in, const auto& call) {
    const auto with_x = [&](const auto& x) {
      return in.contains("edge_features") ? call(x, in.at("edge_features")) : call(x);
    };
    return in.contains("x_target") ? with_x(nn::NodePair{in.at("x"), in.at("x_target")}) : with_x(in.at("x"));
  };

  check_against_peer(peer, layer, [&](const Fields& in) {
    return with_inputs(in, [&](const auto&... inputs) { return layer(graph, inputs...); });
  });
  const nn::Attended attended =
      with_inputs(under("input", peer), [&](const auto&... inputs) { return layer.attend(graph, inputs...); });
  EXPECT_TRUE(same(stack({attended.graph.sources(), attended.graph.targets()}), peer.at("attended")));
  EXPECT_TRUE(near(attended.attention, peer.at("attention"), tolerance_of(DType::float64)));
  EXPECT_TRUE(near(attended.output, peer.at("output"), tolerance_of(DType::float64)));
}

template <class Layer>
int check_cases(const std::string& layer) {
  const Fields peer = under(layer, fixture("gat"));
  int cases = 0;
  for (const auto& entry : peer) {
    if (!entry.first.ends_with(".attended")) continue;
    const std::string name = entry.first.substr(0, entry.first.find('.'));
    SCOPED_TRACE(name);
    check_gat_case<Layer>(under(name, peer));
    ++cases;
  }
  return cases;
}

DEVICE_TEST(GatConv, MatchesPyG) { EXPECT_EQ(check_cases<nn::GATConv>("GATConv"), 16); }
DEVICE_TEST(GatV2Conv, MatchesPyG) { EXPECT_EQ(check_cases<nn::GATv2Conv>("GATv2Conv"), 18); }

}  // namespace
}  // namespace weft::test
