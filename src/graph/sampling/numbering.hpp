#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/graph/attention.hpp"

namespace weft {

// Numbers some of a graph's nodes in the order in which they are met, in memory that does not grow with the graph.
class Numbering {
  using Id = kernels::Id;

 public:
  // `first` keep their places, repeats included. `number` may be called `further` times.
  Numbering(Index graph_nodes, std::vector<Id> first, Index further) : nodes_(std::move(first)) {
    const Index most = std::ssize(nodes_) + further;
    // A table with a slot for every node needs no hashing, and is no larger if the graph is small.
    const auto hashed_slots = static_cast<Index>(std::bit_ceil(2 * static_cast<std::uint64_t>(most) + 2));
    shift_ = graph_nodes <= hashed_slots ? 0 : 64 - std::countr_zero(static_cast<std::uint64_t>(hashed_slots));
    slots_.assign(std::min(graph_nodes, hashed_slots), unused);
    for (Id place = static_cast<Id>(nodes_.size()) - 1; place >= 0; --place) slot_of(nodes_[place]) = place;
    count_ = std::ssize(nodes_);
    nodes_.resize(most);
  }

  Id number(Id node) {
    // Without a branch, which would be mispredicted about half of the time.
    Id& slot = slot_of(node);
    const Id is_new = slot == unused ? 1 : 0;
    slot += is_new * (static_cast<Id>(count_) - unused);
    nodes_[count_] = node;
    count_ += is_new;
    return slot;
  }

  // Readies the cache for a call of `number`. Unless it is inlined, g++ may drop it as having no effect.
  [[gnu::always_inline]] void prefetch(Id node) const { __builtin_prefetch(&slots_[first_slot(node)]); }

  Id node_at(Index place) const { return nodes_[place]; }
  std::vector<Id> nodes() const { return {nodes_.begin(), nodes_.begin() + count_}; }

 private:
  static constexpr Id unused = -1;

  std::size_t first_slot(Id node) const {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return shift_ == 0 ? node : node * golden_ratio >> shift_;
  }

  Id& slot_of(Id node) {
    std::size_t slot = first_slot(node);
    if (shift_ == 0) return slots_[slot];
    while (slots_[slot] != unused && nodes_[slots_[slot]] != node) slot = (slot + 1) & (slots_.size() - 1);
    return slots_[slot];
  }

  std::vector<Id> nodes_, slots_;
  Index count_ = 0;
  int shift_ = 0;  // 0 where the node is its own slot
};

}  // namespace weft
