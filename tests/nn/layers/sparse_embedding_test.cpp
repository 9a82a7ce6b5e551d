#include "support/host.hpp"
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

Gradients of_sum(const nn::Embedding& table, const GpuArray& ids) {
  Tape tape;
  return tape.gradients(sum(table(ids)));
}

// The values are those of PyTorch's SparseAdam.
DEVICE_TEST(SparseEmbedding, AdamMovesOnlyTheRowsOfAStep) {
  const Parameter weight(zeros({3, 1}));
  const nn::Embedding table(weight, {.padding_idx = 0, .sparse = true});
  nn::Adam adam({weight}, {.lr = 0.1});
  adam.step(of_sum(table, array({0, 1, 1})));
  EXPECT_TRUE(holds(weight, {3, 1}, {0, -0.1, 0}, 1e-6));
  for (const GpuArray& ids : {array({2}), array({0, 0}), arange(0)}) {
    adam.step(of_sum(table, ids));
    EXPECT_TRUE(holds(weight, {3, 1}, {0, -0.1, -0.074414}, 1e-6));
  }
}

DEVICE_TEST(SparseEmbedding, EpsIsAddedBeforeTheBiasIsCorrected) {
  const Parameter weight(zeros({1, 1}, DType::float64));
  nn::Adam({weight}, {.lr = 1, .beta2 = 0.75, .eps = 0.5})
      .step(of_sum(nn::Embedding(weight, {.sparse = true}), array({0})));
  EXPECT_TRUE(holds(weight, {1, 1}, {-0.5}, 1e-13));  // sqrt(1/4) / (sqrt(1/4) + eps)
}

DEVICE_TEST(SparseEmbedding, GradientsAddUpClipAndStaySparse) {
  const Parameter weight(ones({4, 1}));
  const nn::Embedding table(weight, {.sparse = true});
  const Gradients both =
      (of_sum(table, array({3, 0, 3})) + of_sum(table, make({0, 0, 3, 3}, {2, 2}, DType::int32))) * 2;
  EXPECT_TRUE(holds(both[weight], {4, 1}, {6, 0, 0, 8}));
  EXPECT_TRUE(holds(nn::grad_norm(both), {}, {10}, 1e-6));
  EXPECT_TRUE(holds(nn::clip_grad_value(both, 7)[weight], {4, 1}, {6, 0, 0, 7}));
  nn::SGD({weight}, {.lr = 1, .weight_decay = 1}).step(nn::clip_grad_norm(both, 5));
  EXPECT_TRUE(holds(weight, {4, 1}, {-3, 1, 1, -4}, 1e-6));
}

DEVICE_TEST(SparseEmbedding, AnotherUseMakesTheGradientDense) {
  const Parameter weight(ones({3, 1}));
  const nn::Embedding table(weight, {.sparse = true});
  Tape tape;
  const Gradients gradients = tape.gradients(sum(table(array({2}))) + sum(table(array({2, 1}))) + sum(weight));
  nn::SGD({weight}, {.lr = 1}).step(gradients);
  EXPECT_TRUE(holds(weight, {3, 1}, {0, -1, -2}));
}

DEVICE_TEST(SparseEmbedding, HasHigherAndBatchedGradients) {
  nn::Embedding table(4, 2, {.sparse = true});
  table.to(DType::float64);
  const auto looked_up = [&](const Arrays&) { return sin(table(array({3, 1, 3}))); };
  EXPECT_TRUE(passed(gradcheck(table, looked_up, {}, {.order = 2})));
  const auto of_sample = [&](const Arrays& ids) {
    return select(of_sum(table, ids[0])[table.parameter("weight")], 1, 0);
  };
  EXPECT_TRUE(holds(vmap(of_sample, {make({1, 1, 3, 0}, {2, 2}, DType::int64)}), {2, 4}, {0, 2, 0, 0, 1, 0, 0, 1}));
}

DEVICE_TEST(SparseEmbedding, RepeatedRowsDoNotPileUp) {
  const Parameter weight(zeros({10, 64}));
  const nn::Embedding table(weight, {.sparse = true});
  const GpuArray ids = tile(arange(5), {4});
  const MemoryMeter meter;
  Gradients total;
  for (int batch = 0; batch < 60; ++batch) total += of_sum(table, ids);
  Tape tape;
  GpuArray loss = zeros({});
  for (int step = 0; step < 60; ++step) loss += sum(table(ids));
  total += tape.gradients(loss);
  EXPECT_LT(meter.peak_bytes(), 30 * ids.size() * 64 * 4);
  nn::SGD({weight}, {.lr = 1}).step(total);
  EXPECT_TRUE(holds(select(weight, 1, 0), {10}, {-480, -480, -480, -480, -480, 0, 0, 0, 0, 0}));
}

DEVICE_TEST(SparseEmbedding, AStepCostsItsRows) {
  const nn::Embedding table(50'000, 4, {.sparse = true});
  nn::Adam adam(table.parameters());
  adam.step(of_sum(table, array({1})));
  const MemoryMeter meter;
  adam.step(nn::clip_grad_norm(of_sum(table, randint(0, 50'000, {20})), 1));
  EXPECT_LT(meter.peak_bytes(), 50'000);
}

}  // namespace
}  // namespace weft::test
