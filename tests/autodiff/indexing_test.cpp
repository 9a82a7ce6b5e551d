#include "array/raw.hpp"
#include "emulator/counters.hpp"
#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Gather, TakesEmptyArrays) {
  const GpuArray index = array({2, 4, 6}), no_index = zeros({0}, DType::int64);
  EXPECT_EQ(gather(zeros({32, 0}), index).shape(), (Shape{3, 0}));
  EXPECT_EQ(gather(zeros({0, 32}), index, 1).shape(), (Shape{0, 3}));
  EXPECT_EQ(gather(zeros({0, 5}), no_index).shape(), (Shape{0, 5}));
  EXPECT_TRUE(same(grad([&](const GpuArray& x) { return sum(gather(x, no_index)); }, ones({4, 2})), zeros({4, 2})));
}

DEVICE_TEST(Gather, TakesAHostIndexAfterABadOne) {
  const GpuArray source = reshape(arange(6, DType::float32), {3, 2});
  EXPECT_ERROR(IndexError, gather(source, array({0, 7})), "gather", "7", "3");
  EXPECT_ERROR(IndexError, gather(source, arange(3) + 1), "3");
  const GpuArray rows = gather(source, array({2, 0}, Device::cpu()));
  EXPECT_EQ(rows.device(), source.device());
  EXPECT_TRUE(holds(rows, {2, 2}, {4, 5, 0, 1}));
}

GPU_TEST(Gather, BringsAGpuIndexToASourceOnTheCpu) {
  const GpuArray source = array({5, 6, 7}, Device::cpu());
  const GpuArray rows = gather(source, arange(2) + 1);
  EXPECT_EQ(rows.device(), Device::cpu());
  EXPECT_TRUE(holds(rows, {2}, {6, 7}));
  EXPECT_ERROR(IndexError, gather(source, arange(3) + 1), "3");
}

DEVICE_TEST(Gather, AddsUpTheGradientsOfRepeatedIndices) {
  const auto picked = [](const GpuArray& x) { return sum(gather(x, array({0, 2, 0}))); };
  EXPECT_TRUE(holds(grad(picked, ones({4})), {4}, {2, 0, 1, 0}));
}

DEVICE_TEST(Gather, AddsUpTheGradientsOfIndicesOfDifferentRank) {
  const auto twice = [](const GpuArray& x) {
    return sum(gather(x, array({0, 1}))) + sum(gather(x, array({1, 1, 2, 1}, {2, 2})));
  };
  EXPECT_TRUE(holds(grad(twice, ones({4, 1})), {4, 1}, {1, 4, 1, 0}));
}

DEVICE_TEST(Gather, HasSecondDerivativesWithATableOfIndices) {
  const GpuArray table = reshape(array({1, 0, 2, 2}), {2, 2});
  EXPECT_TRUE(passed(gradcheck([&](const Arrays& in) { return tanh(gather(in[0], table, 1)); },
                               {randn({2, 3, 4}, DType::float64)}, {.order = 2})));
}

DEVICE_TEST(Gather, PassesNoGradientThroughAnIndexFromArgmax) {
  const auto best = [](const GpuArray& x) { return sum(gather(x, argmax(x, 0, true)) * 3); };
  EXPECT_TRUE(holds(grad(best, array({1.0, 5.0, 2.0})), {3}, {0, 3, 0}));
}

DEVICE_TEST(Scatter, LeavesZeroInASlotThatGetsNothing) {
  const GpuArray x = array({-0.1, -0.2, -0.3}), index = array({0, 1, 0});
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(scatter(x, index, 3, Reduce::max), {3}, {-0.1, -0.2, 0}));
    EXPECT_TRUE(holds(scatter(-x, index, 3, Reduce::min), {3}, {0.1, 0.2, 0}));
    EXPECT_TRUE(holds(scatter(x, index, 3, Reduce::mean), {3}, {-0.2, -0.2, 0}, 1e-15));
    EXPECT_TRUE(holds(scatter(array({-inf}), array({1}), 2, Reduce::max), {2}, {0, -inf}));
  }
}

DEVICE_TEST(Scatter, OfAnEmptyAxisGivesZeros) {
  for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max, Reduce::min}) {
    EXPECT_TRUE(same(scatter(ones({4, 5, 0}), arange(0), 6, reduce, 2), zeros({4, 5, 6})));
  }
}

DEVICE_TEST(Scatter, SharesTheGradientAmongTiesEvenAtZero) {
  const auto best = [](const GpuArray& x) { return sum(scatter(x, array({0, 0, 0, 2}), 3, Reduce::max)); };
  EXPECT_TRUE(holds(grad(best, array({0.0, -1.0, 0.0, 0.0})), {4}, {0.5, 0, 0.5, 1}));
}

