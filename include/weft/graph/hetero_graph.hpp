#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <string>

#include "weft/graph/graph.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// The name of a kind of node. It is a type of its own, so that it cannot be mistaken for a field's name.
struct NodeType {
  /// As in NodeType{"paper"}.
  std::string name;
};

/// A relation from one node type to another, as in {"author", "writes", "paper"}. Ordered by its members.
struct EdgeType {
  /// The names of the node type that the edges leave, of the relation, and of the node type that they enter.
  std::string source, relation, target;
};

/// By source, then relation, then target.
bool operator<(const EdgeType& a, const EdgeType& b);
inline bool operator==(const EdgeType& a, const EdgeType& b) { return !(a < b) && !(b < a); }
inline bool operator!=(const EdgeType& a, const EdgeType& b) { return !(a == b); }

/// Prints as (author, writes, paper).
std::ostream& operator<<(std::ostream& out, const EdgeType& type);

/// The nodes of one type, numbered from 0. Each field has a row for each of them.
struct NodeSet {
  /// How many there are, with or without edges.
  Index count = 0;
  /// Their input fields, by name.
  Fields fields = {};
};

/// The edges of one relation. The graph's sources and targets are all the nodes of the relation's two types.
struct EdgeSet {
  /// In a HeteroGraph it is bipartite exactly if the two types differ.
  Graph graph = {};
  /// Each has a row for each edge.
  Fields fields = {};
};

/// By the name of the node type.
using NodeSets = std::map<std::string, NodeSet>;
/// By the relation.
using EdgeSets = std::map<EdgeType, EdgeSet>;

/// A graph with typed nodes and edges. Immutable: `with_*` return a new value that shares the rest.
/// The KeyError for an unknown type or field lists those that exist.
class HeteroGraph {
 public:
  /// No node types and no relations.
  HeteroGraph() = default;
  /// A field or a relation that does not fit its nodes or edges is a ShapeError that names it.
  HeteroGraph(NodeSets node_sets, EdgeSets edge_sets, Fields graph_fields = {});

  /// All the node_sets, edge_sets and graph_fields. A reference lasts until this graph is assigned or destroyed.
  const NodeSets& node_sets() const&;
  const EdgeSets& edge_sets() const&;
  const Fields& graph_fields() const&;
  /// On a temporary, node_sets, edge_sets and graph_fields give copies, since a reference would dangle.
  NodeSets node_sets() const&&;
  EdgeSets edge_sets() const&&;
  Fields graph_fields() const&&;

  /// The count of one node type.
  Index num_nodes(const NodeType& type) const;
  /// The edges of one relation.
  Graph graph(const EdgeType& type) const;

  /// node, edge and graph_field give one field: of a node type, of a relation, or of the whole graph.
  GpuArray node(const std::string& name, const NodeType& type) const;
  GpuArray edge(const std::string& name, const EdgeType& type) const;
  GpuArray graph_field(const std::string& name) const;
  /// The field `name` of each node type that has it, by the type's name: PyG's x_dict. KeyError if none has.
  Fields node_by_type(const std::string& name) const;

  /// with_node, with_edge and with_graph_field give this graph with a field added or replaced.
  [[nodiscard]] HeteroGraph with_node(const std::string& name, const NodeType& type, const GpuArray& field) const;
  [[nodiscard]] HeteroGraph with_edge(const std::string& name, const EdgeType& type, const GpuArray& field) const;
  [[nodiscard]] HeteroGraph with_graph_field(const std::string& name, const GpuArray& field) const;
  /// with_node_set and with_edge_set give this graph with a node type or a relation added or replaced. Like
  /// with_node and with_edge, they check and copy only that set.
  [[nodiscard]] HeteroGraph with_node_set(const NodeType& type, const NodeSet& nodes) const;
  [[nodiscard]] HeteroGraph with_edge_set(const EdgeType& type, const EdgeSet& edges) const;
  /// Adds (b, rev_r, a) for each relation (a, r, b), with the same fields and order of edges. Two relations that are
  /// already named so are left alone.
  [[nodiscard]] HeteroGraph with_reverse_relations() const;
  /// This graph with its ids and all its fields on `device`.
  [[nodiscard]] HeteroGraph to(Device device) const;

 private:
  struct Parts;
  static HeteroGraph from_parts(Parts parts);
  const Parts& parts() const;

  std::shared_ptr<const Parts> parts_;  // null in an empty graph
};

}  // namespace weft
#pragma GCC visibility pop
