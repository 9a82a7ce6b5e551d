// The functions of simulation codes, far from the op table's small numbers.
#include <array>
#include <cmath>
#include <numbers>

#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(SpecialFunctions, KeepTheirDigitsOverTheWholeRange) {
  struct Pair {
    const char* name;
    GpuArray (*function)(GpuArray);
    long double (*exact)(long double);
  };
  const Pair pairs[] = {
      {"tan", weft::tan, tanl},       {"asin", weft::asin, asinl},    {"acos", weft::acos, acosl},
      {"atan", weft::atan, atanl},    {"sinh", weft::sinh, sinhl},    {"cosh", weft::cosh, coshl},
      {"asinh", weft::asinh, asinhl}, {"acosh", weft::acosh, acoshl}, {"atanh", weft::atanh, atanhl},
      {"log2", weft::log2, log2l},    {"log10", weft::log10, log10l}, {"lgamma", weft::lgamma, lgammal}};
  Values points{0, inf, -inf, not_a_number};
  for (const double size : {1e-300, 1e-30, 1e-8, 0.3, 0.999, 1.0, 1.001, 7.5, 89.0, 710.0, 2e9, 1e30, 1e300})
    points.insert(points.end(), {size, -size});
  for (const DType dtype : float_dtypes) {
    const GpuArray x = make(points, {points.size()}, dtype);
    for (const auto& [name, function, exact] : pairs) {
      const Values at = values(x), found = values(function(x));
      for (std::size_t i = 0; i < at.size(); ++i) {
        const double expected =
            dtype == DType::float32 ? static_cast<float>(exact(at[i])) : static_cast<double>(exact(at[i]));
        const bool is_same = found[i] == expected || (std::isnan(found[i]) && std::isnan(expected));
        EXPECT_TRUE(is_same || std::abs(found[i] / expected - 1) < rounding(dtype))
            << name << '(' << at[i] << ") in " << dtype << " is " << found[i] << ", not " << expected;
      }
    }
  }
  EXPECT_TRUE(holds(
      hypot(make({3e300, 3e-300, inf}, {3}), make({4e300, 4e-300, not_a_number}, {3})) / make({1e300, 1e-300, 1}, {3}),
      {3}, {5, 5, inf}, 1e-15));
  EXPECT_TRUE(
      holds(grad([](const GpuArray& x) { return sum(asinh(x)); }, make({1e200}, {1})) * 1e200, {1}, {1}, 1e-15));
}

// The values are from Abramowitz and Stegun, section 6.
DEVICE_TEST(SpecialFunctions, DifferentiateLgammaOnBothSidesOfZero) {
  constexpr double gamma = std::numbers::egamma, pi = std::numbers::pi, zeta3 = 1.2020569031595942;
  const double half = -gamma - 2 * std::numbers::ln2;
  const GpuArray x = make({1, 0.5, -0.5}, {3});
  const auto derivative = [](const UnaryFunction& f) {
    return [f](const GpuArray& at) { return grad([&](const GpuArray& y) { return sum(f(y)); }, at); };
  };
  EXPECT_TRUE(holds(derivative(weft::lgamma)(x), {3}, {-gamma, half, half + 2}, 1e-14));
  EXPECT_TRUE(holds(derivative(derivative(weft::lgamma))(x), {3}, {pi * pi / 6, pi * pi / 2, pi * pi / 2 + 4}, 1e-14));
  EXPECT_TRUE(holds(derivative(derivative(derivative(weft::lgamma)))(x), {3},
                    {-2 * zeta3, -14 * zeta3, 16 - 14 * zeta3}, 1e-13));
}

// By its recurrence, and beside its pole at 0.
DEVICE_TEST(SpecialFunctions, KeepTheDigitsOfDigamma) {
  const auto digamma = [](const GpuArray& at) { return grad([](const GpuArray& x) { return sum(lgamma(x)); }, at); };
  for (const DType dtype : float_dtypes) {
    const GpuArray x = linspace(-4.875, 30.125, 141, dtype), tiny = make({1e-35, 1e-20, -1e-20, -1e-35}, {4}, dtype);
    EXPECT_TRUE(near(digamma(x + 1), digamma(x) + 1 / x, 10 * rounding(dtype)));
    EXPECT_TRUE(holds(digamma(tiny) * tiny, {4}, {-1, -1, -1, -1}, rounding(dtype)));
    EXPECT_TRUE(holds(digamma(make({1e20, 1e35}, {2}, dtype)) / std::log(10), {2}, {20, 35}, rounding(dtype)));
  }
}

