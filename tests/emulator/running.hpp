// The state of the kernel that is running, which threads.cpp keeps and accesses.cpp judges by.
#pragma once

#include <boost/context/detail/fcontext.hpp>

#include "emulator/memory.hpp"
#include "emulator/runtime.hpp"
#include "emulator/threads.hpp"

namespace weft::emulator {

inline constexpr int warp_size = 32;
inline constexpr int max_threads = 1024;
inline constexpr std::size_t max_shared_bytes = 48 << 10;

struct Thread {
  int id;  // within the block
  boost::context::detail::fcontext_t fiber;

  // What it is waiting with, in a shuffle or a __syncwarp.
  unsigned mask;
  int source_lane;
  std::uint64_t offered, received;

  Time synced_with[warp_size];  // for each lane, the last __syncwarp that both took part in
};

struct Running {
  const Launch* launch;
  Region global, shared;
  Thread* thread;
  Time launch_start, block_start, last_barrier;
  bool faulted;
};

extern Running running;

// The odd size keeps the tops of the stacks from sharing cache sets.
inline constexpr std::size_t stack_bytes = (64 << 10) + 320;
alignas(64) extern std::byte stacks[max_threads * stack_bytes];

inline bool is_on_kernel_stack(const void* address) { return Region{stacks, sizeof(stacks)}.holds(address); }
// Other host threads may run instrumented host code while a kernel runs.
[[gnu::always_inline]] inline bool is_in_kernel() { return is_on_kernel_stack(__builtin_frame_address(0)); }

// Gives the running block its shared memory, which holds nothing.
void reset_shared_memory(std::size_t bytes);

void note_fault(cudaError_t status, const std::string& message);
[[noreturn]] void abandon_kernel();

// Ends the kernel, from one of its threads. An exception could not pass through the instrumented code.
template <class Describe>
[[noreturn, gnu::cold, gnu::noinline]] void stop(cudaError_t status, const Describe& describe) {
  running.faulted = true;
  note_fault(status, describe());
  abandon_kernel();
}

}  // namespace weft::emulator
