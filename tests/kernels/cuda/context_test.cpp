#include <future>

#include "emulator/counters.hpp"
#include "kernels/backend.hpp"
#include "kernels/copies.hpp"
#include "kernels/cuda/parity.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/recurrent.hpp"

namespace weft::test {
namespace {

GpuArray mixed_work(const GpuArray& x) {
  const GpuArray index = randint(0, 5, {x.size(0)}, x.device());
  return scatter(softmax(matmul(x, transpose(x))), index, 5) + sum(x);
}

GPU_TEST(CudaContext, ServesSeveralThreads) {
  const auto work = [](int number) {
    seed(number);
    Values results;
    for (int round = 0; round < 20; ++round) results.push_back(sum(mixed_work(sample({70, 9}))).item<double>());
    return results;
  };
  std::vector<std::future<Values>> threads(4);
  for (int number = 0; number < 4; ++number) threads[number] = std::async(std::launch::async, work, number);
  for (int number = 0; number < 4; ++number) EXPECT_EQ(threads[number].get(), work(number));
}

GPU_TEST(CudaContext, MultipliesAsAThreadsFirstCall) {
  const GpuArray x = sample({4, 4});
  matmul(x, x);  // leaves a block in the pool, so that the thread allocates nothing
  const GpuArray product = std::async(std::launch::async, [&] { return matmul(x, x); }).get();
  EXPECT_TRUE(same(product, matmul(x, x)));
}

GPU_TEST(CudaContext, UploadsMoreThanItsStagingBufferHolds) {
  for (const Index length : {100'001, 200'000}) {  // through the buffer, and past it
    Arrays uploaded;
    for (Index i = 0; i < 12; ++i) uploaded.push_back(array(std::vector<Index>(length, i)));
    for (Index i = 0; i < 12; ++i) EXPECT_EQ(uploaded[i].to_vector<Index>(), std::vector<Index>(length, i));
  }
}

GPU_TEST(CudaContext, StaysUsableWhenMemoryRunsOut) {
  EXPECT_ERROR(OutOfMemory, rand({Index{1} << 42}), "gpu:0");
  EXPECT_TRUE(as_on_cpu(rounding(DType::float64), [] { return Arrays{mixed_work(sample({70, 9}, DType::float64))}; }));
}

GPU_TEST(CudaContext, UsesASecondGpu) {
  if (gpu_count() < 2) GTEST_SKIP() << "needs two GPUs; the emulator has them in the run named two_emulated_gpus";
  set_default_device(Device::gpu(1));
  EXPECT_TRUE(as_on_cpu(rounding(DType::float64), [] { return Arrays{mixed_work(sample({70, 9}, DType::float64))}; }));
  EXPECT_TRUE(holds(array({1, 2}).to(Device::gpu(0)) + 1, {2}, {2, 3}));
  if (emulator::is_loaded()) {
    EXPECT_TRUE(holds(array({1, 2}) + 1, {2}, {2, 3}));
    EXPECT_EQ(emulator::chosen_device(), 0);
  }
}

GPU_TEST(CudaContext, ShowsTheEmulatorWhatThePoolHides) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "real hardware does not notice";
  const kernels::Backend& gpu = kernels::backend(default_device());
  Index* block = nullptr;
  const auto write = [&](Index count) {
    gpu.copies.iota(count, block);
    synchronize();
  };
  {
    const kernels::Scratch<Index> scratch(gpu.pool, 3);
    block = scratch.data();
    EXPECT_ERROR(DeviceError, write(4), "Iota", "out of bounds, at offset 24 of a block of 24 bytes");
    emulator::recover();
    write(3);
  }
  EXPECT_ERROR(DeviceError, write(3), "freed");
  emulator::recover();
  const kernels::Scratch<Index> recycled(gpu.pool, 3);
  Index first = 0;
  EXPECT_EQ(recycled.data(), block);
  EXPECT_ERROR(DeviceError, gpu.memory.download(&first, block, sizeof(first)), "uninitialised");
  emulator::recover();
}

// Each launch and each call of cuBLAS, cuDNN and CUB in turn finds that the cache holds the memory that it needs.
GPU_TEST(CudaContext, GivesItsCacheToACallThatLacksMemory) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator can starve one call";
  const nn::Conv1d convolution(2, 2, 2);
  const nn::LSTM lstm(2, 2);
  const GpuArray x = sample({3, 2, 3});
  const auto work = [&] {
    Tape tape;
    const GpuArray y = reshape(lstm(convolution(x)).output, {6, 2});
    const Gradients gradients = tape.gradients(sum(scatter(matmul(y, transpose(y)), argmax(y, 1), 2)));
    return values(vcat({flatten(gradients[lstm.parameters()[0]]), flatten(gradients[convolution.parameters()[0]])}));
  };
  const Values expected = work();
  const Index calls = emulator::count(work).launches;
  for (Index call = 0; call < calls; ++call) {
    zeros({10'000});  // a size that only the cache holds
    emulator::starve(call);
    EXPECT_EQ(work(), expected) << "call " << call;
  }
  release_cached_memory(x.device());
  emulator::starve(0);
  EXPECT_ERROR(OutOfMemory, matmul(x[0], transpose(x[0])), "cuBLAS");
  emulator::starve(-1);
}

GPU_TEST(CudaContext, ReachesBeyondTwoBillionElements) {
  if (emulator::is_loaded() && std::getenv("WEFT_EMULATED_MEBIBYTES") == nullptr) {
    GTEST_SKIP() << "on the emulator it takes minutes, 11 GB and WEFT_EMULATED_MEBIBYTES=3000";
  }
  const Index rows = (Index{1} << 21) + 1, width = 1024;
  const GpuArray last_row = (arange(rows) == rows - 1).to(DType::uint8);
  const GpuArray x = reshape(last_row, {rows, 1}) + (arange(width) == 5).to(DType::uint8);
  EXPECT_EQ(argmax(reshape(x, {-1}), 0).item<Index>(), (rows - 1) * width + 5);
  EXPECT_TRUE(holds(sum(gather(x, array({rows - 2, rows - 1})), 1), {2}, {1, 1 + width}));
}

}  // namespace
}  // namespace weft::test
