#include "weft/graph/featured_graph.hpp"

#include <utility>

#include "graph/fields.hpp"

namespace weft {
namespace {

constexpr std::string_view featured_owner = "FeaturedGraph";

}  // namespace

FeaturedGraph::FeaturedGraph(const Graph& graph, Fields node_fields, Fields edge_fields, Fields graph_fields)
    : graph_(graph),
      node_fields_(std::move(node_fields)),
      edge_fields_(std::move(edge_fields)),
      graph_fields_(std::move(graph_fields)) {
  check_field_rows(featured_owner, "node", node_fields_, graph.num_sources());
  check_field_rows(featured_owner, "edge", edge_fields_, graph.num_edges());
  for (Fields* fields : {&node_fields_, &edge_fields_, &graph_fields_}) mark_parameters(*fields);
}

Graph FeaturedGraph::graph() const&& { return graph_; }
Fields FeaturedGraph::node_fields() const&& { return node_fields_; }
Fields FeaturedGraph::edge_fields() const&& { return edge_fields_; }
Fields FeaturedGraph::graph_fields() const&& { return graph_fields_; }

GpuArray FeaturedGraph::node(const std::string& name) const {
  return find_field(featured_owner, "node", node_fields_, name);
}
GpuArray FeaturedGraph::edge(const std::string& name) const {
  return find_field(featured_owner, "edge", edge_fields_, name);
}

GpuArray FeaturedGraph::graph_field(const std::string& name) const {
  return find_field(featured_owner, "graph", graph_fields_, name);
}

FeaturedGraph FeaturedGraph::with_node(const std::string& name, const GpuArray& field) const {
  return {graph_, with_entry(node_fields_, name, field), edge_fields_, graph_fields_};
}

FeaturedGraph FeaturedGraph::with_edge(const std::string& name, const GpuArray& field) const {
  return {graph_, node_fields_, with_entry(edge_fields_, name, field), graph_fields_};
}

FeaturedGraph FeaturedGraph::with_graph_field(const std::string& name, const GpuArray& field) const {
  return {graph_, node_fields_, edge_fields_, with_entry(graph_fields_, name, field)};
}

FeaturedGraph FeaturedGraph::to(Device device) const {
  return {graph_.to(device), fields_on(node_fields_, device), fields_on(edge_fields_, device),
          fields_on(graph_fields_, device)};
}

}  // namespace weft
