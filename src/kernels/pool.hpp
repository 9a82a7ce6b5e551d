// A device's raw memory, and the caching pool through which all of it is allocated.
#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/export.hpp"
#include "weft/base/device.hpp"
#include "weft/kernels/devices.hpp"

namespace weft::kernels {

class WEFT_EXPORT Pool;

class Memory {
 public:
  virtual ~Memory() = default;
  // Aligned to at least 64 bytes. Null when the device is full.
  virtual void* allocate(Index bytes) = 0;
  virtual void release(void* block, Index bytes) noexcept = 0;
  // For tools that check accesses: only the first `usable` of a block's bytes may now be touched, and they hold
  // nothing.
  virtual void mark_usable(void* /*block*/, Index /*usable*/, Index /*bytes*/) noexcept {}
  // Both return once the host's buffer may be reused or read.
  virtual void upload(void* device, const void* host, Index bytes) = 0;
  virtual void download(void* host, const void* device, Index bytes) = 0;
  // The first waits for Weft's own work, and the second for that of the rest of the program too.
  virtual void synchronize() = 0;
  virtual void synchronize_device() {}
  // The queue that kernels run on, if there is one.
  virtual void* queue() const { return nullptr; }
  // False for an address that is known not to be this device's.
  virtual bool may_hold(const void* /*address*/) const { return true; }
  // Page-locked host memory, which this device reads without a copy in between. Null if it needs none.
  virtual Pool* pinned_pool() { return nullptr; }
};

class WEFT_EXPORT Pool {
 public:
  Pool(Device device, Memory& memory);

  // Null for no bytes. When the device is full it empties the cache and retries, then throws OutOfMemory.
  void* allocate(Index bytes);
  void release(void* block, Index bytes) noexcept;

  // Shows memory that was not allocated here in the statistics, or with a negative count no longer does.
  void count_other(Index bytes);
  MemoryStats stats() const;
  void reset_peak();
  void release_cached();
  // For fork, which must not copy the pool while another thread changes it.
  std::mutex& mutex() { return mutex_; }

 private:
  int serving_class(int size_class) const;
  void* allocate_new(Index bytes);
  void empty_cache();

  Device device_;
  Memory& memory_;
  mutable std::mutex mutex_;
  std::vector<std::vector<void*>> cache_;  // free blocks by size class
  std::unordered_map<void*, int> lent_;    // the classes of the live blocks that serve a smaller one
  MemoryStats stats_;
  Index most_live_bytes_ = 0;  // like the peak, but never reset
};

// A kernel's temporary: `count` uninitialised values from a pool.
template <class T>
class Scratch {
 public:
  Scratch(Pool& pool, Index count)
      : pool_(pool), bytes_(count * Index{sizeof(T)}), data_(static_cast<T*>(pool.allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { pool_.release(data_, bytes_); }

  T* data() const { return data_; }

 private:
  Pool& pool_;
  Index bytes_;
  T* data_;
};

}  // namespace weft::kernels
