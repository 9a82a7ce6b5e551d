#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "weft/autodiff/transforms.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// Matrices with a row for each edge, node and graph. Any may be absent.
struct GraphValues {
  /// In the order in which GraphNetwork updates them.
  std::optional<GpuArray> edges = {}, nodes = {}, graphs = {};
};

/// How a GraphNetwork reduces many rows to one.
struct GraphNetworkOptions {
  /// Over the edges into a node, for the node model.
  Reduce edges_to_nodes = Reduce::sum;
  /// Over a graph's nodes, for the global model.
  Reduce nodes_to_graphs = Reduce::sum;
  /// Over a graph's edges, for the global model.
  Reduce edges_to_graphs = Reduce::sum;
};

/// The graph-network block (Battaglia et al., 2018). Three modules of one array run in turn, each on the newest values,
/// joined side by side. An absent value has no columns.
///
///     edge_model:   [source node, target node, edge, graph]
///     node_model:   [node, its incoming edges reduced, graph]
///     global_model: [graph, its nodes reduced, its edges reduced]
class GraphNetwork : public Module {
 public:
  /// A model may be nullptr, which leaves its values as they are.
  template <class EdgeModel, class NodeModel, class GlobalModel>
  GraphNetwork(EdgeModel edge_model, NodeModel node_model, GlobalModel global_model,
               const GraphNetworkOptions& options = {})
      : options_(options),
        edge_model_(add_model("edge_model", std::move(edge_model))),
        node_model_(add_model("node_model", std::move(node_model))),
        global_model_(add_model("global_model", std::move(global_model))) {}

  /// For one graph, whose own values are a single row.
  GraphValues operator()(const Graph& graph, const GraphValues& values) const;
  /// For a batch. `graph_of_node` gives each node's graph, and an edge belongs to that of its source.
  GraphValues operator()(const Graph& graph, const GraphValues& values, const GpuArray& graph_of_node,
                         Index num_graphs) const;

 private:
  template <class Model>
  UnaryFunction add_model(const char* name, Model model) {
    return std::ref(add(name, std::move(model)));
  }
  static UnaryFunction add_model(const char* /*name*/, std::nullptr_t) { return {}; }

  GraphNetworkOptions options_;
  UnaryFunction edge_model_, node_model_, global_model_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
