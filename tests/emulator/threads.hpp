// Runs a kernel's threads, one at a time and in a shuffled order. A thread gives way only where it must wait.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace weft::emulator {

struct Launch {
  const char* name;
  void (*run_thread)(const void* call);
  const void* call;  // the kernel and its arguments
  std::size_t call_bytes;
  dim3 grid, block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

// Queues a kernel, which will run to its end or to its first fault.
cudaError_t launch(const Launch& launch);

// The rest is for device code. None of these four changes during a thread's life.
[[gnu::const]] uint3 thread_index();
[[gnu::const]] uint3 block_index();
[[gnu::const]] dim3 block_shape();
[[gnu::const]] dim3 grid_shape();

void wait_for_block(int line);
void wait_for_lanes(unsigned mask);
// Offers `value` to the lanes of `mask`, and returns what `source_lane` offered.
std::uint64_t exchange(unsigned mask, std::uint64_t value, int source_lane);

}  // namespace weft::emulator
