#pragma once

#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {

// Many arrays of different sizes in one kernel's arguments. Each gets a block for every `chunk` of its elements.
template <class Entry, int most_entries, int chunk>
class BlockTable {
 public:
  struct Share {
    const Entry& entry;
    Index first;  // the first of the block's elements
  };

  bool is_full() const { return count_ == capacity; }
  void clear() { count_ = 0; }
  Index blocks() const { return first_blocks_[count_]; }

  void add(const Entry& entry, Index size) {
    entries_[count_] = entry;
    first_blocks_[count_ + 1] = first_blocks_[count_] + static_cast<unsigned>(ceil_div(size, chunk));
    ++count_;
  }

  __device__ Share share_of_block() const {
    int low = 0;
    for (int high = count_; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (first_blocks_[middle] <= blockIdx.x) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return {entries_[low], Index{blockIdx.x - first_blocks_[low]} * chunk};
  }

 private:
  // Fewer, if a kernel's arguments cannot hold so many beside a few other values.
  static constexpr int capacity =
      std::min<int>(most_entries, (max_argument_bytes - 128) / (sizeof(Entry) + sizeof(unsigned)));

  int count_ = 0;
  unsigned first_blocks_[capacity + 1] = {};
  Entry entries_[capacity] = {};
};

}  // namespace weft::kernels::cuda
