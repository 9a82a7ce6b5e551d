// Kernels with a fault that can be switched on.
#pragma once

#include <cuda_runtime_api.h>

#include <span>

namespace weft::emulator {

inline constexpr int planted_blocks = 2, planted_threads = 64, planted_count = planted_blocks * planted_threads;

// Each array has planted_count elements, and `in` counts from 0. A block has a shared int for each thread.
struct Scene {
  bool faulty;
  int* in;
  int* out;
  const int* on_host;
  const int* freed;
};

struct PlantedFault {
  const char* name;
  const char* complaint;   // a part of the emulator's message
  int (*expected)(int i);  // what the corrected kernel writes to out[i]
  void (*kernel)(Scene scene);
};

std::span<const PlantedFault> planted_faults();

cudaError_t launch_kernel(void (*kernel)(Scene), Scene scene, cudaStream_t stream, dim3 grid = planted_blocks,
                          dim3 block = planted_threads, std::size_t shared_bytes = planted_threads * sizeof(int));

enum class Formula { square_less_one, rounded_square_less_one, exp };

// In place, in one block.
cudaError_t evaluate(Formula formula, float* values, int count, cudaStream_t stream);

}  // namespace weft::emulator
