#include "allocation/heap.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "emulator/counters.hpp"

namespace weft::test {
namespace {

std::atomic<Index> countdown = 0, blocks = 0;

std::atomic<decltype(&weft_emulator_is_busy)> emulator_is_busy = nullptr;

// A GPU's own work does not use the host's heap, so the emulator's use of it neither fails nor counts.
bool is_emulating() { return emulator_is_busy != nullptr && emulator_is_busy.load()(); }

void find_emulator() {
  [[maybe_unused]] static const auto once = emulator_is_busy =
      reinterpret_cast<decltype(&weft_emulator_is_busy)>(emulator::find_export("weft_emulator_is_busy"));
}

void* allocate(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t)) {
  const bool counts = !is_emulating();
  if (counts && countdown > 0 && countdown-- == 1) throw std::bad_alloc();
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof block), bytes) != 0) throw std::bad_alloc();
  if (counts) ++blocks;
  return block;
}

void release(void* block) {
  if (block != nullptr && !is_emulating()) --blocks;
  std::free(block);
}

}  // namespace

bool fail_heap_allocation(Index number) {
  find_emulator();
  return countdown.exchange(number) > 0;
}

Index heap_blocks() {
  find_emulator();
  return blocks;
}

}  // namespace weft::test

// The standard library's other forms call these.
using weft::test::allocate, weft::test::release;
void* operator new(std::size_t bytes) { return allocate(bytes); }
void* operator new(std::size_t bytes, std::align_val_t to) { return allocate(bytes, static_cast<std::size_t>(to)); }
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*to*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*to*/) noexcept { release(block); }
