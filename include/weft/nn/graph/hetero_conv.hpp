#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/graph/hetero_graph.hpp"
#include "weft/nn/graph/node_pair.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// How the results of the relations into one node type become one. In the order in which the relations were appended,
/// cat joins them on the last axis, and stack on a new axis 1.
enum class Combine { sum, mean, max, min, cat, stack };

/// The default is PyG's.
struct HeteroConvOptions {
  /// PyG's aggr. All but cat need results of one shape.
  Combine combine = Combine::sum;
};

/// For some relations, what their layers take after `x`: edge features, weights or types.
using RelationValues = std::map<EdgeType, GpuArray>;

/// Applies a layer of its own to each relation, and combines the results by target type. The weight names are those of
/// PyG's HeteroConv, such as convs.<author___writes___paper>.lin_l.weight.
///
/// `x` and the result are keyed by node type. The result has the types that are some appended relation's target.
class HeteroConv : public Module {
 public:
  /// Without layers: `append` gives each relation its own.
  explicit HeteroConv(const HeteroConvOptions& options = {});

  /// Gives a relation its layer. Between two node types, the layer must take a NodePair and add no self loops, or it is
  /// a ValueError.
  template <class Conv>
  void append(const EdgeType& type, Conv conv) {
    constexpr bool takes_pair = takes<Conv, NodePair> || takes<Conv, NodePair, GpuArray>;
    static_assert(takes_pair || takes<Conv, GpuArray> || takes<Conv, GpuArray, GpuArray>,
                  "a relation's layer takes (graph, x) or (graph, x, edge_values), and returns a GpuArray");
    check_relation(type, takes_pair, adds_loops(conv, 0));
    Conv& kept = convs_->add(name_of(type), std::move(conv));
    const bool one_type = type.source == type.target;
    relations_.push_back({type, call_of<Conv>(kept, one_type), call_of<Conv, GpuArray>(kept, one_type)});
  }

  /// Relations without a layer are skipped. A layer's relation or node type that is missing is a KeyError.
  Fields operator()(const HeteroGraph& graph, const Fields& x, const RelationValues& edge_values = {}) const;
  /// For a sampled block. `x` has a row for each source of a type, and its targets are the first of those.
  Fields operator()(const std::map<EdgeType, Graph>& graphs, const Fields& x,
                    const RelationValues& edge_values = {}) const;

 private:
  struct Convs : Module {
    using Module::add;
  };

  template <class... Edges>
  using Call = std::function<GpuArray(const Graph&, const NodePair&, const Edges&...)>;

  // A call that the layer lacks is empty.
  struct Relation {
    EdgeType type;
    Call<> without_edges;
    Call<GpuArray> with_edges;

    GpuArray run(const Graph& graph, const Fields& x, const RelationValues& edge_values) const;
  };

  template <class Conv, class... Inputs>
  static constexpr bool takes = std::is_invocable_r_v<GpuArray, Conv&, const Graph&, const Inputs&...>;

  template <class Conv, class... Edges>
  static Call<Edges...> call_of([[maybe_unused]] Conv& conv, [[maybe_unused]] bool one_type) {
    Call<Edges...> call;
    if constexpr (takes<Conv, NodePair, Edges...>) {
      call = std::ref(conv);
    } else if constexpr (takes<Conv, GpuArray, Edges...>) {
      const auto on_sources = [&conv](const Graph& graph, const NodePair& x, const Edges&... edges) {
        return conv(graph, x.source, edges...);
      };
      if (one_type) call = on_sources;
    }
    return call;
  }

  template <class Conv>
  static auto adds_loops(const Conv& conv, int /*preferred*/) -> decltype(conv.adds_self_loops()) {
    return conv.adds_self_loops();
  }
  static bool adds_loops(const Module& /*conv*/, long /*fallback*/) { return false; }

  static std::string name_of(const EdgeType& type);
  void check_relation(const EdgeType& type, bool takes_pair, bool adds_self_loops) const;

  Combine combine_;
  Convs* convs_;
  std::vector<Relation> relations_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
