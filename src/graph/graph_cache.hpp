// The values that are derived from one graph on demand. memory_stats counts them, and release_cached_memory drops them.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <type_traits>

#include "weft/base/dtype.hpp"

namespace weft {

// Threads may share it. A value lives on while a caller holds it, so keep the pointer for as long as you read.
class GraphCache {
 public:
  struct Options {
    int variant = 0;  // tells apart the values of one call site, such as those for each device
    int arrays = 0;   // in the value. Pools count their elements, and the cache counts their headers
  };

  GraphCache() = default;
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;
  ~GraphCache();

  // What make() returned for this call site and variant. It is made anew if it is missing, or fails `is_current`.
  template <class Make, class IsCurrent>
  auto get(Options options, const Make& make, const IsCurrent& is_current) const {
    using Value = std::invoke_result_t<Make>;
    static char call_site;  // each lambda has a type of its own
    const Key key{&call_site, options.variant};
    const auto current = [&] {
      auto found = std::static_pointer_cast<const Value>(find(key));
      return found != nullptr && is_current(*found) ? found : nullptr;
    };
    if (auto found = current()) return found;
    const std::lock_guard lock(making_);
    if (auto found = current()) return found;
    std::shared_ptr<const Value> made(new Value(make()));
    store(key, made, sizeof(Value), options.arrays);
    return made;
  }
  template <class Make>
  auto get(Options options, const Make& make) const {
    return get(options, make, [](const auto& /*value*/) { return true; });
  }

 private:
  struct Key {
    const void* call_site;
    int variant;
    bool operator==(const Key&) const = default;
  };
  struct Entry {
    Entry(Key key, std::shared_ptr<const void> value, Index host_bytes);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    Key key;
    std::shared_ptr<const void> value;
    Index host_bytes;
  };
  using Registry = std::list<const GraphCache*>;

  // The caches that have entries.
  static Registry& registry();
  static void clear_all();
  std::shared_ptr<const void> find(Key key) const;
  void store(Key key, std::shared_ptr<const void> value, std::size_t value_bytes, int arrays) const;

  mutable std::recursive_mutex making_;  // so that threads do not each make a large value
  // One mutex guards these and the registry. Entries are made and destroyed outside it, since they take other locks.
  mutable std::list<Entry> entries_;
  mutable Registry::iterator in_registry_;  // if there are entries
};

}  // namespace weft
