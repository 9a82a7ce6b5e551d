// Emulated device memory, and what is known about each of its bytes. Every function needs an Entry.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "emulator/streams.hpp"

namespace weft::emulator {

inline constexpr int max_devices = 4;

enum class Access { read, write };

// The shadow of four bytes. Each mask has a bit for each of them.
struct Cell {
  static constexpr std::size_t size = 4;

  Time times[2];             // by Access: that of the last one
  std::uint16_t threads[2];  // its thread, within the block
  std::uint8_t touched[2];   // its mask
  std::uint8_t usable, written;
};

// A range of addresses and its shadow.
struct Region {
  std::byte* start = nullptr;
  std::size_t size = 0;
  Cell* cells = nullptr;

  std::size_t offset_of(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
  }
  bool holds(const void* address, std::size_t bytes = 1) const {
    return offset_of(address) < size && bytes <= size - offset_of(address);
  }

  // Calls visitor(cell, mask) over the bytes of a range that the region holds.
  template <class Visitor>
  void visit(const void* address, std::size_t bytes, const Visitor& visitor) const {
    const std::size_t end = offset_of(address) + bytes;
    for (std::size_t offset = offset_of(address); offset < end;) {
      const std::size_t skipped = offset % Cell::size, taken = std::min(Cell::size - skipped, end - offset);
      visitor(cells[offset / Cell::size], static_cast<std::uint8_t>(((1U << taken) - 1) << skipped));
      offset += taken;
    }
  }

  // Forgets all about a range that starts at a cell, and makes its first bytes usable, with the history of
  // `like`.
  void reset(const void* address, std::size_t usable, std::size_t bytes, Cell like = {}) const;
};

// Whether the bytes of `mask` allow an access. A write is noted.
inline bool admit(Access access, Cell& cell, std::uint8_t mask) {
  if (access == Access::read) return (cell.written & mask) == mask;
  cell.written |= mask & cell.usable;
  return (cell.usable & mask) == mask;
}

const Region& device_memory(int device);
bool is_device_address(const void* address);

void* allocate(int device, std::size_t bytes);
void release(void* block);
// It counts as a write of the block, so another stream that still or already uses the block races with it.
void mark_usable(void* block, std::size_t usable);

// For a copy or a library call on the current device. Throws a Fault unless admit() holds for the whole range, and
// no other stream races with it.
void check_range(Access access, const void* address, std::size_t bytes);
// Says why an access on the current device was refused.
std::string explain(Access access, const void* address, std::size_t bytes);

// While it is closed to a thread, that thread dies on touching it. This needs a CPU with protection keys.
void set_device_memory_open(bool open);
bool can_close_device_memory();

}  // namespace weft::emulator
