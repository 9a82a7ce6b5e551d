// Loops whose steps must cost what they touch, and not the whole.
#include "support/host.hpp"
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(LinearCost, PutReusesStorageThatNothingElseHolds) {
  GpuArray x = zeros({300, 100});
  const GpuArray before = x, row = ones({100});
  x = put(std::move(x), 0, row);
  const MemoryMeter meter;
  x = put(std::move(x), 7, row);
  x = put(std::move(x), array({8, 9}), 2);
  x = put_slice(std::move(x), 0, Range(20, 21), 3);
  x = put_along_axis(std::move(x), full({1, 100}, 30, DType::int64), 4, 0);
  EXPECT_LT(meter.peak_bytes(), x.size());
  EXPECT_EQ(sum(x).item<double>(), 1300);
  EXPECT_EQ(sum(before).item<double>(), 0);
}

DEVICE_TEST(LinearCost, APassOverAFewNodesOfAPersistentTape) {
  Tape tape({.persistent = true});
  const GpuArray shared = tape.watch(full({}, 3)), unused = tape.watch(ones({}));
  Arrays inputs, outputs;
  for (int i = 0; i < 100; ++i) {
    const Arrays halves = split(inputs.emplace_back(tape.watch(full({2}, i))), {1, 1});
    outputs.push_back(sum(square(halves[1]) * shared) + shared);
  }
  for (const int i : {0, 42, 99}) {
    const Gradients gradients = tape.gradients(outputs[i], {unused, inputs[i], shared});
    EXPECT_TRUE(holds(gradients[inputs[i]], {2}, {0, 6.0 * i}));
    EXPECT_TRUE(holds(gradients[shared], {}, {i * i + 1.0}));
    EXPECT_TRUE(holds(tape.gradients(outputs[i])[shared], {}, {i * i + 1.0}));
    EXPECT_TRUE(holds(tape.gradients(shared)[inputs[i]], {2}, {0, 0}));
    EXPECT_TRUE(holds(gradients[unused], {}, {0}));
    EXPECT_TRUE(holds(tape.gradients(outputs[i], {inputs[i]})[inputs[i]], {2}, {0, 6.0 * i}));
  }
}

}  // namespace
}  // namespace weft::test
