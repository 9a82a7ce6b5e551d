#include "emulator/counters.hpp"
#include "kernels/cuda/parity.hpp"

namespace weft::test {
namespace {

constexpr DType one_of_each_size[] = {DType::uint8, DType::float32, DType::float64};

GpuArray flattened(const GpuArray& x) { return reshape(x, {-1}); }

Arrays samples(int count, const Shape& shape, DType dtype = DType::float32) {
  Arrays parts(count);
  for (GpuArray& part : parts) part = sample(shape, dtype);
  return parts;
}

GPU_TEST(CudaCopies, TransposeInTiles) {
  for (const DType dtype : one_of_each_size) {
    EXPECT_TRUE(as_on_cpu(0, [&] {
      return Arrays{flattened(transpose(sample({15, 40}, dtype))), flattened(transpose(sample({32, 64}, dtype))),
                    flattened(transpose(sample({301, 270}, dtype))),
                    flattened(transpose(sample({3, 33, 17}, dtype), {0, 2, 1})),
                    flattened(transpose(slice(sample({20, 50}, dtype), 1, 1, 40)))};
    })) << dtype;
  }
}

GPU_TEST(CudaCopies, CatMovesWordsOfEverySize) {
  for (const DType dtype : one_of_each_size) {
    for (const Index inner : {1, 2, 3, 4, 8, 16}) {
      EXPECT_TRUE(as_on_cpu(0,
                            [&] {
                              const GpuArray a = sample({3, 1, inner}, dtype), b = sample({3, 700, inner}, dtype);
                              return Arrays{cat({a, b, a}, 1), cat({b, b}, 0), cat({b, b}, 2),
                                            cat({a, misaligned(b)}, 1),
                                            cat({slice(b, 1, 1, 5), slice(b, 1, 8, 12)}, 1)};
                            }))
          << dtype << ", inner " << inner;
    }
  }
}

GPU_TEST(CudaCopies, CatReadsStridedParts) {
  for (const DType dtype : one_of_each_size) {
    EXPECT_TRUE(as_on_cpu(0, [&] {
      const GpuArray x = sample({4, 6, 8}, dtype);
      return Arrays{cat({x, slice(x, 1, 5, 0, -2)}, 1), cat({x, slice(x, 0, 3, -5, -1)}, 1),
                    cat({x, transpose(sample({8, 5, 4}, dtype))}, 1),
                    cat({x, broadcast_to(sample({6, 1}, dtype), {4, 6, 8})}, 1)};
    })) << dtype;
  }
}

GPU_TEST(CudaCopies, CatTakesMorePartsThanOneLaunchHolds) {
  for (const int count : {8, 9, 256, 257, 600}) {
    EXPECT_TRUE(as_on_cpu(0,
                          [&] {
                            Arrays parts = samples(count, {3, 1, 4});
                            const GpuArray stacked = stack(parts, 3);
                            parts[count / 2] = sample({3, 500, 4});
                            return Arrays{stacked, cat(parts, 1)};
                          }))
        << count << " parts";
  }
}

GPU_TEST(CudaCopies, CatOfHundredsTakesTwoLaunches) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator counts launches";
  if (!emulator::takes_large_arguments()) GTEST_SKIP() << "CUDA 12.0 takes more launches";
  const Arrays parts = samples(512, {4, 1, 8});
  const emulator::Counters used = emulator::count([&] { cat(parts, 1); });
  EXPECT_EQ(used.launches, 2);
  EXPECT_EQ(used.uploads + used.downloads + used.synchronizations, 0);
}

}  // namespace
}  // namespace weft::test
