// A force-directed layout: nodes repel each other and edges pull them together, in units of an edge's natural length.
// Only arithmetic and square roots are used, so every machine finds the same positions.
#include "display/layout.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "display/canvas.hpp"
#include "graph/host_edges.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {
namespace drawing {
namespace {

constexpr Index most_nodes = 5'000, most_edges = 50'000;

using Links = std::set<std::pair<Index, Index>>;

Point between(Point from, Point to) { return {to.x - from.x, to.y - from.y}; }
double squared_length(Point p) { return p.x * p.x + p.y * p.y; }
void add(Point& total, Point p, double factor) { total = {total.x + factor * p.x, total.y + factor * p.y}; }

// Each node's pull to the centre. A small component is pulled harder, or the other nodes would push it far away.
std::vector<double> gravities_of(Index nodes, const Links& links) {
  std::vector<Index> component(nodes);
  std::iota(component.begin(), component.end(), 0);
  for (const auto& [a, b] : links) {
    const Index kept = component[a], merged = component[b];
    if (kept != merged) std::replace(component.begin(), component.end(), merged, kept);
  }
  std::vector<double> shares(nodes), gravities;
  for (const Index number : component) shares[number] += 1 / static_cast<double>(nodes);
  for (const Index number : component) gravities.push_back(0.12 + 0.7 * (1 - shares[number]));
  return gravities;
}

std::vector<Point> forces_on(const std::vector<Point>& positions, const Links& links,
                             const std::vector<double>& gravity) {
  std::vector<Point> forces(positions.size());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    Point force;
    for (std::size_t j = 0; j < i; ++j) {
      const Point away = between(positions[j], positions[i]);
      const double push = 1 / (squared_length(away) + 1e-9);
      add(force, away, push);
      add(forces[j], away, -push);
    }
    // The picture is wider than it is high.
    forces[i] = {force.x - gravity[i] * positions[i].x, force.y - 2 * gravity[i] * positions[i].y};
  }
  for (const auto& [a, b] : links) {
    const Point along = between(positions[a], positions[b]);
    const double pull = std::sqrt(squared_length(along));
    add(forces[a], along, pull);
    add(forces[b], along, -pull);
  }
  return forces;
}

std::vector<Point> layout_of(const SmallGraph& graph) {
  Links links;
  for (std::size_t edge = 0; edge < graph.sources.size(); ++edge) {
    links.insert(std::minmax(graph.sources[edge], graph.targets[edge]));
  }
  const double size = std::sqrt(static_cast<double>(graph.nodes));
  std::mt19937 generator;  // the standard fixes its sequence
  const auto scattered = [&] { return size * (static_cast<double>(generator()) / 0x1p31 - 1); };
  std::vector<Point> positions(graph.nodes);
  for (Point& position : positions) position = {scattered(), scattered()};

  const std::vector<double> gravity = gravities_of(graph.nodes, links);
  const int rounds = graph.nodes <= 1'000 ? 400 : 100;
  for (int round = 0; round < rounds; ++round) {
    const double cooling = 1 - static_cast<double>(round) / rounds, longest_move = 0.5 * size * cooling * cooling;
    const std::vector<Point> forces = forces_on(positions, links, gravity);
    for (std::size_t i = 0; i < positions.size(); ++i) {
      add(positions[i], forces[i], longest_move / std::max(longest_move, std::sqrt(squared_length(forces[i]))));
    }
  }
  return positions;
}

}  // namespace

SmallGraph::SmallGraph(const char* op, const Graph& graph) : nodes(graph.num_sources()) {
  refuse_bipartite(op, graph);
  if (nodes > most_nodes || graph.num_edges() > most_edges) {
    fail<ValueError>("{}: a picture holds at most {} nodes and {} edges, not {} and {}; take a k_hop_subgraph", op,
                     most_nodes, most_edges, nodes, graph.num_edges());
  }
  sources = graph.sources().to_vector<Index>();
  targets = graph.targets().to_vector<Index>();
}

}  // namespace drawing

GpuArray graph_layout(const Graph& graph) {
  std::vector<float> values;
  for (const drawing::Point position : drawing::layout_of({"graph_layout", graph})) {
    values.insert(values.end(), {static_cast<float>(position.x), static_cast<float>(position.y)});
  }
  return array(values, {graph.num_nodes(), 2}, graph.device());
}

}  // namespace weft
