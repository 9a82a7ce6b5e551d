#include "graph/sampling/in_neighbors.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>
#include <utility>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "graph/random_words.hpp"
#include "graph/topology.hpp"
#include "kernels/cpu/parallel.hpp"

namespace weft {
namespace {

using Edge = InNeighbors::Edge;
using kernels::cpu::parallel_for;

constexpr Index most_edges = std::numeric_limits<Id>::max();

GpuArray empty_on_host(const Shape& shape, DType dtype) {
  return raw::empty("NeighborSampler", shape, dtype, Device::cpu());
}

// What a graph remembers for sampling. Its adjacencies would take twice the memory, and two reads for each edge drawn.
struct EdgesByTarget {
  std::once_flag built;
  GpuArray offsets, edges;

  void build(const detail::Topology& topology) {
    const Index count = topology.num_edges(), rows = topology.num_targets();
    const Id *sources = raw::data<Id>(topology.edges().sources), *targets = raw::data<Id>(topology.edges().targets);
    offsets = empty_on_host({rows + 1}, DType::int32);
    edges = empty_on_host({count, 2}, DType::int32);
    Id* ends = raw::data<Id>(offsets);
    Edge* sorted = raw::data<Edge>(edges);
    std::fill_n(ends, rows + 1, 0);
    std::for_each(targets, targets + count, [&](Id target) { ++ends[target]; });
    std::partial_sum(ends, ends + rows + 1, ends);
    for (Id id = static_cast<Id>(count) - 1; id >= 0; --id) sorted[--ends[targets[id]]] = {sources[id], id};
  }
};

std::vector<double> checked_weights(const std::string& owner, const GpuArray& weights, std::span<const Edge> edges) {
  if (weights.shape() != Shape{edges.size()}) {
    fail<ShapeError>("{}: the weights have shape {}, but must be a vector with one for each of the {} edges", owner,
                     weights.shape(), edges.size());
  }
  const std::vector<double> given = weights.to_vector<double>();
  const auto bad = std::find_if(given.begin(), given.end(), [](double w) { return !std::isfinite(w) || w < 0; });
  if (bad != given.end()) {
    fail<ValueError>("{}: weights must be finite and at least 0, but edge {} has {}", owner, bad - given.begin(), *bad);
  }
  std::vector<double> sorted(edges.size());
  std::transform(edges.begin(), edges.end(), sorted.begin(), [&](Edge edge) { return given[edge.id]; });
  return sorted;
}

// The edges into a target, as positions among all the edges.
struct Range {
  Id first, count;
};

// Chooses edges for one target after another. Unless they have weights or exclusions, it never looks at them.
class Chooser {
 public:
  Chooser(const Edge* edges, const double* weights, const Draw& draw) : edges_(edges), weights_(weights), draw_(draw) {}

  // Turns to a target, and returns the number of edges that it gets.
  Index visit(Index place, Range range) {
    range_ = range;
    const auto excluded = excluded_at(static_cast<Id>(place));
    is_filtered_ = weights_ != nullptr || !excluded.empty();
    if (is_filtered_) list_candidates(excluded);
    available_ = is_filtered_ ? std::ssize(candidates_) : range.count;
    if (draw_.fanout < 0 || available_ == 0) return available_;
    return draw_.replace ? draw_.fanout : std::min(draw_.fanout, available_);
  }

  // `chosen` has the size that `visit` returned.
  void choose(RandomWords random, std::span<Id> chosen) {
    const bool replace = draw_.replace && draw_.fanout >= 0;
    if (chosen.empty()) return;
    if (std::ssize(chosen) == available_ && !replace) {
      std::iota(chosen.begin(), chosen.end(), 0);
    } else if (weights_ != nullptr) {
      replace ? weighted_with_repeats(random, chosen) : weighted_subset(random, chosen);
    } else if (replace) {
      for (Id& choice : chosen) choice = random.below(available_);
    } else {
      uniform_subset(random, chosen);
    }
    for (Id& choice : chosen) choice = is_filtered_ ? candidates_[choice] : range_.first + choice;
  }

 private:
  std::span<const ExcludedEdge> excluded_at(Id place) const {
    if (draw_.excluded.empty() || place > draw_.excluded.back().place) return {};
    const auto [first, last] = std::equal_range(draw_.excluded.begin(), draw_.excluded.end(), ExcludedEdge{place, 0},
                                                [](ExcludedEdge a, ExcludedEdge b) { return a.place < b.place; });
    return {first, last};
  }

  void list_candidates(std::span<const ExcludedEdge> excluded) {
    candidates_.clear();
    for (Id i = range_.first; i < range_.first + range_.count; ++i) {
      if (weights_ != nullptr && weights_[i] == 0) continue;
      if (!excluded.empty() &&
          std::binary_search(excluded.begin(), excluded.end(), ExcludedEdge{excluded[0].place, edges_[i].source})) {
        continue;
      }
      candidates_.push_back(i);
    }
  }

  // Floyd's algorithm costs the square of the count, and a partial shuffle the degree.
  void uniform_subset(RandomWords& random, std::span<Id> chosen) {
    const Index count = std::ssize(chosen), available = available_;
    if (count * count <= 16 * available) {
      for (Index i = 0, last = available - count; i < count; ++i, ++last) {
        const Id choice = random.below(last + 1);
        chosen[i] = std::count(chosen.begin(), chosen.begin() + i, choice) == 0 ? choice : static_cast<Id>(last);
      }
      return;
    }
    deck_.resize(available);
    std::iota(deck_.begin(), deck_.end(), 0);
    for (Index i = 0; i < count; ++i) chosen[i] = std::exchange(deck_[i + random.below(available - i)], deck_[i]);
  }

