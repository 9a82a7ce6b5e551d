#include "weft/data/epochs.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

#include "array/random_stream.hpp"
#include "array/thread_context.hpp"
#include "autodiff/transforms/vmap.hpp"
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

// count / size, rounded up unless `whole_only`. No size makes the rounding overflow.
Index count_groups(Index count, Index size, bool whole_only) {
  return count / size + (!whole_only && count % size > 0);
}

// The progress of the sharded passes that this thread is in, with the innermost last.
std::vector<std::weak_ptr<ShardProgress>>& open_shards() {
  auto& shards = thread_context().shards;
  std::erase_if(shards, [](const auto& shard) { return shard.expired(); });
  return shards;
}

}  // namespace

std::uint64_t Epoch::batch_seed(Index step) const { return seed_from({seed, static_cast<std::uint64_t>(step)}); }

void ShardProgress::count_batch() {
  const Index batch = std::min(batch_size, remaining);
  remaining -= batch;
  items = std::exchange(claimed, false) ? batch : items + batch;
}

std::optional<Index> claim_sharded_items() {
  const auto& shards = open_shards();
  const auto shard = shards.empty() ? nullptr : shards.back().lock();
  if (shard == nullptr) return std::nullopt;
  shard->claimed = true;
  return shard->items;
}

struct Epochs::Counter {
  Counter(Index next, std::shared_ptr<Counter> of_earlier_stage) : number(next), earlier(std::move(of_earlier_stage)) {}

  std::atomic<Index> number;
  std::shared_ptr<Counter> earlier;
};

Epochs::Epochs(const Epochs& other)
    : plan_(other.plan_), next_(std::make_shared<Counter>(other.next_number(), other.next_->earlier)) {}

Epochs& Epochs::operator=(const Epochs& other) {
  if (this == &other) return *this;
  next_ = Epochs(other).next_;
  plan_ = other.plan_;
  return *this;
}

Epochs Epochs::derived() const {
  Epochs later = *this;
  later.next_->earlier = next_;
  return later;
}

Epochs::Epochs(const char* op, Index count, const EpochOptions& options)
    : plan_{op, count, options}, next_(std::make_shared<Counter>(0, nullptr)) {
  const auto [rank, ranks] = options.shard;
  if (options.batch_size < 1) fail<ValueError>("{}: the batch size must be at least 1, not {}", op, options.batch_size);
  if (rank < 0 || rank >= ranks) {
    fail<ValueError>("{}: a shard's rank must be at least 0 and below its ranks, but they are {} and {}", op, rank,
                     ranks);
  }
  if (ranks > 1 && options.shuffle && !options.seed) {
    fail<ValueError>("{}: all {} ranks must shuffle alike, so give each loader the same seed", op, ranks);
  }
  plan_.steps = count_groups(count_groups(count, ranks, options.drop_last), options.batch_size, options.drop_last);
  plan_.seed = options.seed ? *options.seed : seed_from(next_random_key());
}

Epoch Epochs::at(Index number) const {
  const auto [rank, ranks] = plan_.options.shard;
  const std::uint64_t seed = seed_from({plan_.seed, static_cast<std::uint64_t>(number)});
  Epoch epoch{number, plan_.steps, plan_.options.batch_size, {}, seed_from({seed, static_cast<std::uint64_t>(rank)})};
  if (plan_.steps == 0) return epoch;
  std::vector<Index> all(plan_.count);
  std::iota(all.begin(), all.end(), 0);
  if (plan_.options.shuffle) shuffle(all, {seed, 0});

  const Index own =
      std::min(plan_.count / ranks + (rank < plan_.count % ranks), plan_.steps * plan_.options.batch_size);
  epoch.order.reserve(own);
  for (Index i = 0; i < own; ++i) epoch.order.push_back(all[rank + i * ranks]);
  return epoch;
}

Epoch Epochs::next() {
  if (plan_.options.shuffle) refuse_shared_draw(plan_.op);
  Epoch epoch = at(next_number());
  const Index following = epoch.number + (epoch.number < std::numeric_limits<Index>::max() ? 1 : 0);
  for (Counter* counter = next_.get(); counter != nullptr; counter = counter->earlier.get()) {
    counter->number = std::max(counter->number.load(), following);
  }
  return epoch;
}

Index Epochs::next_number() const { return next_->number; }

std::shared_ptr<ShardProgress> Epochs::shard_progress(const Epoch& epoch) const {
  if (plan_.options.shard.ranks == 1) return nullptr;
  auto shard = std::make_shared<ShardProgress>(ShardProgress{epoch.batch_size, std::ssize(epoch.order)});
  open_shards().push_back(shard);
  return shard;
}

void Epochs::set_next_number(Index number) {
  if (number < 0) fail<ValueError>("{}: the epoch must be at least 0, not {}", plan_.op, number);
  next_->number = number;
}

}  // namespace weft::detail
