#include "graph/graph_cache.hpp"

#include <algorithm>
#include <utility>

#include "array/storage.hpp"
#include "base/fork.hpp"
#include "kernels/backend.hpp"
#include "kernels/graph/caches.hpp"

namespace weft {
namespace {

// What a block of the heap costs besides its object: the allocator's header, and reference counts or links.
constexpr std::size_t heap_block_overhead = 32;

void count_host_bytes(Index bytes) { kernels::backend(Device::cpu()).pool.count_other(bytes); }

}  // namespace

GraphCache::Entry::Entry(Key key, std::shared_ptr<const void> value, Index host_bytes)
    : key(key), value(std::move(value)), host_bytes(host_bytes) {
  count_host_bytes(host_bytes);
}

GraphCache::Entry::~Entry() { count_host_bytes(-host_bytes); }

GraphCache::~GraphCache() {
  const std::lock_guard lock(fork_safe_mutex<GraphCache>());
  if (!entries_.empty()) registry().erase(in_registry_);
}

GraphCache::Registry& GraphCache::registry() {
  static auto* const caches = new Registry;  // never destroyed, since graphs in static storage may outlive it
  return *caches;
}

void GraphCache::clear_all() {
  std::list<Entry> dropped;
  const std::lock_guard lock(fork_safe_mutex<GraphCache>());
  for (const GraphCache* cache : registry()) dropped.splice(dropped.end(), cache->entries_);
  registry().clear();
}

std::shared_ptr<const void> GraphCache::find(Key key) const {
  const std::lock_guard lock(fork_safe_mutex<GraphCache>());
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found == entries_.end() ? nullptr : found->value;
}

void GraphCache::store(Key key, std::shared_ptr<const void> value, std::size_t value_bytes, int arrays) const {
  constexpr std::size_t entry_bytes = sizeof(Entry) + 3 * heap_block_overhead;
  constexpr std::size_t array_bytes = sizeof(detail::ArrayHeader) + sizeof(detail::Storage) + 3 * heap_block_overhead;
  std::list<Entry> added, replaced;
  added.emplace_back(key, std::move(value), static_cast<Index>(entry_bytes + value_bytes + arrays * array_bytes));
  kernels::clear_graph_caches = clear_all;

  const std::lock_guard lock(fork_safe_mutex<GraphCache>());
  if (entries_.empty()) in_registry_ = registry().insert(registry().end(), this);
  if (const auto old = std::ranges::find(entries_, key, &Entry::key); old != entries_.end())
    replaced.splice(replaced.end(), entries_, old);
  entries_.splice(entries_.end(), added);
}

}  // namespace weft
