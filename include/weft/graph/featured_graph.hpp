#pragma once

#include <string>

#include "weft/graph/graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A graph with its input fields. Immutable: `with_*` return a new value that shares the rest.
class FeaturedGraph {
 public:
  /// No nodes, edges or fields.
  FeaturedGraph() = default;
  /// A node field has a row for each node (each source, in a bipartite graph), and an edge field one for each edge.
  /// Otherwise it is a ShapeError that names the field. A graph field has any shape. A bare Graph converts.
  /// A Parameter is read now, so a tape that starts later refuses its gradient with a TapeError.
  FeaturedGraph(const Graph& graph, Fields node_fields = {}, Fields edge_fields = {}, Fields graph_fields = {});

  /// The topology, and all the node_fields, edge_fields and graph_fields by name.
  const Graph& graph() const& { return graph_; }
  const Fields& node_fields() const& { return node_fields_; }
  const Fields& edge_fields() const& { return edge_fields_; }
  const Fields& graph_fields() const& { return graph_fields_; }
  /// On a temporary, graph, node_fields, edge_fields and graph_fields give copies, since a reference would dangle.
  Graph graph() const&&;
  Fields node_fields() const&&;
  Fields edge_fields() const&&;
  Fields graph_fields() const&&;

  /// node, edge and graph_field give one field. The KeyError for an unknown name lists those that exist.
  GpuArray node(const std::string& name) const;
  GpuArray edge(const std::string& name) const;
  GpuArray graph_field(const std::string& name) const;

  /// with_node, with_edge and with_graph_field give this graph with a field added or replaced.
  [[nodiscard]] FeaturedGraph with_node(const std::string& name, const GpuArray& field) const;
  [[nodiscard]] FeaturedGraph with_edge(const std::string& name, const GpuArray& field) const;
  [[nodiscard]] FeaturedGraph with_graph_field(const std::string& name, const GpuArray& field) const;
  /// This graph with its ids and all its fields on `device`.
  [[nodiscard]] FeaturedGraph to(Device device) const;

 private:
  Graph graph_;
  Fields node_fields_, edge_fields_, graph_fields_;
};

}  // namespace weft
#pragma GCC visibility pop