  // Weights are taken relative to it, so that their scale cannot make a sum or a quotient overflow.
  double largest_weight() const {
    double largest = 0;
    for (const Id i : candidates_) largest = std::max(largest, weights_[i]);
    return largest;
  }

  // The first to arrive after exponential waits at the rates of the weights (Efraimidis and Spirakis, 2006).
  void weighted_subset(RandomWords& random, std::span<Id> chosen) {
    const double largest = largest_weight();
    values_.clear();
    for (const Id i : candidates_) {
      values_.push_back(-std::log(1 - random.fraction()) / std::max(weights_[i] / largest, DBL_MIN));
    }
    deck_.resize(candidates_.size());
    std::iota(deck_.begin(), deck_.end(), 0);
    std::partial_sort_copy(deck_.begin(), deck_.end(), chosen.begin(), chosen.end(),
                           [&](Id a, Id b) { return std::pair(values_[a], a) < std::pair(values_[b], b); });
  }

  void weighted_with_repeats(RandomWords& random, std::span<Id> chosen) {
    const double largest = largest_weight();
    double total = 0;
    values_.clear();
    for (const Id i : candidates_) values_.push_back(total += weights_[i] / largest);
    for (Id& choice : chosen) {
      const auto found = std::upper_bound(values_.begin(), values_.end() - 1, random.fraction() * total);
      choice = static_cast<Id>(found - values_.begin());
    }
  }

  const Edge* edges_;
  const double* weights_;  // or null
  const Draw& draw_;

  Range range_ = {};
  Index available_ = 0;
  bool is_filtered_ = false;  // whether only the candidates may be chosen
  std::vector<Id> candidates_, deck_;
  std::vector<double> values_;
};

}  // namespace

InNeighbors::InNeighbors(std::string owner, const Graph& graph, const std::optional<GpuArray>& weights)
    : owner_(std::move(owner)), graph_(graph) {
  const detail::Topology& topology = topology_of(graph);
  if (!topology.is_compact()) {
    fail<ValueError>("{}: sampling takes under 2^31 nodes and edges, but there are {} sources, {} targets and {} edges",
                     owner_, graph.num_sources(), graph.num_targets(), graph.num_edges());
  }
  auto& index = topology.memo<EdgesByTarget>();
  std::call_once(index.built, [&] { index.build(topology); });
  offsets_ = raw::data<Id>(index.offsets);
  edges_ = raw::data<Edge>(index.edges);
  if (weights) weights_ = checked_weights(owner_, *weights, {edges_, edges_ + graph.num_edges()});
}

DrawnEdges InNeighbors::draw(std::span<const Id> targets, const Draw& draw) const {
  // Reads at random take most of the time, so they have loops of their own, in which many are under way at once.
  constexpr Index work_to_count = 8, work_per_edge = 16, edges_ahead = 32;
  const Index count = std::ssize(targets);
  const double* weights = weights_.empty() ? nullptr : weights_.data();
  std::vector<Range> ranges(count);
  std::vector<Index> starts(count + 1);
  parallel_for(count, work_to_count, [&](Index begin, Index end) {
    for (Index place = begin; place < end; ++place) {
      const Id* offset = offsets_ + targets[place];
      ranges[place] = {offset[0], offset[1] - offset[0]};
    }
    Chooser chooser(edges_, weights, draw);
    for (Index place = begin; place < end; ++place) {
      starts[place + 1] = std::min(chooser.visit(place, ranges[place]), most_edges + 1);
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const Index total = starts.back();
  if (total > most_edges) {
    fail<ValueError>("{}: a fan-out of {} for {} targets gives a block of 2^31 edges or more", owner_, draw.fanout,
                     count);
  }

  DrawnEdges drawn{empty_on_host({total}, DType::int32), empty_on_host({total}, DType::int32),
                   empty_on_host({total}, DType::int64)};
  if (total == 0) return drawn;
  Id *sources = raw::data<Id>(drawn.sources), *places = raw::data<Id>(drawn.places);
  auto* edge_ids = raw::data<Index>(drawn.edge_ids);
  parallel_for(count, (total / count + 1) * work_per_edge, [&](Index begin, Index end) {
    Chooser chooser(edges_, weights, draw);
    Id* chosen = sources;  // until the next loop
    for (Index place = begin; place < end; ++place) {
      chooser.visit(place, ranges[place]);
      chooser.choose(RandomWords(draw.key, place), {chosen + starts[place], chosen + starts[place + 1]});
      std::fill(places + starts[place], places + starts[place + 1], static_cast<Id>(place));
    }
    for (Index i = starts[begin], last = starts[end]; i < last; ++i) {
      if (i + edges_ahead < last) __builtin_prefetch(edges_ + chosen[i + edges_ahead]);
      const Edge edge = edges_[chosen[i]];
      sources[i] = edge.source;
      edge_ids[i] = edge.id;
    }
  });
  raw::set_bounds(drawn.places, raw::Bounds{0, count - 1});
  raw::set_bounds(drawn.edge_ids, raw::Bounds{0, graph_.num_edges() - 1});
  return drawn;
}

}  // namespace weft