DEVICE_TEST(Scatter, SumsIntoAHub) {
  const Index count = 100000;
  const Host x = Dice().numbers({count, 3}, DType::float32);
  const Host index = tabulate({count}, [](const Position& at) { return at[0] % 50 == 0 ? at[0] % 7 : 3; });
  const auto slot = [&](const Position& at) { return Position{index.index_at({at[0]}), at[1]}; };
  const GpuArray source = laid_out(x, DType::float32), ids = laid_out(index, DType::int64);
  EXPECT_TRUE(matches(scatter(source, ids, 8), fold_into({8, 3}, x, slot, sum_of)));
  EXPECT_TRUE(matches(scatter(source, ids, 8, Reduce::min), fold_into({8, 3}, x, slot, min_of)));
}

DEVICE_TEST(Scatter, UsesOneIndexWithSeveralSizesAndViews) {
  const GpuArray index = array({2, 0, 2, 1}), x = array({1.0, 2.0, 4.0, 8.0});
  EXPECT_TRUE(holds(scatter(x, index, 3), {3}, {2, 8, 5}));
  EXPECT_TRUE(holds(scatter(x, index, 5), {5}, {2, 8, 5, 0, 0}));
  EXPECT_TRUE(holds(scatter(x, slice(index, 0, -1, -5, -1), 3), {3}, {4, 1, 10}));
  EXPECT_TRUE(holds(scatter(slice(x, 0, 0, 2), slice(index, 0, 0, 2), 3), {3}, {2, 0, 1}));
  EXPECT_TRUE(holds(scatter(slice(x, 0, 0, 2), slice(index, 0, 2, 4), 3), {3}, {0, 2, 1}));
  EXPECT_TRUE(holds(scatter(reshape(x, {2, 2}), transpose(reshape(index, {2, 2})), 3), {3}, {4, 8, 3}));
  EXPECT_ERROR(IndexError, scatter(x, index, 2), "2");
  EXPECT_TRUE(holds(scatter(x, index, 3), {3}, {2, 8, 5}));
}

DEVICE_TEST(IndexBounds, AreForgottenWhenATemporaryIsOverwritten) {
  const GpuArray source = array({10, 11, 12});
  GpuArray index = array({0, 1, 2});
  EXPECT_TRUE(holds(scatter(gather(source, index), index, 3), {3}, {10, 11, 12}));
  index = 2 - std::move(index);
  EXPECT_TRUE(holds(scatter(source, index, 3), {3}, {12, 11, 10}));
  index = std::move(index) + 1;
  EXPECT_ERROR(IndexError, gather(source, index), "index 3");
  index = -std::move(index);
  EXPECT_ERROR(IndexError, gather(source, index), "index -3");
  index = relu(std::move(index));
  EXPECT_TRUE(holds(gather(source, index), {3}, {10, 10, 10}));
}

DEVICE_TEST(IndexBounds, AreNotLeftInStorageThatThePoolHandsOutAgain) {
  const GpuArray source = ones({3}), large = array({Index{5}, Index{5}, Index{5}});
  for (int round = 0; round < 3; ++round) {
    gather(source, arange(3));
    EXPECT_ERROR(IndexError, gather(source, large * 1), "index 5");
  }
}

DEVICE_TEST(IndexBounds, OfAViewAreNotThoseOfTheWhole) {
  const GpuArray source = array({10, 11, 12});
  for (const GpuArray& index : {array({0, 9, 2, -1}), array({0, 9, 2, -1}) * 1}) {
    EXPECT_TRUE(holds(gather(source, slice(index, 0, 0, 4, 2)), {2}, {10, 12}));
    EXPECT_ERROR(IndexError, gather(source, index), "index 9");
    EXPECT_ERROR(IndexError, gather(source, select(index, 0, 3)), "index -1");
    EXPECT_TRUE(holds(gather(source, gather(index, array({2, 0}))), {2}, {12, 10}));
    EXPECT_ERROR(IndexError, gather(source, gather(index, array({2, 1}))), "index 9");
    EXPECT_ERROR(IndexError, gather(source, vcat({arange(2), slice(index, 0, 3, 4)})), "index -1");
  }
}

DEVICE_TEST(IndexBounds, AreSafeWhenTheyArePassedOn) {
  const GpuArray source = array({10, 11, 12});
  EXPECT_ERROR(IndexError, gather(source, arange(4)), "index 3");
  EXPECT_ERROR(IndexError, gather(source, randint(3, 4, {1})), "index 3");
  EXPECT_ERROR(IndexError, gather(source, randint(-1, 0, {1})), "index -1");
  EXPECT_ERROR(IndexError, gather(source, full({1}, 3, DType::int32)), "index 3");
  EXPECT_ERROR(IndexError, gather(source, argmax(arange(4), 0)), "index 3");
  EXPECT_ERROR(IndexError, gather(source, vcat({arange(2), arange(2) + 2})), "index 3");
  EXPECT_ERROR(IndexError, gather(source, cumsum(arange(3), 0)), "index 3");
  EXPECT_ERROR(IndexError, gather(source, scatter(array({2, 2}), array({0, 0}), 1)), "index 4");
  EXPECT_ERROR(IndexError, gather(source, nonzero(arange(4))), "index 3");
  EXPECT_ERROR(IndexError, gather(source, array({Index{1} << 31}).to(DType::int32)), "index 2147483647");
  EXPECT_TRUE(holds(gather(source, argmax(array({0, 5, 0, 0, 0}), 0)), {}, {11}));
}

