#include <cmath>

#include "emulator/planted.hpp"
#include "kernels/cuda/pack.cuh"

namespace weft::emulator {
namespace {

using kernels::cuda::Pack;
using kernels::cuda::shared_memory;

constexpr unsigned whole_warp = ~0U;
constexpr int last = planted_count - 1;

int in_block() { return static_cast<int>(threadIdx.x); }
int in_grid() { return static_cast<int>(blockIdx.x * blockDim.x) + in_block(); }
int lane() { return in_block() % 32; }

int own(int i) { return i; }
int neighbour(int i) { return i ^ 1; }
int other_warp(int i) { return i ^ 32; }

void read_past_end(Scene s) { s.out[in_grid()] = s.in[in_grid() + (s.faulty ? 1 : 0)]; }
void read_before_start(Scene s) { s.out[in_grid()] = s.in[in_grid() - (s.faulty ? 1 : 0)]; }
void write_past_end(Scene s) { s.out[in_grid() + (s.faulty ? 1 : 0)] = in_grid(); }
void use_after_free(Scene s) { s.out[in_grid()] = (s.faulty ? s.freed : s.in)[in_grid()]; }
void host_pointer(Scene s) { s.out[in_grid()] = (s.faulty ? s.on_host : s.in)[in_grid()]; }

void accumulate_into_nothing(Scene s) {
  if (!s.faulty) s.out[in_grid()] = 0;
  s.out[in_grid()] += s.in[in_grid()];
}

void misaligned_pack(Scene s) {
  if (in_grid() % 4 != 0) return;
  const int first = s.faulty && in_grid() == 0 ? 1 : in_grid();
  *reinterpret_cast<Pack<int, 4>*>(s.out + in_grid()) = *reinterpret_cast<const Pack<int, 4>*>(s.in + first);
}

void local_array_overrun(Scene s) {
  int values[2] = {};
  values[s.faulty && in_grid() == last ? 2 : in_grid() % 2] = in_grid();
  s.out[in_grid()] = values[0] + values[1];
}

void blocks_write_one_place(Scene s) { s.out[s.faulty ? in_block() : in_grid()] = in_grid(); }
void threads_write_one_place(Scene s) { s.out[s.faulty ? in_grid() / 2 : in_grid()] = in_grid(); }

void bytes_written_twice(Scene s) {
  auto* bytes = reinterpret_cast<unsigned char*>(s.out + in_grid() / 4 * 4);
  for (int word = 0; word < 4; ++word) {
    const int byte = s.faulty ? 0 : in_grid() % 4;
    bytes[word * 4 + byte] = byte == 0 ? in_grid() + word : 0;
  }
}

void permute_in_place(Scene s) {
  const int value = s.in[in_grid() ^ 32];
  if (!s.faulty) __syncthreads();
  s.in[in_grid()] = value;
  s.out[in_grid()] = value;
}

void barrier_does_not_span_blocks(Scene s) {
  s.in[in_grid()] = in_grid();
  __syncthreads();
  s.out[in_grid()] = s.in[in_grid() ^ (s.faulty ? planted_threads : 32)];
}

void shared_read_without_barrier(Scene s) {
  shared_memory<int>()[in_block()] = 0;
  __syncthreads();
  shared_memory<int>()[in_block()] = in_grid();
  if (!s.faulty) __syncthreads();
  s.out[in_grid()] = shared_memory<int>()[in_block() ^ 32];
}

void shared_reuse_without_barrier(Scene s) {
  shared_memory<int>()[in_block()] = in_grid();
  __syncthreads();
  s.out[in_grid()] = shared_memory<int>()[in_block() ^ 32];
  if (!s.faulty) __syncthreads();
  shared_memory<int>()[in_block()] = 0;
}

void shuffle_orders_no_memory(Scene s) {
  shared_memory<int>()[in_block()] = in_grid();
  __shfl_sync(whole_warp, 0, 0);
  if (!s.faulty) __syncwarp();
  s.out[in_grid()] = shared_memory<int>()[in_block() ^ 1];
}

void syncwarp_does_not_span_warps(Scene s) {
  shared_memory<int>()[in_block()] = 0;
  __syncthreads();
  shared_memory<int>()[in_block()] = in_grid();
  __syncwarp();
  s.out[in_grid()] = shared_memory<int>()[in_block() ^ (s.faulty ? 32 : 1)];
}

void shared_overrun(Scene s) {
  shared_memory<int>()[in_block() + (s.faulty ? 1 : 0)] = in_grid();
  s.out[in_grid()] = in_grid();
}

void shared_left_by_other_block(Scene s) {
  if (!s.faulty || blockIdx.x == 0) shared_memory<int>()[in_block()] = in_grid();
  __syncthreads();
  s.out[in_grid()] = shared_memory<int>()[in_block()];
}

void barrier_skipped(Scene s) {
  s.out[in_grid()] = in_grid();
  if (s.faulty && in_block() == 5) return;
  __syncthreads();
}

void different_barriers(Scene s) {
  if (s.faulty && in_block() < 32) {
    __syncthreads();
    return;
  }
  __syncthreads();
  s.out[in_grid()] = in_grid();
}

void mask_lacks_caller(Scene s) {
  s.out[in_grid()] = __shfl_sync(s.faulty ? 0xFFFF : whole_warp, in_grid(), lane() ^ 1);
}

void mask_lacks_source(Scene s) {
  s.out[in_grid()] = __shfl_sync(0xFFFFU << (lane() & 16), in_grid(), lane() ^ (s.faulty ? 16 : 1));
}

void masks_disagree(Scene s) {
  const unsigned mask = s.faulty && lane() == 0 ? whole_warp : 3U << (lane() & ~1);
  s.out[in_grid()] = __shfl_sync(mask, in_grid(), lane() ^ 1);
}

// A mask may name lanes that have ended, but their values are lost.
void source_has_ended(Scene s) {
  s.out[in_grid()] = in_grid() ^ 1;
  if (lane() >= (s.faulty ? 19 : 20)) return;
  s.out[in_grid()] = __shfl_sync(whole_warp, in_grid(), lane() ^ 1);
}

#define WEFT_FAULT(kernel, complaint, expected) \
  PlantedFault { #kernel, complaint, expected, kernel }

constexpr PlantedFault faults[] = {
    WEFT_FAULT(read_past_end, "out of bounds, at offset 512 of a block of 512 bytes", own),
    WEFT_FAULT(read_before_start, "out of bounds, at offset -4", own),
    WEFT_FAULT(write_past_end, "write of 4 bytes", own),
    WEFT_FAULT(use_after_free, "freed", own),
    WEFT_FAULT(host_pointer, "a host pointer", own),
    WEFT_FAULT(accumulate_into_nothing, "uninitialised", own),
    WEFT_FAULT(misaligned_pack, "misaligned address", own),
    WEFT_FAULT(local_array_overrun, "array index out of bounds", own),
    WEFT_FAULT(blocks_write_one_place, "of another block wrote what is now written", own),
    WEFT_FAULT(threads_write_one_place, "of this block wrote what is now written", own),
    WEFT_FAULT(bytes_written_twice, "race in global memory", own),
    WEFT_FAULT(permute_in_place, "race in global memory", other_warp),
    WEFT_FAULT(barrier_does_not_span_blocks, "of another block read what is now written", other_warp),
    WEFT_FAULT(shared_read_without_barrier, "race in shared memory", other_warp),
    WEFT_FAULT(shared_reuse_without_barrier, "race in shared memory", other_warp),
    WEFT_FAULT(shuffle_orders_no_memory, "race in shared memory", neighbour),
    WEFT_FAULT(syncwarp_does_not_span_warps, "race in shared memory", neighbour),
    WEFT_FAULT(shared_overrun, "shared memory out of bounds", own),
    WEFT_FAULT(shared_left_by_other_block, "shared memory uninitialised", own),
    WEFT_FAULT(barrier_skipped, "only 63 of the 64 threads", own),
    WEFT_FAULT(different_barriers, "different barriers", own),
    WEFT_FAULT(mask_lacks_caller, "the calling lane is not in the mask", neighbour),
    WEFT_FAULT(mask_lacks_source, "is not in the mask", neighbour),
    WEFT_FAULT(masks_disagree, "hangs", neighbour),
    WEFT_FAULT(source_has_ended, "lane 18 shuffles from lane 19", neighbour),
};

void evaluate_at_thread(Formula formula, float* values) {
  float& x = values[in_block()];
  if (formula == Formula::square_less_one) x = x * x - 1;
  if (formula == Formula::rounded_square_less_one) x = kernels::cuda::rounded_product(x, x) - 1;
  if (formula == Formula::exp) x = std::exp(x);
}

}  // namespace

std::span<const PlantedFault> planted_faults() { return faults; }

cudaError_t launch_kernel(void (*kernel)(Scene), Scene scene, cudaStream_t stream, dim3 grid, dim3 block,
                          std::size_t shared_bytes) {
  const cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, scene);
}

cudaError_t evaluate(Formula formula, float* values, int count, cudaStream_t stream) {
  const cudaLaunchConfig_t config = {1, dim3(count), 0, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, evaluate_at_thread, formula, values);
}

}  // namespace weft::emulator
