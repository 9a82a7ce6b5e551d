#include "graph/in_neighbors.hpp"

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
constexpr Index targets_ahead = 4;  // whose edges are fetched meanwhile

GpuArray host_ids(const Shape& shape, DType dtype) {
  return raw::empty("NeighborSampler", shape, dtype, Device::cpu());
}

// What a graph remembers for sampling. Its adjacencies would take twice the memory, and two reads for each edge drawn.
struct EdgesByTarget {
  std::once_flag built;
  GpuArray offsets, edges;

  void build(const detail::Topology& topology) {
    const Index count = topology.num_edges(), rows = topology.num_targets();
    const Id *sources = raw::data<Id>(topology.edges().sources), *targets = raw::data<Id>(topology.edges().targets);
    offsets = host_ids({rows + 1}, DType::int32);
    edges = host_ids({count, 2}, DType::int32);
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

// Chooses among the edges into one target after another. Its choices are positions among those edges.
class Chooser {
 public:
  Chooser(const InNeighbors& neighbors, std::span<const Id> targets, const Draw& draw)
      : neighbors_(neighbors), targets_(targets), draw_(draw) {}

  // Turns to a target, and returns the number of edges that it gets.
  Index visit(Index place) {
    edges_ = neighbors_.into(targets_[place]);
    weights_ = neighbors_.weights_into(targets_[place]);
    const auto excluded = excluded_at(static_cast<Id>(place));
    is_filtered_ = weights_ != nullptr || !excluded.empty();
    if (is_filtered_) list_candidates(excluded);
    const Index available = is_filtered_ ? std::ssize(candidates_) : std::ssize(edges_);
    if (draw_.fanout < 0 || available == 0) return available;
    return draw_.replace ? draw_.fanout : std::min(draw_.fanout, available);
  }

  // `chosen` has the size that `visit` returned.
  void choose(RandomWords random, std::span<Id> chosen) {
    const Index available = is_filtered_ ? std::ssize(candidates_) : std::ssize(edges_), count = std::ssize(chosen);
    const bool replace = draw_.replace && draw_.fanout >= 0;
    if (count == 0) return;
    if (count == available && !replace) {
      std::iota(chosen.begin(), chosen.end(), 0);
    } else if (weights_ != nullptr) {
      replace ? weighted_with_repeats(random, chosen) : weighted_subset(random, chosen);
    } else if (replace) {
      for (Id& choice : chosen) choice = random.below(available);
    } else {
      uniform_subset(random, available, chosen);
    }
    if (!is_filtered_) return;
    for (Id& choice : chosen) choice = candidates_[choice];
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
    for (Id i = 0; i < std::ssize(edges_); ++i) {
      if (weights_ != nullptr && weights_[i] == 0) continue;
      if (!excluded.empty() &&
          std::binary_search(excluded.begin(), excluded.end(), ExcludedEdge{excluded[0].place, edges_[i].source})) {
        continue;
      }
      candidates_.push_back(i);
    }
  }

  // Floyd's algorithm costs the square of the count, and a partial shuffle the degree.
  void uniform_subset(RandomWords& random, Index available, std::span<Id> chosen) {
    const Index count = std::ssize(chosen);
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

  const InNeighbors& neighbors_;
  std::span<const Id> targets_;
  const Draw& draw_;

  std::span<const Edge> edges_;
  const double* weights_ = nullptr;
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
  constexpr Index work_to_count = 8, work_per_edge = 16;
  const Index count = std::ssize(targets);
  std::vector<Index> starts(count + 1);
  parallel_for(count, work_to_count, [&](Index begin, Index end) {
    Chooser chooser(*this, targets, draw);
    for (Index place = begin; place < end; ++place) starts[place + 1] = std::min(chooser.visit(place), most_edges + 1);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const Index total = starts.back();
  if (total > most_edges) {
    fail<ValueError>("{}: a fan-out of {} for {} targets gives a block of 2^31 edges or more", owner_, draw.fanout,
                     count);
  }

  DrawnEdges drawn{host_ids({total}, DType::int32), host_ids({total}, DType::int32), host_ids({total}, DType::int64)};
  if (total == 0) return drawn;
  Id *sources = raw::data<Id>(drawn.sources), *places = raw::data<Id>(drawn.places);
  auto* edge_ids = raw::data<Index>(drawn.edge_ids);
  parallel_for(count, (total / count + 1) * work_per_edge, [&](Index begin, Index end) {
    Chooser chooser(*this, targets, draw);
    for (Index place = begin; place < end; ++place) {
      if (place + targets_ahead < end) __builtin_prefetch(into(targets[place + targets_ahead]).data());
      chooser.visit(place);
      chooser.choose(RandomWords(draw.key, place), {sources + starts[place], sources + starts[place + 1]});
      const Edge* edges = into(targets[place]).data();
      for (Index i = starts[place]; i < starts[place + 1]; ++i) {
        const Edge edge = edges[sources[i]];
        sources[i] = edge.source;
        places[i] = static_cast<Id>(place);
        edge_ids[i] = edge.id;
      }
    }
  });
  raw::set_bounds(drawn.places, raw::Bounds{0, count - 1});
  raw::set_bounds(drawn.edge_ids, raw::Bounds{0, graph_.num_edges() - 1});
  return drawn;
}

}  // namespace weft
