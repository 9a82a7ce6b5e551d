// Weft beside a program that queues work on the GPU itself.
#include <cuda_runtime_api.h>

#include "emulator/counters.hpp"
#include "support/test.hpp"
#include "weft/dlpack.hpp"

namespace weft::test {
namespace {

using Floats = std::vector<float>;
constexpr Index length = 4096;
constexpr std::size_t bytes = length * sizeof(float);

void must(cudaError_t status) {
  if (status != cudaSuccess) throw DeviceError(cudaGetErrorString(status));
}

// The program's own memory on the GPU.
std::shared_ptr<float> device_floats(Index count) {
  void* block = nullptr;
  must(cudaMalloc(&block, count * sizeof(float)));
  return {static_cast<float*>(block), [](float* floats) {
            cudaDeviceSynchronize();
            cudaFree(floats);
          }};
}

// A stream that CUDA orders with no other.
std::shared_ptr<CUstream_st> side_stream() {
  cudaStream_t stream = nullptr;
  must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

// Keeps a stream busy for some milliseconds, so that a race is lost. The emulator is late by itself.
void delay(cudaStream_t stream) {
  if (emulator::is_loaded()) return;
  constexpr Index half = 1 << 26;
  static const auto& ballast = *new auto(device_floats(2 * half));
  must(cudaMemcpy(ballast.get(), Floats(half).data(), half * sizeof(float), cudaMemcpyHostToDevice));
  for (int i = 0; i < 100; ++i) {
    must(cudaMemcpyAsync(ballast.get() + half, ballast.get(), half * sizeof(float), cudaMemcpyDeviceToDevice, stream));
  }
}

void write(void* to, float value) { must(cudaMemcpy(to, Floats(length, value).data(), bytes, cudaMemcpyHostToDevice)); }

Floats read(const void* from) {
  Floats found(length);
  must(cudaMemcpy(found.data(), from, bytes, cudaMemcpyDeviceToHost));
  return found;
}

GPU_TEST(Streams, AFillDoesNotOvertakeTheReadersOfARecycledBlock) {
  GpuArray x = ones({length});
  const void* block = data_of<float>(x);
  delay(cuda_stream(x.device()));
  const GpuArray doubled = x * 2;
  x = GpuArray();
  const GpuArray filled = make_array({length}, DType::float32, doubled.device(), [](void* to) { write(to, 7); });
  ASSERT_EQ(data_of<float>(filled), block);
  EXPECT_EQ((doubled + filled).to_vector<float>(), Floats(length, 9));
}

GPU_TEST(Streams, TheDefaultStreamSeesWeftsResults) {
  delay(cuda_stream(default_device()));
  const GpuArray x = full({length}, 3) * 2;
  EXPECT_EQ(read(data_of<float>(x)), Floats(length, 6));
}

GPU_TEST(Streams, WrappedMemoryMayChangeBetweenUses) {
  const auto mine = device_floats(length);
  const GpuArray x = wrap(mine.get(), {length}, default_device());
  write(mine.get(), 1);
  delay(cuda_stream(x.device()));
  const GpuArray first = x * 10;
  write(mine.get(), 2);
  EXPECT_EQ((first + x).to_vector<float>(), Floats(length, 12));
}

// `overwrite` gets the last handle of an array that a consumer has let go of, but is still reading.
void expect_consumer_is_spared(const std::function<GpuArray(GpuArray)>& overwrite) {
  const auto theirs = device_floats(length);
  const auto stream = side_stream();
  GpuArray x = ones({length});
  DLManagedTensor* managed = to_dlpack(x);
  const void* block = managed->dl_tensor.data;
  delay(stream.get());
  must(cudaMemcpyAsync(theirs.get(), block, bytes, cudaMemcpyDeviceToDevice, stream.get()));
  managed->deleter(managed);
  const GpuArray next = overwrite(std::move(x));
  ASSERT_EQ(data_of<float>(next), block);
  EXPECT_EQ(next.to_vector<float>(), Floats(length, 5));
  must(cudaStreamSynchronize(stream.get()));
  EXPECT_EQ(read(theirs.get()), Floats(length, 1));
}

GPU_TEST(Streams, AnExportedBlockIsRecycledOnlyAfterItsConsumer) {
  expect_consumer_is_spared([](GpuArray x) {
    x = GpuArray();
    return full({length}, 5);
  });
}

GPU_TEST(Streams, AnExportedBlockIsWrittenInPlaceOnlyAfterItsConsumer) {
  expect_consumer_is_spared([](GpuArray x) { return std::move(x) * 5; });
}

GPU_TEST(Streams, AnImportWaitsForItsProducer) {
  const auto source = device_floats(length), theirs = device_floats(length);
  const auto stream = side_stream();
  write(source.get(), 4);
  write(theirs.get(), 0);
  synchronize();
  delay(stream.get());
  must(cudaMemcpyAsync(theirs.get(), source.get(), bytes, cudaMemcpyDeviceToDevice, stream.get()));
  std::int64_t extent = length;
  DLManagedTensor managed{{theirs.get(), {kDLCUDA, 0}, 1, {kDLFloat, 32, 1}, &extent, nullptr, 0}, nullptr, nullptr};
  EXPECT_EQ((from_dlpack(&managed) + 1).to_vector<float>(), Floats(length, 5));
}

TEST(StreamsWithoutAGpu, AreRefused) {
  if (gpu_count() > 0) GTEST_SKIP() << "there is a GPU";
  EXPECT_ERROR(DeviceError, cuda_stream(Device::gpu()), "no gpu:0");
}

}  // namespace
}  // namespace weft::test
