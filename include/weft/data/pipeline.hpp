// Loaders that are composed of stages, any of which may run ahead on a background thread.
#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/data/epochs.hpp"

#pragma GCC visibility push(default)
namespace weft {

template <class Item>
class Pipeline;

namespace detail {

// The type-erased stages of a Pipeline.
class Stages {
 public:
  using Item = std::shared_ptr<void>;
  using Stage = std::function<Item(const Item&)>;

  Stages then(Stage stage) const;
  Stages prefetch(Index depth) const;
  std::function<Item(Index step)> start(Epoch epoch) const;

 private:
  struct Link;
  std::shared_ptr<const Link> last_;
};

// Where every pipeline starts: batches of the positions below `count`.
Pipeline<std::vector<Index>> batch_positions(const char* op, Index count, const EpochOptions& options);

}  // namespace detail

/// A range of batches that pass through stages. Start one with batch_seeds. Each pass over it is the next epoch.
///
/// A batch has a random stream of its own, which depends on the seed, the epoch, the rank and the step alone, and from
/// which all its stages draw. A stage's error reaches the loop in its batch's turn. A tape that is recording sees the
/// stages that run on its thread. A gradient that would be lost in any other stage is a TapeError.
///
/// `then` and `prefetch` return a pipeline that starts at this one's epoch. Its passes count as this one's too.
template <class Item>
class Pipeline : public Loader<Item> {
 public:
  // A move makes a copy, so that a moved-from pipeline keeps its stages.
  Pipeline(const Pipeline&) = default;
  Pipeline& operator=(const Pipeline&) = default;
  ~Pipeline() override = default;

  /// This pipeline with one more stage: any function of a batch that returns a batch, of whatever type. Within a pass
  /// it is called in order, by one thread. Copies of the pipeline share it.
  template <class Stage>
  [[nodiscard]] auto then(Stage stage) const {
    using Result = std::decay_t<std::invoke_result_t<Stage&, Item>>;
    const auto untyped = [shared = std::make_shared<Stage>(std::move(stage))](const detail::Stages::Item& item) {
      return std::make_shared<Result>(std::invoke(*shared, std::move(*static_cast<Item*>(item.get()))));
    };
    return Pipeline<Result>(*this, stages_.then(untyped));
  }

  /// This pipeline with the stages since the last prefetch on a thread of their own, up to `depth` batches ahead; 0
  /// means no thread. The thread lives for one pass. Leaving the loop waits only for the batch that it is working on.
  [[nodiscard]] Pipeline prefetch(Index depth = 2) const { return Pipeline(*this, stages_.prefetch(depth)); }

 private:
  template <class>
  friend class Pipeline;
  friend Pipeline<std::vector<Index>> detail::batch_positions(const char*, Index, const detail::EpochOptions&);

  Pipeline(const char* op, Index count, const detail::EpochOptions& options) : Loader<Item>(op, count, options) {}
  template <class Earlier>
  Pipeline(const Pipeline<Earlier>& earlier, detail::Stages stages)
      : Loader<Item>(static_cast<const Loader<Earlier>*>(&earlier)), stages_(std::move(stages)) {}

  typename Loader<Item>::Pass start(detail::Epoch epoch) const override {
    return [next = stages_.start(std::move(epoch))](Index step) {
      return Item(std::move(*static_cast<Item*>(next(step).get())));
    };
  }

  detail::Stages stages_;
};

}  // namespace weft
#pragma GCC visibility pop