GPU_TEST(IndexBounds, CostNoReductionOrWaitWhenTheyAreRemembered) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray source = ones({5, 2}), uploaded = array<Index>({4, 0, 2, 2});
  const Fields indices{{"an upload", uploaded},
                       {"a move", array<Index>({4, 0}, Device::cpu()).to(default_device())},
                       {"a host index", array<Index>({4, 0}, Device::cpu())},
                       {"a view", slice(uploaded, 0, 1, 3)},
                       {"gather", gather(uploaded, array({1, 0}))},
                       {"cat", vcat({uploaded, uploaded})},
                       {"argmax", argmax(randn({3, 5}), 1)},
                       {"arange", arange(5)},
                       {"int32", array({4, 0})},
                       {"randint", randint(0, 5, {7})}};
  for (const auto& entry : indices) {
    const emulator::Counters cost = emulator::count([&] { gather(source, entry.second); });
    EXPECT_LE(cost.launches, entry.second.dtype() == DType::int32 ? 2 : 1) << entry.first;  // int32 may be widened
    EXPECT_EQ(cost.synchronizations, 0) << entry.first;
  }
}

GPU_TEST(IndexBounds, AreFoundOnceForAComputedIndex) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray source = ones({5, 2}), index = arange(3) * 2;
  EXPECT_GE(emulator::count([&] { gather(source, index); }).synchronizations, 1);
  const emulator::Counters again = emulator::count([&] { gather(source, index); });
  EXPECT_EQ(again.launches, 1);
  EXPECT_EQ(again.synchronizations, 0);
}

GPU_TEST(Scatter, SortsAnIndexOnce) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray source = ones({4, 2}), index = array({4, 0, 2, 2});
  const emulator::Counters first = emulator::count([&] { scatter(source, index, 5); });
  const emulator::Counters again = emulator::count([&] { scatter(source, index, 5); });
  EXPECT_LT(again.launches, first.launches);
  EXPECT_EQ(again.synchronizations, 0);
}

GPU_TEST(EmptyResults, LaunchNothing) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "needs the emulated GPU";
  const GpuArray empty = zeros({3, 0}), index = array({2, 0, 1}), square = ones({3, 3});
  const auto work = [&] {
    gather(empty, index);
    scatter(empty, index, 4);
    cat({empty, empty}, 0);
    softmax(exp(empty + empty), 0);
    sum(empty, 0);
    matmul(square, empty);
    dropout(rand({0}), 0.5);
  };
  EXPECT_EQ(emulator::count(work).launches, 0);
}

DEVICE_TEST(Put, ReusesStorageThatNothingElseHolds) {
  GpuArray x = zeros({1000, 4});
  const GpuArray row = array({1.0F, 2.0F, 3.0F, 4.0F});
  const void* memory = raw::data(x);
  x = put(std::move(x), 3, row);
  x = put(std::move(x), array({5, 3}), row * 2);
  x = put(std::move(x), {array({6}), array({1})}, 9);
  x = put_slice(std::move(x), 0, Range(7, 8), 1);
  x = scatter_nd(std::move(x), array({8, 2}, {1, 2}), array({5.0F}));
  EXPECT_EQ(raw::data(x), memory);
  EXPECT_TRUE(holds(sum(x[Range(3, 9)], 1), {6}, {20, 0, 20, 9, 4, 5}));

  const GpuArray before = x;
  x = put(std::move(x), 3, 0);
  EXPECT_TRUE(holds(before[3], {4}, {2, 4, 6, 8}));
  EXPECT_ERROR(IndexError, x = put(std::move(x), array({1000}), 0), "put");
  EXPECT_EQ(x.shape(), (Shape{1000, 4}));  // NOLINT(bugprone-use-after-move): a refused call takes nothing
}

DEVICE_TEST(Put, DifferentiatesALoopOverOneArray) {
  const auto doubled = [](const GpuArray& first) {
    GpuArray x = put(zeros({5}), 0, first);
    for (Index i = 1; i < 5; ++i) {
      const GpuArray next = x[i - 1] * 2;
      x = put(std::move(x), i, next);
    }
    return sum(x);
  };
  EXPECT_TRUE(holds(grad(doubled, ones({})), {}, {31}));
}

}  // namespace
}  // namespace weft::test
