// Judges every access that a kernel makes. Kernels are compiled for ThreadSanitizer and UBSan, but linked to the
// functions here in place of those runtimes.
#include "emulator/running.hpp"

namespace weft::kernels::cuda {

alignas(16) unsigned char dynamic_shared_memory[emulator::max_shared_bytes];

}  // namespace weft::kernels::cuda

namespace weft::emulator {
namespace {

Cell shared_cells[max_shared_bytes / Cell::size];

bool is_since(Time time, Time start) { return timeline.now - time <= timeline.now - start; }

// Whether the last access of a kind is another thread's, with nothing that orders it before the present.
[[gnu::always_inline]] inline bool is_concurrent(const Cell& cell, Access earlier, std::uint8_t mask) {
  const auto kind = static_cast<int>(earlier);
  const Time time = cell.times[kind];
  if ((cell.touched[kind] & mask) == 0) return false;
  if (!is_since(time, running.launch_start)) return timeline.is_unordered(time);
  if (!is_since(time, running.block_start)) return true;
  const int own = running.thread->id, other = cell.threads[kind];
  if (own == other || !is_since(time, running.last_barrier)) return false;
  return own / warp_size != other / warp_size || is_since(time, running.thread->synced_with[other % warp_size]);
}

[[noreturn]] void stop_at_race(Access access, Access earlier, const Cell& cell, const void* address) {
  stop(cudaErrorLaunchFailure, [&] {
    const auto kind = static_cast<int>(earlier);
    if (!is_since(cell.times[kind], running.launch_start))
      return fmt::format("race with another stream at {}", address);
    return fmt::format("race in {} memory at {}: thread {} of {} block {} what is now {}",
                       running.shared.holds(address) ? "shared" : "global", address, cell.threads[kind],
                       is_since(cell.times[kind], running.block_start) ? "this" : "another",
                       earlier == Access::read ? "read" : "wrote", access == Access::read ? "read" : "written");
  });
}

[[noreturn]] void stop_at_address(Access access, const void* address, std::size_t bytes) {
  stop(cudaErrorIllegalAddress, [&] {
    if (!running.shared.holds(address)) return explain(access, address, bytes);
    const std::size_t offset = running.shared.offset_of(address), size = running.launch->shared_bytes;
    return fmt::format("shared memory {}, at offset {} of {} bytes",
                       offset + bytes > size ? "out of bounds" : "uninitialised", offset, size);
  });
}

template <Access access>
[[gnu::noinline]] void judge(const void* address, std::size_t bytes) {
  if (running.faulted) return;  // the message is being written, perhaps by instrumented copies of inline functions
  const Region& region = running.global.holds(address) ? running.global : running.shared;
  if (!region.holds(address, bytes)) stop_at_address(access, address, bytes);
  region.visit(address, bytes, [&](Cell& cell, std::uint8_t mask) {
    if (!admit(access, cell, mask)) stop_at_address(access, address, bytes);
    if (is_concurrent(cell, Access::write, mask)) stop_at_race(access, Access::write, cell, address);
    if (is_concurrent(cell, Access::read, mask)) {
      if (access == Access::write) stop_at_race(access, Access::read, cell, address);
      return;  // a cell has room for one reader, and it keeps the first
    }
    const auto kind = static_cast<int>(access);
    cell.times[kind] = timeline.now;
    cell.threads[kind] = static_cast<std::uint16_t>(running.thread->id);
    cell.touched[kind] = mask;
  });
}

template <Access access>
[[gnu::always_inline]] inline void on_access(const void* address, std::size_t bytes) {
  if (is_on_kernel_stack(address) || !is_in_kernel()) return;
  const auto in_call =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(running.launch->call);
  if (access == Access::write || in_call >= running.launch->call_bytes) judge<access>(address, bytes);
}

// The start of what UBSan tells each of its handlers.
struct SourceLocation {
  const char* file;
  std::uint32_t line;
};

}  // namespace

void reset_shared_memory(std::size_t bytes) {
  static std::size_t previous_bytes = 0;
  running.shared = {reinterpret_cast<std::byte*>(kernels::cuda::dynamic_shared_memory), max_shared_bytes, shared_cells};
  running.shared.reset(running.shared.start, bytes, std::max(bytes, std::exchange(previous_bytes, bytes)));
}

}  // namespace weft::emulator

using namespace weft::emulator;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the compiler chooses these names.
extern "C" {

#define WEFT_ACCESS_HOOKS(size)                                                                     \
  void __tsan_read##size(const void* address) { on_access<Access::read>(address, size); }           \
  void __tsan_write##size(const void* address) { on_access<Access::write>(address, size); }         \
  void __tsan_unaligned_read##size(const void* address) { on_access<Access::read>(address, size); } \
  void __tsan_unaligned_write##size(const void* address) { on_access<Access::write>(address, size); }
WEFT_ACCESS_HOOKS(1)
WEFT_ACCESS_HOOKS(2)
WEFT_ACCESS_HOOKS(4)
WEFT_ACCESS_HOOKS(8)
WEFT_ACCESS_HOOKS(16)

void __tsan_read_range(const void* address, std::size_t bytes) { on_access<Access::read>(address, bytes); }
void __tsan_write_range(const void* address, std::size_t bytes) { on_access<Access::write>(address, bytes); }

// For the shared pointers in a source's host code.
int __tsan_atomic32_fetch_add(volatile int* address, int value, int /*order*/) {
  return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void** /*pointer*/) {}
void __tsan_vptr_update(void** /*pointer*/, void* /*value*/) {}

void __ubsan_handle_type_mismatch_v1(const SourceLocation* where, const void* address) {
  if (!is_in_kernel()) return;
  stop(cudaErrorMisalignedAddress,
       [&] { return fmt::format("misaligned address {} at {}:{}", address, where->file, where->line); });
}

void __ubsan_handle_out_of_bounds(const SourceLocation* where, std::uintptr_t /*index*/) {
  if (!is_in_kernel()) return;
  stop(cudaErrorIllegalAddress,
       [&] { return fmt::format("array index out of bounds at {}:{}", where->file, where->line); });
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
