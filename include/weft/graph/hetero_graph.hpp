#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <tuple>

#include "weft/graph/graph.hpp"

namespace weft {

/// The name of a kind of node. It is a type of its own, so that it cannot be mistaken for a field's name.
struct NodeType {
  std::string name;
};

/// A relation from one node type to another, as in {"author", "writes", "paper"}. Ordered by its members.
struct EdgeType {
  std::string source, relation, target;

  friend bool operator<(const EdgeType& a, const EdgeType& b) {
    return std::tie(a.source, a.relation, a.target) < std::tie(b.source, b.relation, b.target);
  }
  friend bool operator==(const EdgeType& a, const EdgeType& b) { return !(a < b) && !(b < a); }
  friend bool operator!=(const EdgeType& a, const EdgeType& b) { return !(a == b); }
};

/// Prints as (author, writes, paper).
std::ostream& operator<<(std::ostream& out, const EdgeType& type);

/// The nodes of one type, numbered from 0. Each field has a row for each of them.
struct NodeSet {
  Index count = 0;
  Fields fields = {};
};

/// The edges of one relation. The graph's sources and targets are all the nodes of the relation's two types.
struct EdgeSet {
  Graph graph = {};
  Fields fields = {};
};

/// By the name of the node type.
using NodeSets = std::map<std::string, NodeSet>;
using EdgeSets = std::map<EdgeType, EdgeSet>;

/// A graph with typed nodes and edges. Immutable: `with_*` return a new value that shares the rest.
/// The KeyError for an unknown type or field lists those that exist.
class HeteroGraph {
 public:
  HeteroGraph() = default;
  /// A field or a relation that does not fit its nodes or edges is a ShapeError that names it.
  HeteroGraph(NodeSets node_sets, EdgeSets edge_sets, Fields graph_fields = {});

  const NodeSets& node_sets() const& { return node_sets_; }
  const EdgeSets& edge_sets() const& { return edge_sets_; }
  const Fields& graph_fields() const& { return graph_fields_; }
  // A reference into a temporary would dangle.
  NodeSets node_sets() const&& { return node_sets_; }
  EdgeSets edge_sets() const&& { return edge_sets_; }
  Fields graph_fields() const&& { return graph_fields_; }

  Index num_nodes(const NodeType& type) const;
  /// The edges of one relation.
  Graph graph(const EdgeType& type) const;

  /// One field.
  GpuArray node(const std::string& name, const NodeType& type) const;
  GpuArray edge(const std::string& name, const EdgeType& type) const;
  GpuArray graph_field(const std::string& name) const;
  /// The field `name` of each node type that has it, by the type's name: PyG's x_dict. KeyError if none has.
  Fields node_by_type(const std::string& name) const;

  /// This graph with a field added or replaced.
  HeteroGraph with_node(const std::string& name, const NodeType& type, const GpuArray& field) const;
  HeteroGraph with_edge(const std::string& name, const EdgeType& type, const GpuArray& field) const;
  HeteroGraph with_graph_field(const std::string& name, const GpuArray& field) const;
  /// This graph with a node type or a relation added or replaced.
  HeteroGraph with_node_set(const NodeType& type, const NodeSet& nodes) const;
  HeteroGraph with_edge_set(const EdgeType& type, const EdgeSet& edges) const;
  /// Adds (b, rev_r, a) for each relation (a, r, b), with the same fields and order of edges. Two relations that are
  /// already named so are left alone.
  HeteroGraph with_reverse_relations() const;
  /// This graph with its ids and all its fields on `device`.
  HeteroGraph to(Device device) const;

 private:
  NodeSets node_sets_;
  EdgeSets edge_sets_;
  Fields graph_fields_;
};

}  // namespace weft
