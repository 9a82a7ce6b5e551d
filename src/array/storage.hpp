// The memory behind arrays, and what is remembered about its values.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/pool.hpp"
#include "weft/array/gpu_array.hpp"

namespace weft::detail {

// Every value lies from `low` to `high`, both included. Neither need be reached.
struct Bounds {
  Index low, high;
  // No value lies between `low` and this. It tells labels that are padded with -100 from bad ones.
  Index next_low = low;
};

// An index grouped by its values, as kernels::Segments has it.
struct SortedIndex {
  GpuArray offsets, order;
};

// What has been worked out about one view of a storage while it served as an index.
struct IndexPlan {
  Layout layout;
  std::optional<Bounds> exact_bounds = {};
  std::optional<std::pair<Index, Index>> passed = {};  // a size and an ignored value that it was found to suit
  std::optional<GpuArray> flat = {};  // a dense int64 copy on the data's device, if the view is not that already
  std::optional<SortedIndex> sorted = {};
  std::shared_ptr<const void> entries = {};  // of a sparse matrix whose rows it is
};

class Storage {
 public:
  Storage(kernels::Pool& pool, Index bytes) : pool_(&pool), bytes_(bytes), data_(pool.allocate(bytes)) {}
  // Someone else's memory. They may change it, so it is never written and nothing is remembered about it.
  Storage(const void* data, std::shared_ptr<const void> owner)
      : data_(const_cast<void*>(data)), owner_(std::move(owner)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (is_own()) pool_->release(data_, bytes_);
  }

  void* data() const { return data_; }
  bool is_own() const { return pool_ != nullptr; }
  // 0 unless it is our own.
  Index bytes() const { return bytes_; }

  // Called before a write in place.
  void forget() {
    bounds.reset();
    plans.clear();
  }

  // Of all the integers in it. Set only while one handle holds the storage, so reading needs no lock.
  std::optional<Bounds> bounds;

  // For the views of it that were last used as an index.
  std::mutex plans_mutex;
  std::vector<IndexPlan> plans;

 private:
  kernels::Pool* pool_ = nullptr;
  Index bytes_ = 0;
  void* data_;
  std::shared_ptr<const void> owner_;
};

}  // namespace weft::detail
