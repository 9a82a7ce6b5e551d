// The slots of the arrays that a tape or a trace knows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "weft/array/gpu_array.hpp"

namespace weft::detail {

using Slot = std::int64_t;
inline constexpr Slot untracked = -1;

// A thread's identities ascend, and most ops read the result before them. So a sorted list serves nearly every array.
class SlotTable {
 public:
  Slot find(Identity identity) const {
    if (ascending_.empty() || identity > ascending_.back().identity) return untracked;
    if (identity == ascending_.back().identity) return ascending_.back().slot;
    // Sources come first, and are read again and again.
    const auto end =
        ascending_.size() > few && identity <= ascending_[few].identity ? ascending_.begin() + few : ascending_.end();
    const auto entry =
        std::partition_point(ascending_.begin(), end, [&](const Entry& other) { return other.identity < identity; });
    if (entry->identity == identity) return entry->slot;
    const auto older = older_.find(identity);
    return older == older_.end() ? untracked : older->second;
  }

  // An array that has a slot keeps it.
  void add(Identity identity, Slot slot) {
    if (ascending_.empty() || identity > ascending_.back().identity) {
      ascending_.push_back({identity, slot});
    } else {
      older_.emplace(identity, slot);
    }
  }

 private:
  struct Entry {
    Identity identity;
    Slot slot;
  };

  static constexpr int few = 7;

  std::vector<Entry> ascending_;
  std::unordered_map<Identity, Slot> older_;  // those that came after a newer one
};

}  // namespace weft::detail
