#include "graph/sampling/weighted_row.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft {
namespace {

// A binary tree of sums over some masses. Each sum is added up anew, so removing a large mass leaves no residue.
class SumTree {
 public:
  explicit SumTree(std::size_t leaves) : leaves_(std::bit_ceil(leaves)), sums_(2 * leaves_) {}

  void set(std::size_t leaf, long double mass) {
    std::size_t node = leaves_ + leaf;
    for (sums_[node] = mass; (node /= 2) > 0;) sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
  }

  // The leaf at this fraction of the total, and how far into its mass that is. It is never a leaf without mass.
  std::pair<std::size_t, long double> find(double fraction) const {
    long double offset = fraction * sums_[1];
    std::size_t node = 1;
    while (node < leaves_) {
      node *= 2;
      if (offset >= sums_[node] && sums_[node + 1] > 0) offset -= sums_[node++];
    }
    return {node - leaves_, offset};
  }

 private:
  std::size_t leaves_;
  std::vector<long double> sums_;
};

}  // namespace

WeightedRow::WeightedRow(std::span<const double> weights) : weights_(weights) {
  positions_.reserve(weights.size());
  for (Id position = 0; position < std::ssize(weights); ++position) {
    if (weights[position] > 0) positions_.push_back(position);
  }
  std::sort(positions_.begin(), positions_.end(), [&](Id a, Id b) { return is_lighter(a, b); });
  sums_.resize(positions_.size() + 1);
  for (Id rank = 0; rank < size(); ++rank) sums_[rank + 1] = sums_[rank] + weights[positions_[rank]];
}

WeightedRow::Id WeightedRow::rank_of(Id position) const {
  const auto is_before = [&](Id other) { return is_lighter(other, position); };
  return static_cast<Id>(std::partition_point(positions_.begin(), positions_.end(), is_before) - positions_.begin());
}

// The ranks that remain form intervals. A draw picks an interval and a rank in it, and without replacement splits it.
void WeightedRow::draw(RandomWords& random, std::span<const Id> skipped, bool replace, std::span<Id> ranks) const {
  struct Interval {
    Id begin, end;
  };
  std::vector<Interval> intervals(skipped.size() + 1 + (replace ? 0 : ranks.size()));
  SumTree masses(intervals.size());
  const auto set = [&](std::size_t leaf, Id begin, Id end) {
    intervals[leaf] = {begin, end};
    masses.set(leaf, sums_[end] - sums_[begin]);
  };
  std::size_t used = 0;
  for (; used <= skipped.size(); ++used)
    set(used, used == 0 ? 0 : skipped[used - 1] + 1, used == skipped.size() ? static_cast<Id>(size()) : skipped[used]);

  for (Id& rank : ranks) {
    const auto [leaf, offset] = masses.find(random.fraction());
    const auto [begin, end] = intervals[leaf];
    const auto above = std::upper_bound(sums_.begin() + begin + 1, sums_.begin() + end, sums_[begin] + offset);
    rank = static_cast<Id>(above - sums_.begin() - 1);
    if (replace) continue;
    set(leaf, begin, rank);
    set(used++, rank + 1, end);
  }
}

}  // namespace weft