DEVICE_TEST(SpecialFunctions, DivideAsPythonDoes) {
  const GpuArray a = array<Index>({7, -7, 7, -7, INT64_MIN}), b = array<Index>({2, 2, -2, -2, -1});
  EXPECT_EQ((a % b).to_vector<Index>(), (std::vector<Index>{1, 1, -1, -1, 0}));
  EXPECT_EQ(floor_divide(a, b).to_vector<Index>(), (std::vector<Index>{3, -4, -4, 3, INT64_MIN}));
  // 0.1 is a little more than a tenth.
  EXPECT_TRUE(holds(floor_divide(make({1, -1}, {2}), 0.1), {2}, {9, -10}));
  EXPECT_TRUE(holds(make({1, 1e300}, {2}) % 0.1, {2}, {std::fmod(1, 0.1), std::fmod(1e300, 0.1)}));
  EXPECT_TRUE(holds(make({1}, {1}) % 0.1, {1}, {std::fmod(1, 0.1)}));
  EXPECT_ERROR(ValueError, a % 0, "remainder", "by 0");
  EXPECT_ERROR(ValueError, floor_divide(a, b + 1), "floor_divide", "by 0");
}

DEVICE_TEST(SpecialFunctions, MeasureDistancesWithoutCancellingOrHoldingTheDifferences) {
  EXPECT_TRUE(holds(cdist(make({1e6, 0}, {1, 2}, DType::float32), make({1e6, 0.125, 1e6, 0}, {2, 2}, DType::float32)),
                    {1, 2}, {0.125, 0}));
  if (on_gpu()) return;
  const GpuArray a = randn({300, 64}), b = randn({500, 64});
  const MemoryMeter meter;
  const GpuArray slopes = grad([&](const GpuArray& x) { return sum(square(cdist(x, b))); }, a);
  EXPECT_LT(meter.peak_bytes(), 300 * 500 * 64 * 4 / 4);
  EXPECT_TRUE(near(slopes / 1000, a - mean(b, 0), 1e-5));
}

DEVICE_TEST(SpecialFunctions, MeasureDistancesOfEverySizeAndScale) {
  const auto by_norm = [](const GpuArray& a, const GpuArray& b) { return norm(unsqueeze(a, 2) - unsqueeze(b, 1), 3); };
  for (const DType dtype : float_dtypes) {
    const double far = dtype == DType::float32 ? 1e30 : 1e200;
    for (const auto& [rows, columns, width] : {std::array{1, 1, 1}, {7, 19, 3}, {5, 1030, 6}, {515, 2, 2}}) {
      for (const double scale : {1.0, far, 1 / far}) {
        TRACE(dtype << ' ' << rows << ' ' << columns << ' ' << scale);
        const GpuArray b = randn({2, columns, width}, dtype) * scale, weights = randn({2, rows, columns}, dtype);
        const GpuArray a = cat({slice(b, 1, 0, 1), randn({2, rows - 1, width}, dtype) * scale}, 1);
        const auto with_gradients = [&](const auto& distances) {
          Tape tape;
          const GpuArray x = tape.watch(a), y = tape.watch(b), lengths = distances(x, y);
          const Gradients gradients = tape.pullback({lengths}, {weights});
          return cat({flatten(lengths) / scale, flatten(gradients[x]), flatten(gradients[y])}, 0);
        };
        EXPECT_TRUE(near(with_gradients([](const GpuArray& x, const GpuArray& y) { return cdist(x, y); }),
                         with_gradients(by_norm), 50 * rounding(dtype)));
      }
    }
  }
}

