// The pairs that are not edges are numbered, and distinct numbers are drawn. So no draw is rejected for being an edge.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "graph/host_edges.hpp"
#include "weft/autodiff/ops/random.hpp"
#include "weft/graph/transforms/splits.hpp"

namespace weft {
namespace {

// Numbers from 0 the pairs that may be drawn.
class PairCodes {
 public:
  PairCodes(const Graph& graph, bool undirected)
      : has_loops_(graph.is_bipartite()),
        unordered_(undirected && !has_loops_),
        row_(has_loops_ ? graph.num_targets() : graph.num_targets() - 1) {
    if (__builtin_mul_overflow(graph.num_sources(), graph.num_targets(), &size_)) {
      fail<ValueError>("negative_edges: {} sources and {} targets make too many pairs to count in 64 bits",
                       graph.num_sources(), graph.num_targets());
    }
    size_ = graph.num_sources() * row_ / (unordered_ ? 2 : 1);
  }

  Index size() const { return size_; }
  bool unordered() const { return unordered_; }
  bool covers(Index source, Index target) const { return has_loops_ || source != target; }

  Index code(Index source, Index target) const {
    if (unordered_) return pairs_below(std::max(source, target)) + std::min(source, target);
    return source * row_ + target - (!has_loops_ && target > source ? 1 : 0);
  }

  std::pair<Index, Index> pair(Index code) const {
    if (unordered_) {
      // Start from an upper bound on the higher node, which holds despite the rounding of sqrt.
      auto higher = std::min(row_, static_cast<Index>(std::sqrt(2 * static_cast<double>(code))) + 2);
      while (pairs_below(higher) > code) --higher;
      return {code - pairs_below(higher), higher};
    }
    const Index source = code / row_, column = code % row_;
    return {source, column + (!has_loops_ && column >= source ? 1 : 0)};
  }

 private:
  static Index pairs_below(Index node) { return node * (node - 1) / 2; }

  bool has_loops_, unordered_;
  Index row_, size_ = 0;
};

// `count` different numbers below `limit`, ascending.
Ids distinct_draws(Index count, Index limit) {
  if (count > limit / 2) {
    const Ids order = random_order(limit);
    return ids_where(limit, [&](Index number) { return order[number] < count; });
  }
  // At least half of each round's draws are new, on average.
  Ids drawn;
  for (Index have = 0; have < count; have = std::ssize(drawn)) {
    const auto more = randint(0, limit, {count - have}, Device::cpu()).to_vector<Index>();
    drawn.insert(drawn.end(), more.begin(), more.end());
    std::sort(drawn.begin() + have, drawn.end());
    std::inplace_merge(drawn.begin(), drawn.begin() + have, drawn.end());
    drawn.erase(std::unique(drawn.begin(), drawn.end()), drawn.end());
  }
  return drawn;
}

Ids codes_of_edges(const Graph& graph, const PairCodes& codes) {
  const HostEdges edges(graph);
  Ids taken;
  for (Index edge = 0; edge < edges.size(); ++edge) {
    const Index source = edges.sources[edge], target = edges.targets[edge];
    if (codes.covers(source, target)) taken.push_back(codes.code(source, target));
  }
  std::sort(taken.begin(), taken.end());
  taken.erase(std::unique(taken.begin(), taken.end()), taken.end());
  return taken;
}

}  // namespace

Graph negative_edges(const Graph& graph, Index count, const NegativeEdgeOptions& options) {
  if (count < 0) fail<ValueError>("negative_edges: the count must be at least 0, not {}", count);
  const PairCodes codes(graph, options.undirected);
  const Ids taken = codes_of_edges(graph, codes);
  const Index available = codes.size() - std::ssize(taken);
  const Ids ranks = distinct_draws(std::min(count, available), available);

  const Index size = std::ssize(ranks);
  const Ids places = random_order(size);
  const Ids flips = codes.unordered() ? randint(0, 2, {size}, Device::cpu()).to_vector<Index>() : Ids(size);
  Ids sources(size), targets(size);
  for (Index i = 0, skipped = 0; i < size; ++i) {
    while (skipped < std::ssize(taken) && taken[skipped] <= ranks[i] + skipped) ++skipped;
    std::tie(sources[places[i]], targets[places[i]]) = codes.pair(ranks[i] + skipped);
    if (flips[i] != 0) std::swap(sources[places[i]], targets[places[i]]);
  }
  return graph_like(graph, sources, targets);
}

}  // namespace weft
