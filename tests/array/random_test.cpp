// The statistical bounds are five standard deviations.
#include <cmath>
#include <set>
#include <thread>

#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

constexpr Index sample_size = 100000;

// Pearson's test that each of `bins` whole numbers is as frequent as the others.
void expect_uniform(const Values& draws, int bins) {
  Values counts(bins);
  for (const double draw : draws) {
    ASSERT_TRUE(draw >= 0 && draw < bins) << draw;
    ++counts[static_cast<std::size_t>(draw)];
  }
  const double expected = static_cast<double>(draws.size()) / bins;
  double chi_squared = 0;
  for (const double count : counts) chi_squared += (count - expected) * (count - expected) / expected;
  EXPECT_NEAR(chi_squared, bins - 1, 5 * std::sqrt(2.0 * (bins - 1)));
}

// That values in [0, 1) are uniform, alone and in pairs at several distances.
void expect_uniform_and_independent(const Host& draws) {
  expect_uniform(map(draws, [](double draw) { return draw * 100; }).values, 100);
  for (const std::size_t lag : {1, 2, 4, 256}) {
    Values cells;
    for (std::size_t i = 0; i + lag < draws.values.size(); ++i) {
      if (i / lag % 2 == 0) cells.push_back(std::floor(draws.values[i] * 8) * 8 + draws.values[i + lag] * 8);
    }
    expect_uniform(cells, 64);
  }
}

DEVICE_TEST(Random, RandIsUniform) {
  for (const DType dtype : float_dtypes) {
    const GpuArray draws = rand({sample_size}, dtype);
    EXPECT_EQ(draws.dtype(), dtype);
    expect_uniform_and_independent(on_host(draws));
  }
}

DEVICE_TEST(Random, RandnIsStandardNormal) {
  for (const DType dtype : float_dtypes) {
    const Host draws = on_host(randn({sample_size}, dtype));
    expect_uniform_and_independent(map(draws, [](double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }));
    const double error = 5 / std::sqrt(static_cast<double>(sample_size));
    EXPECT_NEAR(mean_of(map(draws, [](double z) { return z * z; }).values), 1, error * std::sqrt(2.0));
    EXPECT_NEAR(mean_of(map(draws, [](double z) { return std::pow(z, 4); }).values), 3, error * std::sqrt(96.0));
  }
}

DEVICE_TEST(Random, Float64HasMoreBitsThanFloat32) {
  const GpuArray draws = rand({100}, DType::float64);
  EXPECT_FALSE(near(draws.to(DType::float32), draws, 1e-10));
}

DEVICE_TEST(Random, RandintIsUniformOverAnyRange) {
  expect_uniform(map(on_host(randint(-30, 41, {sample_size})), [](double draw) { return draw + 30; }).values, 71);
  // A range of three quarters of 2^64 shows a bias from taking remainders.
  const Index half = Index{3} << 61;
  const auto to_bins = [&](double draw) { return (draw / static_cast<double>(half) + 1) * 30; };
  expect_uniform(map(on_host(randint(-half, half, {sample_size})), to_bins).values, 60);
  EXPECT_TRUE(same(randint(5, 6, {2}), full({2}, 5, DType::int64)));
}

DEVICE_TEST(Random, DropoutDropsIndependentlyWithItsProbability) {
  const auto count = static_cast<double>(sample_size);
  for (const double p : {0.02, 0.6}) {
    const Values first = values(dropout(ones({sample_size}, DType::float64), p));
    const Values second = values(dropout(ones({sample_size}, DType::float64), p));
    double dropped = 0, with_neighbour = 0, twice = 0;
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (first[i] != 0) {
        ASSERT_NEAR(first[i], 1 / (1 - p), 1e-14);
        continue;
      }
      ++dropped;
      with_neighbour += first[i ^ 1] == 0 ? 1 : 0;
      twice += second[i] == 0 ? 1 : 0;
    }
    EXPECT_NEAR(dropped, count * p, 5 * std::sqrt(count * p * (1 - p)));
    EXPECT_NEAR(twice, dropped * p, 5 * std::sqrt(dropped * p * (1 - p)));
    EXPECT_NEAR(with_neighbour, count * p * p, 10 * std::sqrt(count / 2 * p * p * (1 - p * p)));  // pairs count twice
  }
}

DEVICE_TEST(Random, RepeatsForASeedAndNeverOtherwise) {
  const auto draw = [](std::uint64_t from) {
    seed(from);
    return values(vcat({rand({5}, DType::float64), rand({3}, DType::float64), rand({9}, DType::float64)}));
  };
  EXPECT_EQ(draw(3), draw(3));
  std::set<double> distinct;
  for (const std::uint64_t from : {0ULL, 1ULL, 2ULL, 1ULL << 32, 1ULL << 63}) {
    for (const double value : draw(from)) distinct.insert(value);
  }
  EXPECT_EQ(distinct.size(), 5 * 17);
}

DEVICE_TEST(Random, GivesEachThreadItsOwnStream) {
  const Values expected = values(rand({4}));
  seed(1);
  std::array<Values, 2> unseeded;
  for (Values& drawn : unseeded) {
    std::thread([&] {
      drawn = values(rand({4}));
      seed(1);
      EXPECT_EQ(values(rand({4})), expected);
    }).join();
  }
  EXPECT_NE(unseeded[0], unseeded[1]);
  EXPECT_EQ(values(rand({4})), expected);
}

GPU_TEST(Random, IsTheSameOnBothDevices) {
  const auto draw = [] {
    seed(5);
    return Arrays{rand({1001}),  rand({3, 7}, DType::float64), randint(-5, 1000, {1001}), dropout(ones({1001}), 0.5),
                  randn({1001}), randn({1001}, DType::float64)};
  };
  const Arrays on_the_gpu = draw();
  const OnCpu cpu;
  const Arrays expected = draw();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(near(on_the_gpu[i], expected[i], i < 4 ? 0 : rounding(expected[i].dtype()))) << "draw " << i;
  }
}

DEVICE_TEST(Random, RefusesBadArguments) {
  EXPECT_ERROR(DTypeError, rand({2}, DType::int32), "rand", "int32");
  EXPECT_ERROR(DTypeError, randn({0}, DType::boolean), "randn", "bool");
  EXPECT_ERROR(ShapeError, rand({-2}), "rand", "(-2)");
  EXPECT_ERROR(ValueError, randint(4, 4, {1}), "randint", "4");
  EXPECT_ERROR(ValueError, randint(7, -7, {1}), "randint", "-7");
}

DEVICE_TEST(NewThreads, FollowTheSeed) {
  const auto draws_after = [](int number) {
    seed(number);
    Values draws;
    for (int thread = 0; thread < 2; ++thread) std::thread([&] { draws.push_back(rand({}).item<double>()); }).join();
    draws.push_back(rand({}).item<double>());
    return draws;
  };
  const Values first = draws_after(1), second = draws_after(2);
  EXPECT_EQ(draws_after(1), first);
  std::set<double> all(first.begin(), first.end());
  all.insert(second.begin(), second.end());
  EXPECT_EQ(all.size(), 6);
}

}  // namespace
}  // namespace weft::test
