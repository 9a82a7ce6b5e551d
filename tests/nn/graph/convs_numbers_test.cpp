// The graph layers against what PyG computed (tests/fixtures/convs.py), and against finite differences.
#include "support/layer_gradchecks.hpp"
#include "support/peers.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/graph/edge_conv.hpp"
#include "weft/nn/graph/gated_graph_conv.hpp"
#include "weft/nn/graph/gcn_conv.hpp"
#include "weft/nn/graph/gin_conv.hpp"
#include "weft/nn/graph/graph_gru.hpp"
#include "weft/nn/graph/graph_network.hpp"
#include "weft/nn/graph/hetero_conv.hpp"
#include "weft/nn/graph/rgcn_conv.hpp"
#include "weft/nn/graph/sage_conv.hpp"
#include "weft/nn/graph/transformer_conv.hpp"
#include "weft/nn/layers/mlp.hpp"

namespace weft::test {
namespace {

Graph graph_of(const GpuArray& edges, const std::vector<Index>& sides) {
  if (sides[0] == sides[1]) return Graph::from_edge_index(sides[0], edges);
  return Graph::bipartite(sides[0], sides[1], select(edges, 0, 0), select(edges, 0, 1));
}

Graph graph_of(const Fields& peer) { return graph_of(peer.at("edges"), peer.at("sides").to_vector<Index>()); }

template <class Layer, class... Inputs>
GpuArray call(const Layer& layer, const Inputs&... inputs) {
  if constexpr (std::is_invocable_v<const Layer&, const Inputs&...>) {
    return layer(inputs...);
  } else {
    throw std::logic_error("the layer does not take the fixture's inputs");
  }
}

// Calls the layer with whichever inputs the case has.
template <class Layer>
void check(const std::string& name, Layer layer) {
  SCOPED_TRACE(name);
  const Fields peer = peer_case("convs", name);
  const Graph graph = graph_of(peer);
  check_against_peer(peer, layer, [&](const Fields& in) {
    const auto with = [&](const auto& x) {
      return in.contains("edge") ? call(layer, graph, x, in.at("edge")) : call(layer, graph, x);
    };
    return in.contains("x_target") ? with(nn::NodePair{in.at("x"), in.at("x_target")}) : with(in.at("x"));
  });
}

nn::Chain network(Index in, Index out = 2) { return nn::Chain(nn::Linear(in, 3), tanh, nn::Linear(3, out)); }

GpuArray flattened(const Arrays& parts) {
  Arrays flat;
  for (const GpuArray& part : parts) flat.push_back(flatten(part));
  return vcat(flat);
}

GpuArray all_of(const nn::GraphValues& values) { return flattened({*values.nodes, *values.edges, *values.graphs}); }

DEVICE_TEST(GcnConv, MatchesPyG) {
  check("gcn_wider", nn::GCNConv(4, 5));
  check("gcn_narrower", nn::GCNConv(4, 2, {.bias = false}));
  check("gcn_no_loops", nn::GCNConv(4, 2, {.add_self_loops = false}));
  check("gcn_improved", nn::GCNConv(4, 2, {.improved = true}));
  check("gcn_weights", nn::GCNConv(4, 5));
  check("gcn_weights_improved", nn::GCNConv(4, 2, {.improved = true}));
  check("gcn_weights_no_loops", nn::GCNConv(4, 2, {.add_self_loops = false}));
  check("gcn_plain", nn::GCNConv(4, 2, {.normalize = false}));
  check("gcn_plain_weights", nn::GCNConv(4, 2, {.normalize = false}));
}

DEVICE_TEST(SageConv, MatchesPyG) {
  check("sage_wider", nn::SAGEConv(4, 5));
  check("sage_narrower", nn::SAGEConv(4, 2));
  check("sage_sum",
        nn::SAGEConv(4, 2, {.aggregate = Reduce::sum, .normalize = true, .root_weight = false, .bias = false}));
  check("sage_max", nn::SAGEConv(4, 2, {.aggregate = Reduce::max, .normalize = true, .project = true}));
  check("sage_min_block", nn::SAGEConv(4, 2, {.aggregate = Reduce::min}));
  check("sage_pair", nn::SAGEConv(4, 2, {.project = true, .target_in = 3}));
}

DEVICE_TEST(GinConv, MatchesPyG) {
  check("gin", nn::GINConv(network(4)));
  check("gin_block", nn::GINConv(network(4), {.train_eps = true}));
  check("gin_pair", nn::GINConv(nn::MLP({4, 3, 2})));
}

DEVICE_TEST(EdgeConv, MatchesPyG) {
  check("edge", nn::EdgeConv(network(8)));
  check("edge_block", nn::EdgeConv(network(8), {.aggregate = Reduce::mean}));
  check("edge_pair", nn::EdgeConv(network(8), {.aggregate = Reduce::sum}));
}

DEVICE_TEST(TransformerConv, MatchesPyG) {
  check("transformer", nn::TransformerConv(4, 3, {.heads = 2}));
  check("transformer_edges", nn::TransformerConv(4, 3, {.heads = 2, .beta = true, .edge_dim = 2}));
  check("transformer_block", nn::TransformerConv(4, 2, {.heads = 3, .concat = false, .beta = true, .bias = false}));
  check("transformer_pair",
        nn::TransformerConv(4, 2, {.beta = true, .edge_dim = 2, .root_weight = false, .target_in = 3}));
}

DEVICE_TEST(GatedGraphConv, MatchesPyG) {
  check("gated", nn::GatedGraphConv(4, 2));
  check("gated_padded", nn::GatedGraphConv(3, 2, {.aggregate = Reduce::mean, .bias = false}));
  check("gated_max", nn::GatedGraphConv(4, 1, {.aggregate = Reduce::max}));
}

DEVICE_TEST(RgcnConv, MatchesPyG) {
  check("rgcn", nn::RGCNConv(4, 3, 4));
  check("rgcn_bases", nn::RGCNConv(4, 3, 4, {.num_bases = 2, .aggregate = Reduce::max, .bias = false}));
  check("rgcn_blocks", nn::RGCNConv(4, 6, 4, {.num_blocks = 2, .aggregate = Reduce::sum, .root_weight = false}));
  check("rgcn_pair", nn::RGCNConv(4, 2, 4, {.target_in = 3}));
  check("rgcn_ids", nn::RGCNConv(4, 3, 4, {.num_bases = 2}));
}

DEVICE_TEST(GraphGru, MatchesItsDefinitionInPyG) {
  check("gru", nn::GraphGRU(2, 3));
  const Fields peer = peer_case("convs", "gru_continued");
  const Graph graph = graph_of(peer);
  nn::GraphGRU layer(2, 3);
  check_against_peer(peer, layer, [&](const Fields& in) {
    return layer(graph, in.at("x"), {.state = in.at("h"), .edge_weights = in.at("edge")});
  });
}

DEVICE_TEST(GraphNetwork, MatchesPyG) {
  const Fields peer = peer_case("convs", "graph_network");
  const Graph graph = graph_of(peer);
  nn::GraphNetwork block(network(9), network(6, 3), network(6, 1),
                         {.edges_to_nodes = Reduce::mean, .nodes_to_graphs = Reduce::max});
  check_against_peer(peer, block, [&](const Fields& in) {
    return all_of(block(graph, {in.at("edge"), in.at("x"), in.at("u")}, in.at("batch"), 3));
  });
}

DEVICE_TEST(HeteroConv, MatchesPyG) {
  const EdgeType cites{"paper", "cites", "paper"}, writes{"author", "co.writes", "paper"},
      written{"paper", "written_by", "author"};
  const std::map<std::string, nn::Combine> cases{{"sum", nn::Combine::sum}, {"mean", nn::Combine::mean},
                                                 {"max", nn::Combine::max}, {"min", nn::Combine::min},
                                                 {"cat", nn::Combine::cat}, {"stack", nn::Combine::stack}};
  for (const auto& [name, combine] : cases) {
    SCOPED_TRACE(name);
    const Fields peer = peer_case("convs", "hetero_" + name);
    const HeteroGraph graph({{"paper", {7}}, {"author", {3}}},
                            {{cites, {graph_of(peer.at("cites"), {7, 7})}},
                             {writes, {graph_of(peer.at("writes"), {3, 7})}},
                             {written, {graph_of(flip(peer.at("writes"), 0), {7, 3})}}});
    nn::HeteroConv layer({.combine = combine});
    layer.append(cites, nn::GCNConv(4, 2));
    layer.append(writes, nn::SAGEConv(3, 2, {.target_in = 4}));
    layer.append(written, nn::TransformerConv(4, 2, {.edge_dim = 2, .target_in = 3}));
    check_against_peer(peer, layer, [&](const Fields& in) {
      const Fields y = layer(graph, in, {{written, in.at("edge")}});
      return flattened({y.at("paper"), y.at("author")});
    });
  }
}

// The largest of n uniform draws is within 10 / n of their bound, but for one time in 20,000.
void check_initial_ranges(const std::string& name, const nn::Module& layer) {
  const Fields largest = peer_case("convs", "initial." + name), state = layer.state();
  ASSERT_EQ(state.size(), largest.size()) << name;
  for (const auto& [key, weight] : state) {
    const auto expected = largest.at(key).item<double>();
    EXPECT_NEAR(max(abs(weight)).item<double>(), expected, expected * 10 / static_cast<double>(weight.size()))
        << name << ' ' << key;
  }
}

CPU_TEST(Convs, StartFromPyGsRanges) {
  check_initial_ranges("gcn", nn::GCNConv(100, 150));
  check_initial_ranges("sage", nn::SAGEConv(100, 150, {.project = true, .target_in = 30}));
  check_initial_ranges("transformer",
                       nn::TransformerConv(100, 50, {.heads = 3, .beta = true, .edge_dim = 7, .target_in = 30}));
  check_initial_ranges("gated", nn::GatedGraphConv(50, 2));
  check_initial_ranges("rgcn_bases", nn::RGCNConv(10, 20, 40, {.num_bases = 5, .target_in = 30}));
  check_initial_ranges("rgcn_blocks", nn::RGCNConv(10, 20, 4, {.num_blocks = 2}));
}

GpuArray small_types() { return array({0, 1, 1, 0, 0}); }

GradcheckReport check_hetero(int order) {
  const EdgeType within{"a", "r", "a"}, between{"b", "r", "a"};
  nn::HeteroConv conv({.combine = nn::Combine::mean});
  conv.append(within, nn::GCNConv(1, 1));
  conv.append(between, nn::SAGEConv(1, 1));
  const HeteroGraph graph({{"a", {4}}, {"b", {4}}}, {{within, {small_graph()}}, {between, {small_graph()}}});
  return check_layer(std::move(conv), {{4, 1}, {4, 1}}, order, [&](const nn::HeteroConv& layer, const Arrays& in) {
    return layer(graph, {{"a", in[0]}, {"b", in[1]}}).at("a");
  });
}

bool add_convs() noexcept {
  LAYER(GCNConv, (2, 2), layer(graph, in[0]), {4, 2});
  LAYER(GCNConv, (2, 1, {.improved = true}), layer(graph, in[0], exp(in[1])), {4, 2}, {5});
  LAYER(SAGEConv, (2, 1), layer(graph, in[0]), {4, 2});
  LAYER(SAGEConv, (2, 2, {.aggregate = Reduce::max, .normalize = true}), layer(graph, in[0]), {4, 2});
  LAYER(GINConv, (nn::Linear(2, 1), {.eps = 0.3, .train_eps = true}), layer(graph, in[0]), {4, 2});
  LAYER(EdgeConv, (nn::Linear(2, 2)), layer(graph, in[0]), {4, 1});
  LAYER(TransformerConv, (1, 1, {.heads = 2, .concat = false, .beta = true, .dropout = 0.3, .edge_dim = 1}),
        layer(graph, in[0], in[1]), {4, 1}, {5, 1});
  LAYER(GatedGraphConv, (1, 2), layer(graph, in[0], in[1]), {4, 1}, {5});
  LAYER(RGCNConv, (2, 1, 2, {.num_bases = 2}), layer(graph, in[0], small_types()), {4, 2});
  LAYER(RGCNConv, (2, 2, 2, {.num_blocks = 2}), layer(graph, in[0], small_types()), {4, 2});
  LAYER(GraphGRU, (1, 1), layer(graph, in[0], {.state = in[1]}), {2, 4, 1}, {4, 1});
  LAYER(GraphNetwork, (nn::Linear(4, 1), nn::Linear(3, 1), nn::Linear(3, 1)),
        all_of(layer(graph, {in[0], in[1], in[2]})), {5, 1}, {4, 1}, {1, 1});
  add_layer("HeteroConv", check_hetero);
  return true;
}
[[maybe_unused]] const bool convs_added = add_convs();

}  // namespace
}  // namespace weft::test
