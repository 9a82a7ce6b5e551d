#include "weft/array/epochs.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "array/random_stream.hpp"
#include "base/fail.hpp"

namespace weft::detail {
namespace {

using kernels::RandomKey;

// No array reaches this block of a draw, so a loader's numbers are unrelated to those of a stream with the same seed.
std::uint64_t seed_from(RandomKey key) {
  return kernels::long_word(kernels::philox(key, std::numeric_limits<std::uint64_t>::max()), 0);
}

// Fisher and Yates's shuffle.
void shuffle(std::vector<Index>& items, RandomKey key) {
  for (std::size_t i = 1; i < items.size(); ++i) {
    Index choices[kernels::per_block<Index>];
    kernels::UniformInteger{0, i + 1}(kernels::philox(key, i), choices);
    std::swap(items[i], items[choices[0]]);
  }
}

// The groups that `count` items make. It cannot overflow, whatever their size.
Index groups(Index count, Index size, bool whole_only) { return count / size + (!whole_only && count % size > 0); }

}  // namespace

std::uint64_t Epoch::batch_seed(Index step) const { return seed_from({seed, static_cast<std::uint64_t>(step)}); }

Epochs::Epochs(const char* op, Index count, const EpochOptions& options) : op_(op), count_(count), options_(options) {
  const auto [rank, ranks] = options.shard;
  if (options.batch_size < 1) fail<ValueError>("{}: the batch size must be at least 1, not {}", op, options.batch_size);
  if (rank < 0 || rank >= ranks) {
    fail<ValueError>("{}: a shard's rank must be at least 0 and below its ranks, but they are {} and {}", op, rank,
                     ranks);
  }
  if (ranks > 1 && options.shuffle && !options.seed) {
    fail<ValueError>("{}: all {} ranks must shuffle alike, so give each loader the same seed", op, ranks);
  }
  steps_ = groups(groups(count, ranks, options.drop_last), options.batch_size, options.drop_last);
  seed_ = options.seed ? *options.seed : seed_from(next_random_key());
}

Epoch Epochs::at(Index number) const {
  const auto [rank, ranks] = options_.shard;
  const std::uint64_t seed = seed_from({seed_, static_cast<std::uint64_t>(number)});
  Epoch epoch{number, steps_, options_.batch_size, {}, seed_from({seed, static_cast<std::uint64_t>(rank)})};
  if (steps_ == 0) return epoch;
  std::vector<Index> all(count_);
  std::iota(all.begin(), all.end(), 0);
  if (options_.shuffle) shuffle(all, {seed, 0});

  const Index own = std::min(count_ / ranks + (rank < count_ % ranks), steps_ * options_.batch_size);
  epoch.order.reserve(own + 1);
  for (Index i = 0; i < own; ++i) epoch.order.push_back(all[rank + i * ranks]);
  if (own == epoch.start_of(steps_ - 1)) epoch.order.push_back(all[(rank - count_ % ranks) % count_]);
  return epoch;
}

Epoch Epochs::next() {
  Epoch epoch = at(next_);
  if (next_ < std::numeric_limits<Index>::max()) ++next_;
  return epoch;
}

void Epochs::set_next_number(Index number) {
  if (number < 0) fail<ValueError>("{}: the epoch must be at least 0, not {}", op_, number);
  next_ = number;
}

}  // namespace weft::detail
