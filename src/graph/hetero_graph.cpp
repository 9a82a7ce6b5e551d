#include "weft/graph/hetero_graph.hpp"

#include <ostream>
#include <tuple>
#include <utility>

#include "base/fail.hpp"
#include "base/names.hpp"
#include "graph/fields.hpp"
#include "graph/host_edges.hpp"
#include "graph/topology.hpp"

namespace weft {
namespace {

constexpr std::string_view reverse_prefix = "rev_";

std::string name_of(const EdgeType& type) {
  return fmt::format("({}, {}, {})", type.source, type.relation, type.target);
}

// For the start of a message.
std::string owner(const std::string& node_type) { return fmt::format("HeteroGraph, node type '{}'", node_type); }
std::string owner(const EdgeType& type) { return "HeteroGraph, relation " + name_of(type); }

const NodeSet& find_nodes(const NodeSets& sets, const std::string& type, std::string_view asker = "HeteroGraph") {
  const auto found = sets.find(type);
  if (found != sets.end()) return found->second;
  fail<KeyError>("{}: there is no node type '{}'; the node types are: {}", asker, type, quoted_names(sets));
}

const EdgeSet& find_edges(const EdgeSets& sets, const EdgeType& type) {
  const auto found = sets.find(type);
  if (found != sets.end()) return found->second;
  std::string names;
  for (const auto& entry : sets) names += (names.empty() ? "" : ", ") + name_of(entry.first);
  fail<KeyError>("HeteroGraph: there is no relation {}; the relations are: {}", name_of(type),
                 names.empty() ? "none" : names);
}

void check_side(const NodeSets& sets, const EdgeType& type, const std::string& node_type, const char* side,
                Index count) {
  const Index nodes = find_nodes(sets, node_type, owner(type)).count;
  if (count != nodes) {
    fail<ShapeError>("{}: its graph has {} {}, but there are {} nodes of type '{}'", owner(type), count, side, nodes,
                     node_type);
  }
}

bool reverses_another(const EdgeSets& sets, const EdgeType& type) {
  return type.relation.starts_with(reverse_prefix) &&
         sets.contains({type.target, type.relation.substr(reverse_prefix.size()), type.source});
}

}  // namespace

EdgeType reverse_of(const EdgeType& type) {
  return {type.target, std::string(reverse_prefix) + type.relation, type.source};
}

bool operator<(const EdgeType& a, const EdgeType& b) {
  return std::tie(a.source, a.relation, a.target) < std::tie(b.source, b.relation, b.target);
}

std::ostream& operator<<(std::ostream& out, const EdgeType& type) { return out << name_of(type); }

HeteroGraph::HeteroGraph(NodeSets node_sets, EdgeSets edge_sets, Fields graph_fields)
    : node_sets_(std::move(node_sets)), edge_sets_(std::move(edge_sets)), graph_fields_(std::move(graph_fields)) {
  for (const auto& [type, nodes] : node_sets_) {
    if (nodes.count < 0) fail<ValueError>("{}: the count must be at least 0, not {}", owner(type), nodes.count);
    check_field_rows(owner(type), "node", nodes.fields, nodes.count);
  }
  for (auto& [type, edges] : edge_sets_) {
    edges.graph = with_two_kinds(edges.graph, type.source != type.target);
    check_side(node_sets_, type, type.source, "sources", edges.graph.num_sources());
    check_side(node_sets_, type, type.target, "targets", edges.graph.num_targets());
    check_field_rows(owner(type), "edge", edges.fields, edges.graph.num_edges());
  }
}

NodeSets HeteroGraph::node_sets() const&& { return node_sets_; }
EdgeSets HeteroGraph::edge_sets() const&& { return edge_sets_; }
Fields HeteroGraph::graph_fields() const&& { return graph_fields_; }

Index HeteroGraph::num_nodes(const NodeType& type) const { return find_nodes(node_sets_, type.name).count; }
Graph HeteroGraph::graph(const EdgeType& type) const { return find_edges(edge_sets_, type).graph; }

GpuArray HeteroGraph::node(const std::string& name, const NodeType& type) const {
  return find_field(owner(type.name), "node", find_nodes(node_sets_, type.name).fields, name);
}

GpuArray HeteroGraph::edge(const std::string& name, const EdgeType& type) const {
  return find_field(owner(type), "edge", find_edges(edge_sets_, type).fields, name);
}

GpuArray HeteroGraph::graph_field(const std::string& name) const {
  return find_field("HeteroGraph", "graph", graph_fields_, name);
}

Fields HeteroGraph::node_by_type(const std::string& name) const {
  Fields by_type, of_any_type;
  for (const auto& [type, nodes] : node_sets_) {
    if (nodes.fields.contains(name)) by_type.emplace(type, nodes.fields.at(name));
    of_any_type.insert(nodes.fields.begin(), nodes.fields.end());
  }
  find_field("HeteroGraph", "node", of_any_type, name);
  return by_type;
}

HeteroGraph HeteroGraph::with_node(const std::string& name, const NodeType& type, const GpuArray& field) const {
  const NodeSet& nodes = find_nodes(node_sets_, type.name);
  return with_node_set(type, {nodes.count, with_entry(nodes.fields, name, field)});
}

HeteroGraph HeteroGraph::with_edge(const std::string& name, const EdgeType& type, const GpuArray& field) const {
  const EdgeSet& edges = find_edges(edge_sets_, type);
  return with_edge_set(type, {edges.graph, with_entry(edges.fields, name, field)});
}

HeteroGraph HeteroGraph::with_graph_field(const std::string& name, const GpuArray& field) const {
  return {node_sets_, edge_sets_, with_entry(graph_fields_, name, field)};
}

HeteroGraph HeteroGraph::with_node_set(const NodeType& type, const NodeSet& nodes) const {
  return {with_entry(node_sets_, type.name, nodes), edge_sets_, graph_fields_};
}

HeteroGraph HeteroGraph::with_edge_set(const EdgeType& type, const EdgeSet& edges) const {
  return {node_sets_, with_entry(edge_sets_, type, edges), graph_fields_};
}

HeteroGraph HeteroGraph::with_reverse_relations() const {
  HeteroGraph both = *this;
  for (const auto& [type, edges] : edge_sets_) {
    const EdgeType reverse = reverse_of(type);
    if (edge_sets_.contains(reverse) || reverses_another(edge_sets_, type)) continue;
    both.edge_sets_.emplace(reverse, EdgeSet{reversed_graph(edges.graph), edges.fields});
  }
  return both;
}

HeteroGraph HeteroGraph::to(Device device) const {
  HeteroGraph moved = *this;
  for (auto& [type, nodes] : moved.node_sets_) nodes.fields = fields_on(nodes.fields, device);
  for (auto& [type, edges] : moved.edge_sets_) edges = {edges.graph.to(device), fields_on(edges.fields, device)};
  moved.graph_fields_ = fields_on(graph_fields_, device);
  return moved;
}

}  // namespace weft
