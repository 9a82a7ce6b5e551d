// The emulator must refuse each planted fault, say why, and accept its corrected twin.
#include <thread>

#include "emulator/fixture.hpp"
#include "emulator/memory.hpp"
#include "kernels/cuda/radix_sort.hpp"

namespace weft::emulator {
namespace {

using testing::ElementsAre;

class Planted : public Emulator, public testing::WithParamInterface<PlantedFault> {};

TEST_P(Planted, IsCaught) {
  scene.faulty = true;
  EXPECT_REFUSED(launch_kernel(GetParam().kernel, scene, stream), GetParam().complaint);
}

TEST_P(Planted, HasATwinThatPasses) {
  EXPECT_ACCEPTED(launch_kernel(GetParam().kernel, scene, stream));
  std::vector<int> expected(planted_count);
  std::transform(counting.begin(), counting.end(), expected.begin(), GetParam().expected);
  EXPECT_EQ(download(scene.out, planted_count), expected);
}

INSTANTIATE_TEST_SUITE_P(Faults, Planted, testing::ValuesIn(planted_faults().begin(), planted_faults().end()),
                         [](const auto& test) { return test.param.name; });

TEST_F(Emulator, RefusesTheLaunchShapesThatCudaRefuses) {
  const auto idle = [](Scene /*scene*/) {};
  EXPECT_ACCEPTED(launch_kernel(idle, scene, stream, dim3(1, 65535), 1, 0));
  EXPECT_ACCEPTED(launch_kernel(idle, scene, stream, 1, 1024, 48 << 10));
  EXPECT_REFUSED(launch_kernel(idle, scene, stream, 0), "a grid cannot be (0, 1, 1)");
  EXPECT_REFUSED(launch_kernel(idle, scene, stream, dim3(1, 65536)), "a grid cannot be");
  EXPECT_REFUSED(launch_kernel(idle, scene, stream, 1, 0), "a block cannot be");
  EXPECT_REFUSED(launch_kernel(idle, scene, stream, 1, dim3(33, 32)), "a block cannot be");
  EXPECT_REFUSED(launch_kernel(idle, scene, stream, 1, 1, (48 << 10) + 1), "too much shared memory");
  EXPECT_QUEUED(cudaStreamDestroy(stream));
  EXPECT_REFUSED(launch_kernel(idle, scene, stream), "no such stream");
}

TEST_F(Emulator, FailsEveryWaitAfterAFault) {
  scene.faulty = true;
  EXPECT_QUEUED(copy());
  for (int wait = 0; wait < 2; ++wait) EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
  EXPECT_REFUSED(cudaSuccess, "out of bounds");
}

TEST_F(Emulator, ChecksCopies) {
  const auto copy_bytes = [&](void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction) {
    return cudaMemcpyAsync(to, from, bytes, direction, stream);
  };
  const std::size_t bytes = planted_count * sizeof(int);
  EXPECT_REFUSED(copy_bytes(counting.data(), scene.out, bytes, cudaMemcpyDeviceToHost), "uninitialised");
  EXPECT_REFUSED(copy_bytes(scene.out + 1, counting.data(), bytes, cudaMemcpyHostToDevice), "out of bounds");
  EXPECT_REFUSED(copy_bytes(counting.data(), scene.in, bytes, cudaMemcpyHostToDevice), "not host memory");
}

TEST_F(Emulator, RefusesToFreeTwice) {
  EXPECT_ACCEPTED(cudaFree(scene.in));
  EXPECT_REFUSED(cudaFree(scene.in), "not an allocated block");
}

TEST_F(Emulator, ReportsAFullDeviceAndRecovers) {
  void* block = nullptr;
  EXPECT_EQ(cudaMalloc(&block, std::size_t{1} << 50), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_ACCEPTED(cudaMalloc(&block, 100));
}

TEST_F(Emulator, SeesThroughAPool) {
  const std::size_t bytes = planted_count * sizeof(int);
  weft_mark_device_memory(scene.out, bytes - 1, stream);
  EXPECT_REFUSED(copy(), "out of bounds, at offset 508 of a block of 511 bytes");
  weft_mark_device_memory(scene.out, bytes, stream);
  EXPECT_ACCEPTED(copy());
  weft_mark_device_memory(scene.in, 0, stream);
  EXPECT_REFUSED(copy(), "freed");
  weft_mark_device_memory(scene.in, bytes, stream);
  EXPECT_REFUSED(copy(), "uninitialised");
}

TEST_F(Emulator, KeepsDevicesApart) {
  if (cudaSetDevice(1) != cudaSuccess) GTEST_SKIP() << "needs WEFT_EMULATED_GPUS=2";
  EXPECT_REFUSED(copy(), "the stream is of device 0, but device 1 is current");
  scene.out = allocate<int>(planted_count);
  EXPECT_ACCEPTED(cudaSetDevice(0));
  EXPECT_REFUSED(copy(), "memory of another device");
}

TEST_F(Emulator, KillsAHostThatTouchesDeviceMemory) {
  if (!can_close_device_memory()) GTEST_SKIP() << "needs a CPU with protection keys";
  EXPECT_DEATH(*static_cast<volatile int*>(scene.in) = 1, "the host touched device memory");
}

TEST_F(Emulator, HoldsCallersToTheContractOfCublas) {
  cublasHandle_t handle = nullptr;
  EXPECT_ACCEPTED(cublasCreate(&handle));
  auto* a = upload<float>({1, 4, 2, 5, 3, 6});  // [[1, 2, 3], [4, 5, 6]]
  const auto* b = upload<float>({1, 10, 100});
  auto* c = allocate<float>(3);
  const float one = 1, zero = 0;
  const auto multiply = [&](cublasOperation_t operation, int m, int k, int lda, const float& beta, float* out) {
    return cublasSgemm(handle, operation, CUBLAS_OP_N, m, 1, k, &one, a, lda, b, k, &beta, out, m);
  };
  EXPECT_ACCEPTED(cublasSetStream(handle, stream));
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, 2, 3, 1, zero, c), "the leading dimension of A is 1");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, 2, 3, 3, zero, c), "out of bounds");
  EXPECT_REFUSED(multiply(CUBLAS_OP_T, 2, 3, 2, zero, c), "the leading dimension of A is 2");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, 2, 3, 2, one, c), "uninitialised");
  EXPECT_REFUSED(multiply(CUBLAS_OP_N, 2, 3, 2, zero, a), "C overlaps");
  std::thread([&] { EXPECT_REFUSED(multiply(CUBLAS_OP_N, 2, 3, 2, zero, c), "no context"); }).join();
  EXPECT_ACCEPTED(multiply(CUBLAS_OP_N, 2, 3, 2, zero, c));
  EXPECT_THAT(download(c, 2), ElementsAre(321, 654));
  EXPECT_ACCEPTED(multiply(CUBLAS_OP_T, 3, 2, 2, zero, c));
  EXPECT_THAT(download(c, 3), ElementsAre(41, 52, 63));
  EXPECT_ACCEPTED(cublasDestroy(handle));
}

TEST_F(Emulator, SortsStablyByTheGivenBitsAlone) {
  const kernels::cuda::PairSort sort = {upload<std::uint64_t>({3, 5, 1, 0}),
                                        allocate<std::uint64_t>(4),
                                        upload<std::int64_t>({0, 1, 2, 3}),
                                        allocate<std::int64_t>(4),
                                        4,
                                        2};
  std::size_t bytes = 0;
  EXPECT_ACCEPTED(radix_sort(sort, nullptr, bytes, stream));
  EXPECT_REFUSED(radix_sort(sort, allocate<char>(bytes - 1), bytes, stream), "out of bounds");
  EXPECT_ACCEPTED(radix_sort(sort, allocate<char>(bytes), bytes, stream));
  EXPECT_THAT(download(sort.sorted_values, 4), ElementsAre(3, 1, 2, 0));
}

}  // namespace
}  // namespace weft::emulator
