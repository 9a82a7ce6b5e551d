#include "weft/graph/point_graphs.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nanoflann.hpp>
#include <utility>

#include "base/fail.hpp"
#include "graph/host_edges.hpp"
#include "kernels/cpu/parallel.hpp"

namespace weft {
namespace {

constexpr Index no_limit = std::numeric_limits<Index>::max();
// Beyond it, a squared distance could overflow.
constexpr double largest_coordinate = 1e140;
// A guess at the cost of one search, for each coordinate.
constexpr Index search_work = 500;

// The points of one graph, as nanoflann reads them.
struct Cloud {
  std::size_t width;
  std::vector<double> coordinates;

  std::size_t kdtree_get_point_count() const { return coordinates.size() / width; }
  double kdtree_get_pt(std::size_t point, std::size_t axis) const { return coordinates[point * width + axis]; }
  template <class Box>
  bool kdtree_get_bbox(Box&) const {
    return false;
  }
};

using Metric = nanoflann::L2_Simple_Adaptor<double, Cloud, double, std::size_t>;
using Tree = nanoflann::KDTreeSingleIndexAdaptor<Metric, Cloud, -1, std::size_t>;

// The nearest other points that a search has met: at most `limit`, which is at least 1.
// NOLINTBEGIN(readability-identifier-naming): nanoflann dictates the names
class Nearest {
 public:
  using DistanceType = double;

  Nearest(std::size_t centre, Index limit, double squared_radius)
      : centre_(centre), limit_(limit), squared_radius_(squared_radius) {
    heap_.reserve(std::min<Index>(limit, 64));
  }

  bool full() const { return std::ssize(heap_) == limit_; }
  double worstDist() const { return full() ? heap_.front().first : squared_radius_; }
  // Returns whether to search on. Without that, n copies of one point would cost n^2.
  bool addPoint(double distance, std::size_t point) {
    if (point == centre_ || distance >= worstDist()) return true;
    if (full()) {
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    heap_.emplace_back(distance, point);
    std::push_heap(heap_.begin(), heap_.end());
    return worstDist() > 0;
  }
  void sort() { std::sort(heap_.begin(), heap_.end()); }
  const auto& found() const { return heap_; }

 private:
  std::size_t centre_;
  Index limit_;
  double squared_radius_;
  std::vector<std::pair<double, std::size_t>> heap_;
};
// NOLINTEND(readability-identifier-naming)

// All the points. Those of a vector have one coordinate each.
Cloud checked_points(const char* op, const GpuArray& points) {
  if (points.ndim() != 1 && (points.ndim() != 2 || points.size(1) == 0)) {
    fail<ShapeError>("{}: the points must have shape (nodes, coordinates) or (nodes), not {}", op, points.shape());
  }
  Cloud all{static_cast<std::size_t>(points.ndim() == 1 ? 1 : points.size(1)), points.to_vector<double>()};
  for (std::size_t i = 0; i < all.coordinates.size(); ++i) {
    if (!(std::abs(all.coordinates[i]) <= largest_coordinate)) {
      fail<ValueError>("{}: coordinates must be finite and within {}, but point {} has {}", op, largest_coordinate,
                       i / all.width, all.coordinates[i]);
    }
  }
  return all;
}

// Adds the nearest `others` to the neighbours of each of `nodes`.
void search_among(const Cloud& all, std::span<const Index> nodes, Index others, double radius,
                  std::vector<Ids>& neighbours) {
  const auto width = static_cast<Index>(all.width);
  Cloud cloud{all.width, {}};
  for (const Index node : nodes) {
    const auto first = all.coordinates.begin() + node * width;
    cloud.coordinates.insert(cloud.coordinates.end(), first, first + width);
  }
  const Tree tree(static_cast<int>(width), cloud);
  // Points that coincide are within any radius, even one whose square rounds to 0.
  const double squared_radius = std::max(radius * radius, std::numeric_limits<double>::denorm_min());
  kernels::cpu::parallel_for(std::ssize(nodes), search_work * width, [&](Index begin, Index end) {
    for (Index centre = begin; centre < end; ++centre) {
      Nearest nearest(centre, others, squared_radius);
      tree.findNeighbors(nearest, &cloud.coordinates[centre * width], {});
      nearest.sort();
      Ids& found = neighbours[nodes[centre]];
      found.reserve(found.size() + nearest.found().size());
      for (const auto& [distance, point] : nearest.found()) found.push_back(nodes[point]);
    }
  });
}

Graph neighbour_graph(const char* op, const GpuArray& points, double radius, const RadiusGraphOptions& options) {
  const Cloud all = checked_points(op, points);
  const Index count = points.size(0), limit = radius > 0 ? options.max_neighbors.value_or(no_limit) : 0;
  const Grouping nodes_of = group_by_label(op, "graph_of_node", options.graph_of_node, count);
  const bool loops = options.loops && limit > 0;
  const Index others = limit - (loops ? 1 : 0);

  std::vector<Ids> neighbours(count);
  for (Index node = 0; loops && node < count; ++node) neighbours[node].push_back(node);
  for (Index group = 0; others > 0 && group < nodes_of.size(); ++group)
    search_among(all, nodes_of[group], others, radius, neighbours);

  Ids sources, targets;
  for (Index node = 0; node < count; ++node) {
    sources.insert(sources.end(), neighbours[node].begin(), neighbours[node].end());
    targets.resize(sources.size(), node);
  }
  return graph_from_ids(count, count, sources, targets, points.device());
}

}  // namespace

Graph knn_graph(const GpuArray& points, Index k, const KnnGraphOptions& options) {
  if (k < 0) fail<ValueError>("knn_graph: k must be at least 0, not {}", k);
  return neighbour_graph("knn_graph", points, std::numeric_limits<double>::infinity(),
                         {.loops = options.loops, .graph_of_node = options.graph_of_node, .max_neighbors = k});
}

Graph radius_graph(const GpuArray& points, double radius, const RadiusGraphOptions& options) {
  if (!(radius >= 0)) fail<ValueError>("radius_graph: the radius must be at least 0, not {}", radius);
  if (options.max_neighbors.value_or(0) < 0)
    fail<ValueError>("radius_graph: max_neighbors must be at least 0, not {}", *options.max_neighbors);
  return neighbour_graph("radius_graph", points, radius, options);
}

}  // namespace weft