DEVICE_TEST(SpecialFunctions, DifferentiateRunningProductsThroughZeros) {
  const GpuArray x = make({2, 0, 3, 5, 0, 4, 0, 7}, {2, 4});
  EXPECT_TRUE(holds(grad([](const GpuArray& a) { return sum(cumprod(a, 1)); }, x), {2, 4}, {1, 38, 0, 0, 5, 0, 0, 0}));
  EXPECT_TRUE(passed(gradcheck([](const Arrays& in) { return cumprod(in[0], 1); }, {x}, {.order = on_gpu() ? 2 : 3})));
  // Many lines side by side, and a product that leaves a float's range and comes back.
  const GpuArray wide = rand({2, 5, 600}, DType::float64) + 0.5;
  EXPECT_TRUE(near(cumprod(wide, 1), exp(cumsum(log(wide), 1)), 1e-13));
  EXPECT_TRUE(holds(cumprod(make({0x1p100, 0x1p100, 0x1p-100}, {3}, DType::float32), 0), {3}, {0x1p100, inf, 0x1p100}));
}

DEVICE_TEST(SpecialFunctions, SearchAmongTiesAndTheLargestValues) {
  const GpuArray keys = make({-inf, -0.0, 0, 2, inf, not_a_number}, {6}), wanted = make({0, inf, not_a_number}, {3});
  EXPECT_TRUE(holds(searchsorted(keys, wanted), {3}, {1, 4, 5}));
  EXPECT_TRUE(holds(searchsorted(keys, wanted, Side::right), {3}, {3, 5, 6}));
  const GpuArray ends = array<Index>({INT64_MIN, INT64_MAX});
  EXPECT_TRUE(holds(searchsorted(ends, ends), {2}, {0, 1}));
  EXPECT_TRUE(holds(searchsorted(ends, ends, Side::right), {2}, {1, 2}));
}

DEVICE_TEST(Draws, FollowTheirProbabilities) {
  constexpr Index count = 20'000;
  const double error = 4 * std::sqrt(0.25 / count);
  const GpuArray p = make({0, 0.2, 1}, {3}), weights = make({2, 0, 1, 1}, {4});
  EXPECT_TRUE(holds(mean(bernoulli(broadcast_to(p, {count, 3})), 0), {3}, {0, 0.2, 1}, error));
  EXPECT_TRUE(holds(bincount(multinomial(weights, count, true), 4) / count, {4}, {0.5, 0, 0.25, 0.25}, error));
  // Without replacement, the second draw is position 0 with probability 2 * 1/4 * 2/3.
  const GpuArray pairs = multinomial(broadcast_to(weights, {count, 4}), 2), second = pairs[{Range(), 1}];
  EXPECT_TRUE(holds(bincount(pairs[{Range(), 0}], 4) / count, {4}, {0.5, 0, 0.25, 0.25}, error));
  EXPECT_TRUE(holds(bincount(second, 4) / count, {4}, {1.0 / 3, 0, 1.0 / 3, 1.0 / 3}, error));
  EXPECT_FALSE(any((pairs[{Range(), 0}] == second) + (pairs == 1)[{Range(), 1}]).item<bool>());
  EXPECT_TRUE(holds(multinomial(eye(2), 3, true), {2, 3}, {0, 0, 0, 1, 1, 1}));

  EXPECT_ERROR(ValueError, bernoulli(p * 2), "bernoulli", "from 0 to 1");
  EXPECT_ERROR(ValueError, bernoulli(p * not_a_number), "bernoulli");
  EXPECT_ERROR(ValueError, multinomial(weights - 1, 1), "multinomial", "at least 0");
  EXPECT_ERROR(ValueError, multinomial(weights, 4), "multinomial", "4 positive");
  EXPECT_ERROR(ValueError, multinomial(weights * 0, 1, true), "multinomial", "1 positive");
  EXPECT_ERROR(ShapeError, multinomial(ones({}), 1), "multinomial", "()");
}

}  // namespace
}  // namespace weft::test

namespace users_code {
using namespace weft;

TEST(PlainNumbers, StillReachTheCLibrary) { EXPECT_EQ(hypot(3, 4) + remainder(7, 4) + log2(8) + tan(0.0), 7); }

}  // namespace users_code
