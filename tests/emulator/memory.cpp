#include "emulator/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <new>
#include <string_view>

#include "emulator/runtime.hpp"

namespace weft::emulator {
namespace {

constexpr std::size_t alignment = 256;  // as cudaMalloc's
constexpr std::size_t gap = 1024;       // before and after each block
constexpr long default_mebibytes = 2048;
constexpr std::uint8_t whole_cell = (1U << Cell::size) - 1;

struct Allocation {
  std::size_t bytes, usable;
};

struct Arena {
  Region region;
  std::map<std::size_t, Allocation> blocks;  // by offset
};

// Pages cost nothing until they are touched.
void* reserve(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_HUGEPAGE);
  madvise(pages, bytes, MADV_DONTDUMP);
  return pages;
}

struct sigaction earlier_handler;

// Returns to the same instruction, which then meets the earlier handler.
void on_segmentation_fault(int signal, siginfo_t* info, void* /*context*/) {
  constexpr std::string_view message = "emulated GPU: the host touched device memory\n";
  if (is_device_address(info->si_addr)) std::ignore = write(STDERR_FILENO, message.data(), message.size());
  sigaction(signal, &earlier_handler, nullptr);
}

// A protection key opens and closes pages for one thread in nanoseconds, where mprotect takes 25 us for a megabyte.
int protection_key() {
  static const int key = [] {
    struct sigaction handler = {};
    handler.sa_sigaction = on_segmentation_fault;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &handler, &earlier_handler);
    return pkey_alloc(0, PKEY_DISABLE_ACCESS);
  }();
  return key;
}

std::array<Arena*, max_devices> arenas;

Arena& arena_of(int device) {
  Arena*& arena = arenas.at(device);
  if (arena == nullptr) {
    const auto size = static_cast<std::size_t>(setting("WEFT_EMULATED_MEBIBYTES", default_mebibytes)) << 20;
    auto* start = static_cast<std::byte*>(reserve(size));
    if (can_close_device_memory()) pkey_mprotect(start, size, PROT_READ | PROT_WRITE, protection_key());
    arena = new Arena{{start, size, static_cast<Cell*>(reserve(size / Cell::size * sizeof(Cell)))}, {}};
  }
  return *arena;
}

Arena* arena_holding(const void* address) {
  for (Arena* arena : arenas) {
    if (arena != nullptr && arena->region.holds(address)) return arena;
  }
  return nullptr;
}

std::string reason(const void* address, std::size_t bytes) {
  const Arena* arena = arena_holding(address);
  if (arena == nullptr) return address == nullptr ? "a null pointer" : "a host pointer, or far out of bounds";
  if (arena != arenas.at(current_device())) return "memory of another device";
  const std::size_t offset = arena->region.offset_of(address);
  auto nearest = arena->blocks.upper_bound(offset + gap / 2);
  if (nearest == arena->blocks.begin()) return "memory that was freed or never allocated";
  const auto [start, block] = *--nearest;
  if (offset > start + block.bytes + gap / 2 || block.usable == 0) return "memory that was freed or never allocated";
  const bool inside = offset >= start && offset + bytes <= start + block.usable;
  return fmt::format("{}, at offset {} of a block of {} bytes", inside ? "uninitialised" : "out of bounds",
                     static_cast<std::ptrdiff_t>(offset - start), block.usable);
}

bool races_with_another_stream(const Region& region, Access access, const void* address, std::size_t bytes) {
  if (timeline.unordered.empty()) return false;
  bool races = false;
  region.visit(address, bytes, [&](const Cell& cell, std::uint8_t mask) {
    const auto meets = [&](Access earlier) {
      const auto kind = static_cast<int>(earlier);
      return (cell.touched[kind] & mask) != 0 && timeline.is_unordered(cell.times[kind]);
    };
    races |= meets(Access::write) || (access == Access::write && meets(Access::read));
  });
  return races;
}

}  // namespace

void Region::reset(const void* address, std::size_t usable, std::size_t bytes, Cell like) const {
  Cell* first = cells + offset_of(address) / Cell::size;
  like.usable = whole_cell;
  Cell* partial = std::fill_n(first, usable / Cell::size, like);
  std::fill(partial, first + (bytes + Cell::size - 1) / Cell::size, Cell{});
  like.usable = (1U << usable % Cell::size) - 1;
  if (like.usable != 0) *partial = like;
}

const Region& device_memory(int device) { return arena_of(device).region; }
bool is_device_address(const void* address) { return arena_holding(address) != nullptr; }

void* allocate(int device, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  Arena& arena = arena_of(device);
  std::size_t offset = gap;
  for (const auto& [start, block] : arena.blocks) {
    if (start - offset >= gap && start - offset - gap >= bytes) break;
    offset = start + (block.bytes + alignment - 1) / alignment * alignment + gap;
  }
  if (offset > arena.region.size || bytes > arena.region.size - offset)
    refuse(cudaErrorMemoryAllocation, "out of memory");
  arena.blocks[offset] = {bytes, bytes};
  arena.region.reset(arena.region.start + offset, bytes, bytes);
  return arena.region.start + offset;
}

void release(void* block) {
  if (block == nullptr) return;
  Arena* arena = arena_holding(block);
  if (arena == nullptr || !arena->blocks.contains(arena->region.offset_of(block))) {
    refuse(cudaErrorInvalidValue, "{} is not an allocated block: was it freed before?", block);
  }
  arena->region.reset(block, 0, arena->blocks.extract(arena->region.offset_of(block)).mapped().usable);
}

void mark_usable(void* block, std::size_t usable) {
  Arena& arena = *arena_holding(block);
  const auto found = arena.blocks.find(arena.region.offset_of(block));
  if (found == arena.blocks.end()) refuse(cudaErrorIllegalAddress, "{} was freed too early", block);
  const std::size_t known = std::exchange(found->second.usable, usable);
  const bool races = races_with_another_stream(arena.region, Access::write, block, known);
  arena.region.reset(block, usable, std::max(usable, known), {{0, timeline.now}, {}, {0, whole_cell}, 0, 0});
  if (races) refuse(cudaErrorLaunchFailure, "race with another stream at {}", block);
}

void check_range(Access access, const void* address, std::size_t bytes) {
  const Region& region = device_memory(current_device());
  if (!region.holds(address, bytes)) throw Fault{cudaErrorIllegalAddress, explain(access, address, bytes)};
  if (races_with_another_stream(region, access, address, bytes)) {
    refuse(cudaErrorLaunchFailure, "race with another stream at {}", address);
  }
  const auto kind = static_cast<int>(access);
  bool allowed = true;
  region.visit(address, bytes, [&](Cell& cell, std::uint8_t mask) {
    allowed &= admit(access, cell, mask);
    if (cell.touched[kind] != 0 && timeline.is_unordered(cell.times[kind])) return;  // a cell keeps its first reader
    cell.times[kind] = timeline.now;
    cell.touched[kind] = mask;
  });
  if (!allowed) throw Fault{cudaErrorIllegalAddress, explain(access, address, bytes)};
}

std::string explain(Access access, const void* address, std::size_t bytes) {
  return fmt::format("{} of {} bytes at {}: {}", access == Access::read ? "read" : "write", bytes, address,
                     reason(address, bytes));
}

void set_device_memory_open(bool open) {
  if (can_close_device_memory()) pkey_set(protection_key(), open ? 0 : PKEY_DISABLE_ACCESS);
}

bool can_close_device_memory() { return protection_key() >= 0; }

}  // namespace weft::emulator
