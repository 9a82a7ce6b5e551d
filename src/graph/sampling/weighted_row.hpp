// Weighted draws from the edges into a hub, in a time that is logarithmic in their number.
#pragma once

#include <span>
#include <vector>

#include "graph/random_words.hpp"
#include "kernels/graph/attention.hpp"

namespace weft {

// A row's edges of positive weight, ranked by ascending weight. In that order a difference of two prefix sums is
// accurate, however much heavier the later edges are.
class WeightedRow {
 public:
  using Id = kernels::Id;

  WeightedRow() = default;
  // The weights must outlive it.
  explicit WeightedRow(std::span<const double> weights);

  Index size() const { return std::ssize(positions_); }
  // Between positions in the row and ranks. A position of weight 0 has no rank.
  Id position_at(Id rank) const { return positions_[rank]; }
  Id rank_of(Id position) const;

  // Fills `ranks` with draws in proportion to the weights, from all ranks but `skipped`, which ascend. There must be
  // enough of them.
  void draw(RandomWords& random, std::span<const Id> skipped, bool replace, std::span<Id> ranks) const;

 private:
  bool is_lighter(Id a, Id b) const { return weights_[a] != weights_[b] ? weights_[a] < weights_[b] : a < b; }

  std::span<const double> weights_;
  std::vector<Id> positions_;
  std::vector<long double> sums_;  // of the weights below each rank, and then of all
};

}  // namespace weft
