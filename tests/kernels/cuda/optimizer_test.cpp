#include "emulator/counters.hpp"
#include "kernels/cuda/parity.hpp"
#include "weft/nn/optim/adam.hpp"

namespace weft::test {
namespace {

Parameters parameters_of_many_sizes(int count, DType dtype) {
  Parameters parameters;
  for (int i = 0; i < count; ++i) parameters.emplace_back(sample({i % 50 == 7 ? 2500 + i : 1 + i % 9}, dtype));
  return parameters;
}

// Every other gradient is a misaligned view.
Gradients random_gradients(const Parameters& parameters) {
  Tape tape;
  Arrays outputs, cotangents;
  for (const Parameter& parameter : parameters) {
    outputs.push_back(parameter.value());
    const GpuArray cotangent = sample(outputs.back().shape(), outputs.back().dtype());
    cotangents.push_back(outputs.size() % 2 == 0 && outputs.size() != 8 ? misaligned(cotangent) : cotangent);
  }
  return tape.pullback(outputs, cotangents);
}

GPU_TEST(CudaAdam, TakesMoreSlotsThanOneLaunchHolds) {
  for (const DType dtype : float_dtypes) {
    for (const int count : {1, 128, 300}) {
      EXPECT_TRUE(as_on_cpu(rounding(dtype),
                            [&] {
                              const Parameters parameters = parameters_of_many_sizes(count, dtype);
                              nn::Adam adam(parameters, {.lr = 0.1, .weight_decay = 0.01});
                              for (int step = 0; step < 2; ++step) adam.step(random_gradients(parameters));
                              return Arrays(parameters.begin(), parameters.end());
                            }))
          << dtype << ", " << count << " slots";
    }
  }
}

GPU_TEST(CudaAdam, StepsAHundredParametersInOneLaunch) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator counts launches";
  if (!emulator::takes_large_arguments()) GTEST_SKIP() << "CUDA 12.0 takes more launches";
  const Parameters parameters = parameters_of_many_sizes(100, DType::float32);
  nn::Adam adam(parameters);
  adam.step(random_gradients(parameters));
  const Gradients gradients = random_gradients(parameters);
  const emulator::Counters used = emulator::count([&] { adam.step(gradients); });
  EXPECT_EQ(used.launches, 1);
  EXPECT_EQ(used.uploads + used.downloads + used.synchronizations, 0);
}

}  // namespace
}  // namespace weft::test
