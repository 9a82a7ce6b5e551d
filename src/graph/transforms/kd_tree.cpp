#include "graph/transforms/kd_tree.hpp"

#include <algorithm>
#include <tuple>

namespace weft {
namespace {

constexpr Index leaf_size = 16;

struct Span {
  double low, high;
  double length() const { return high - low; }
};

}  // namespace

struct KdTree::Search {
  Index centre, limit;
  double bound;      // the squared distance that a point must be under
  Neighbours& heap;  // with the farthest on top

  void add(double distance, Index id) {
    if (std::ssize(heap) == limit) {
      std::pop_heap(heap.begin(), heap.end());
      heap.pop_back();
    }
    heap.emplace_back(distance, id);
    std::push_heap(heap.begin(), heap.end());
    if (std::ssize(heap) == limit) bound = heap.front().first;
  }
};

KdTree::KdTree(std::span<const double> matrix, Index width, std::span<const Index> ids)
    : width_(width), ids_(ids.begin(), ids.end()) {
  add_nodes(matrix.data(), 0, std::ssize(ids));
  points_.reserve(ids.size() * width);
  for (const Index id : ids_) points_.insert(points_.end(), &matrix[id * width], &matrix[id * width] + width);
}

void KdTree::add_nodes(const double* matrix, Index begin, Index end) {
  const Index node = std::ssize(nodes_);
  nodes_.push_back({begin, end});
  if (end - begin <= leaf_size) return;
  const auto span_of = [&](Index axis, Index first, Index last) {
    Span span{matrix[ids_[first] * width_ + axis], matrix[ids_[first] * width_ + axis]};
    for (Index place = first + 1; place < last; ++place) {
      const double x = matrix[ids_[place] * width_ + axis];
      span = {std::min(span.low, x), std::max(span.high, x)};
    }
    return span;
  };
  Index axis = 0;
  Span widest = {0, 0};
  for (Index other = 0; other < width_; ++other) {
    const Span span = span_of(other, begin, end);
    if (span.length() > widest.length()) std::tie(axis, widest) = std::pair(other, span);
  }
  if (widest.length() == 0) return;  // copies of one point

  // The middle may round to either end, and neither half may be empty.
  const double middle = widest.low + widest.length() / 2;
  const auto is_lower = [&](Index id) {
    const double x = matrix[id * width_ + axis];
    return x < middle || x == widest.low;
  };
  const Index cut = std::partition(ids_.begin() + begin, ids_.begin() + end, is_lower) - ids_.begin();
  add_nodes(matrix, begin, cut);
  nodes_[node] = {begin, end, std::ssize(nodes_), axis, span_of(axis, begin, cut).high, span_of(axis, cut, end).low};
  add_nodes(matrix, cut, end);
}

void KdTree::visit(Index node, Search& search) const {
  const Node& here = nodes_[node];
  const double* centre = &points_[search.centre * width_];
  if (here.upper_half == 0) {
    // Stopping at a bound of 0 keeps n copies of one point from costing n^2.
    for (Index place = here.begin; place < here.end && search.bound > 0; ++place) {
      const double* point = &points_[place * width_];
      double distance = 0;
      for (Index i = 0; i < width_; ++i) distance += (point[i] - centre[i]) * (point[i] - centre[i]);
      if (distance < search.bound && place != search.centre) search.add(distance, ids_[place]);
    }
    return;
  }
  const double to_lower = centre[here.axis] - here.lower_ends, to_upper = here.upper_starts - centre[here.axis];
  const bool lower_first = to_lower < to_upper;
  visit(lower_first ? node + 1 : here.upper_half, search);
  const double gap = std::max(to_lower, to_upper);
  if (gap * gap < search.bound) visit(lower_first ? here.upper_half : node + 1, search);
}

void KdTree::find_nearest(Index place, Index limit, double squared_radius, Neighbours& found) const {
  found.clear();
  Search search{place, limit, squared_radius, found};
  visit(0, search);
  std::sort(found.begin(), found.end());
}

}  // namespace weft
