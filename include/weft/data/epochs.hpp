// What all loaders share: the order of each epoch, its batches, one rank's share of them, and the range itself.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// One process's share of every epoch. In each step the ranks split what one loader would yield with `ranks` times the
/// batch size. All take the same number of steps: a rank that the last step leaves nothing for gets an empty batch.
struct Shard {
  /// This process's number from 0, and how many there are.
  Index rank = 0, ranks = 1;
};

namespace detail {

struct EpochOptions {
  Index batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  std::optional<std::uint64_t> seed = {};
  Shard shard = {};
};

// One rank's part in one epoch.
struct Epoch {
  Index number, steps, batch_size;
  // The items' positions, batch after batch.
  std::vector<Index> order;
  std::uint64_t seed;

  // Where a batch starts in `order`, and so where the one before it ends. A shard's last batch may be empty.
  Index start_of(Index step) const {
    const auto count = static_cast<Index>(order.size());
    return step < steps ? std::min(step * batch_size, count) : count;
  }
  std::vector<Index> batch(Index step) const {
    return {order.begin() + start_of(step), order.begin() + start_of(step + 1)};
  }
  // Seeds a batch's random stream. The result depends on the loader's seed, the epoch, the rank and the step alone.
  std::uint64_t batch_seed(Index step) const;
};

// Counts the items that a pass over a shard has yielded. That count is the rank's weight in average_gradients.
struct ShardProgress {
  Index batch_size, remaining;
  Index items = 0;
  bool claimed = false;

  void count_batch();
};
// How many items this thread's sharded pass has yielded since the last call, or nullopt outside such a pass.
std::optional<Index> claim_sharded_items();

// The epochs over `count` items. Their order depends on the seed and the epoch's number alone.
class Epochs {
 public:
  // Checks the options, and draws a seed from this thread's stream if they have none. `op` is a literal, for errors.
  Epochs(const char* op, Index count, const EpochOptions& options);

  // A copy has an epoch counter of its own.
  Epochs(const Epochs& other);
  Epochs& operator=(const Epochs& other);
  ~Epochs() = default;
  // A copy whose passes also advance this one's counter, so that a stage added anew in each epoch gets a new order.
  Epochs derived() const;

  Index steps() const { return plan_.steps; }
  Epoch at(Index number) const;
  Epoch next();
  Index next_number() const;
  void set_next_number(Index number);
  // Null unless there are several ranks.
  std::shared_ptr<ShardProgress> shard_progress(const Epoch& epoch) const;

 private:
  struct Counter;
  struct Plan {
    const char* op;
    Index count;
    EpochOptions options;
    Index steps = 0;
    std::uint64_t seed = 0;
  };

  Plan plan_;
  std::shared_ptr<Counter> next_;
};

}  // namespace detail

/// A range of batches, and the base of Weft's loaders. Each pass over it is the next epoch. To make a loader of your
/// own, add stages to a Pipeline.
template <class Item>
class Loader {
 protected:
  /// Makes the batches of one epoch. It is called for step 0, 1, ... in turn, and is destroyed when the pass ends or is
  /// abandoned. It may outlive the loader, so it shares what it reads.
  using Pass = std::function<Item(Index step)>;

 public:
  /// An input iterator.
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Item;
    using difference_type = std::ptrdiff_t;
    using pointer = const Item*;
    using reference = const Item&;

    /// The end of every pass.
    Iterator() = default;

    /// The current batch, valid until the iterator moves on. A temporary iterator gives a copy.
    const Item& operator*() const& { return *item_; }
    Item operator*() const&& { return *item_; }
    const Item* operator->() const { return item_.get(); }

    /// Makes the next batch. An error in making it is thrown here.
    Iterator& operator++() {
      item_.reset();
      if (progress_ != nullptr && progress_->step < progress_->steps) {
        item_ = std::make_shared<Item>(progress_->pass(progress_->step++));
        if (progress_->shard != nullptr) progress_->shard->count_batch();
      } else {
        progress_.reset();
      }
      return *this;
    }
    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }

    /// Equal at the same batch of one pass, and at the end.
    friend bool operator==(const Iterator& a, const Iterator& b) { return a.item_ == b.item_; }
    friend bool operator!=(const Iterator& a, const Iterator& b) { return !(a == b); }

   private:
    friend class Loader;
    struct Progress {
      Pass pass;
      Index step, steps;
      std::shared_ptr<detail::ShardProgress> shard;
    };
    std::shared_ptr<Progress> progress_;
    std::shared_ptr<const Item> item_;
  };

  virtual ~Loader() = default;

  /// The number of batches in an epoch.
  Index size() const { return epochs_.steps(); }
  /// The epoch of the next pass, counted from 0.
  Index epoch() const { return epochs_.next_number(); }
  /// Chooses the epoch of the next pass, as when resuming a run. ValueError if it is negative.
  void set_epoch(Index epoch) { epochs_.set_next_number(epoch); }

  /// Starts the next epoch.
  Iterator begin() {
    using Progress = typename Iterator::Progress;
    detail::Epoch epoch = epochs_.next();
    const auto shard = epochs_.shard_progress(epoch);
    Iterator first;
    if (size() > 0) first.progress_ = std::make_shared<Progress>(Progress{start(std::move(epoch)), 0, size(), shard});
    ++first;
    return first;
  }
  /// The end iterator, which is the same for every pass.
  Iterator end() const { return {}; }

 protected:
  /// For Weft's own loaders alone.
  Loader(const char* op, Index count, const detail::EpochOptions& options) : epochs_(op, count, options) {}
  /// For a later stage of the same batches.
  template <class Other>
  explicit Loader(const Loader<Other>* earlier) : epochs_(earlier->epochs_.derived()) {}
  Loader(const Loader&) = default;
  Loader& operator=(const Loader&) = default;

 private:
  template <class Other>
  friend class Loader;

  // The epoch has at least one step.
  virtual Pass start(detail::Epoch epoch) const = 0;

  detail::Epochs epochs_;
};

}  // namespace weft
#pragma GCC visibility pop
