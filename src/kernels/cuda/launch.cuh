// How every kernel is launched. A kernel is a struct of its arguments with a `__device__ void operator()() const`.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/shapes.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/dispatch.hpp"

namespace weft::kernels::cuda {

inline constexpr int warp_size = 32;
inline constexpr int max_block_size = 256;
inline constexpr std::size_t max_argument_bytes = CUDART_VERSION >= 12010 ? 32764 : 4096;

struct Grid {
  Index blocks;
  int threads;
  std::size_t shared_bytes = 0;
};

// Whole warps, and no more of them than `count` threads need.
inline int block_size_for(Index count) {
  return static_cast<int>(std::min(ceil_div(count, warp_size) * warp_size, Index{max_block_size}));
}

// A grid for a kernel that loops over grid_stride(count).
inline Grid grid_for(const Context& context, Index count) {
  return {std::min(ceil_div(count, max_block_size), context.max_blocks()), block_size_for(count)};
}

// ptxas picks a number of registers that lets many blocks share a multiprocessor, and spills a few values to reach it.
// A kernel for which it warns of that asks for fewer blocks here.
template <class Kernel>
inline constexpr int resident_blocks = 0;

template <class Kernel>
__global__ void __launch_bounds__(max_block_size, resident_blocks<Kernel>) run(const Kernel __grid_constant__ kernel) {
  kernel();
}

template <class Kernel>
void launch(const Context& context, const Grid& grid, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= max_argument_bytes);
  const cudaLaunchConfig_t config = {
      dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads), grid.shared_bytes, context.stream(), nullptr, 0};
  context.submit([&] { check(cudaLaunchKernelEx(&config, run<Kernel>, kernel), typeid(Kernel)); });
}

// nvcc fuses a product into the sum that reads it, and so skips its rounding. This one is rounded: use it where a
// product must cancel exactly against the same product from elsewhere.
inline __device__ float rounded_product(float a, float b) { return __fmul_rn(a, b); }
inline __device__ double rounded_product(double a, double b) { return __dmul_rn(a, b); }

extern __shared__ __align__(16) unsigned char dynamic_shared_memory[];

// The block's Grid::shared_bytes.
template <class T>
__device__ T* shared_memory() {
  return reinterpret_cast<T*>(dynamic_shared_memory);
}

// first, first + step, ... below `last`, for a range-based loop.
struct Steps {
  Index first, last, step;

  __device__ Steps begin() const { return *this; }
  __device__ Index end() const { return last; }
  __device__ bool operator!=(Index limit) const { return first < limit; }
  __device__ void operator++() { first += step; }
  __device__ Index operator*() const { return first; }
};

// This thread's share of the numbers below `count`. Each run of 2^group_bits threads gets the same ones.
inline __device__ Steps grid_stride(Index count, int group_bits = 0) {
  return {(blockIdx.x * blockDim.x + threadIdx.x) >> group_bits, count, (gridDim.x * blockDim.x) >> group_bits};
}

}  // namespace weft::kernels::cuda
