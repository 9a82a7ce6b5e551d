// Values and gradients at ties, infinities and extremes, on both routes.
#include <cmath>
#include <limits>

#include "support/host.hpp"
#include "support/test.hpp"
#include "weft/autodiff/ops/einsum.hpp"

namespace weft::test {
namespace {

void on_both_routes(void (*body)(DType)) {
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    for (const DType dtype : float_dtypes) {
      TRACE(route_name(route) << ", " << dtype);
      body(dtype);
    }
  }
}

// The gradient of the sum, which must not depend on whether the backward pass is recorded.
GpuArray slope(const UnaryFunction& function, const GpuArray& at) {
  const auto total = [&](const GpuArray& x) { return sum(function(x)); };
  GpuArray plain = grad(total, at);
  Tape outer;
  EXPECT_TRUE(near(grad(total, outer.watch(at)), plain, rounding(at.dtype()))) << "when recorded";
  return plain;
}

DEVICE_TEST(EmptyAxis, SumsToZeroAndAveragesToNan) {
  EXPECT_TRUE(holds(sum(ones({2, 0}), 1), {2}, {0, 0}));
  EXPECT_TRUE(holds(mean(ones({2, 0}), 1), {2}, {not_a_number, not_a_number}));
  EXPECT_TRUE(holds(logsumexp(ones({2, 0}), 1), {2}, {-inf, -inf}));
  EXPECT_ERROR(ShapeError, max(ones({2, 0}), 1), "max", "(2, 0)");
}

DEVICE_TEST(EmptyAxis, GivesABroadcastOperandAZeroGradient) {
  Tape tape;
  const GpuArray a = tape.watch(ones({4, 0})), b = tape.watch(ones({4, 1}));
  const GpuArray total = sum(a + b);
  const Gradients gradients = tape.gradients(total);
  EXPECT_TRUE(holds(total, {}, {0}));
  EXPECT_TRUE(holds(gradients[a], {4, 0}, {}));
  EXPECT_TRUE(holds(gradients[b], {4, 1}, {0, 0, 0, 0}));
}

DEVICE_TEST(Softmax, OfARowOfMinusInfinityIsZeroWithZeroGradients) {
  on_both_routes([](DType dtype) {
    const GpuArray x = make({-inf, -inf, -inf, 3}, {2, 2}, dtype);
    EXPECT_TRUE(holds(softmax(x), {2, 2}, {0, 0, 0, 1}));
    EXPECT_TRUE(holds(log_softmax(x), {2, 2}, {-inf, -inf, -inf, 0}));
    EXPECT_TRUE(holds(logsumexp(x, 1), {2}, {-inf, 3}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return softmax(in) * arange(2); }, x), {2, 2}, {0, 0, 0, 0}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return logsumexp(in, 1); }, x), {2, 2}, {0, 0, 0, 1}));
  });
}

DEVICE_TEST(Softmax, NeitherOverflowsNorLosesSmallDifferences) {
  on_both_routes([](DType dtype) {
    const GpuArray x = make({1e6, 1e6 + 1, -1e6, -1e6 - 1, 0, -2000}, {3, 2}, dtype);
    const double high = 1 / (1 + std::exp(-1.0)), low = 1 - high, tolerance = rounding(dtype);
    EXPECT_TRUE(holds(softmax(x), {3, 2}, {low, high, high, low, 1, 0}, tolerance));
    EXPECT_TRUE(holds(log_softmax(x), {3, 2}, {std::log(low), std::log(high), std::log(high), std::log(low), 0, -2000},
                      tolerance));
    EXPECT_TRUE(holds(logsumexp(x, 1), {3}, {1e6 + 1 - std::log(high), -1e6 - std::log(high), 0}, tolerance));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return logsumexp(in, 1); }, x), {3, 2},
                      {low, high, high, low, 1, 0}, tolerance));
  });
}

DEVICE_TEST(Ties, ShareOneUnitOfGradient) {
  on_both_routes([](DType dtype) {
    const GpuArray x = make({2, 1, 2, 1}, {4}, dtype);
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return max(in); }, x), {4}, {0.5, 0, 0.5, 0}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return min(in, 0); }, x), {4}, {0, 0.5, 0, 0.5}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return maximum(in, 1); }, x), {4}, {1, 0.5, 1, 0.5}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return minimum(2, in); }, x), {4}, {0.5, 1, 0.5, 1}));
    EXPECT_TRUE(holds(slope([](const GpuArray& in) { return maximum(in, in); }, x), {4}, {1, 1, 1, 1}));
  });
}

// The values are PyTorch's.
DEVICE_TEST(Kinks, HaveFiniteGradients) {
  on_both_routes([](DType dtype) {
    const GpuArray zero = zeros({1}, dtype);
    EXPECT_TRUE(holds(slope(relu, zero), {1}, {0}));
    EXPECT_TRUE(holds(slope(abs, zero), {1}, {0}));
    EXPECT_TRUE(holds(slope(elu, zero), {1}, {1}));
    EXPECT_TRUE(holds(slope([](const GpuArray& x) { return pow(x, 0); }, zero), {1}, {0}));
    EXPECT_TRUE(holds(slope([](const GpuArray& x) { return pow(x, zeros_like(x)); }, zero), {1}, {0}));
    EXPECT_TRUE(holds(slope([](const GpuArray& x) { return pow(0, x + 2); }, zero), {1}, {0}));
    EXPECT_TRUE(holds(slope([](const GpuArray& x) { return pow(x - 3, 3); }, zero), {1}, {27}, rounding(dtype)));
  });
}

DEVICE_TEST(Activations, SaturateWithoutNan) {
  on_both_routes([](DType dtype) {
    const GpuArray x = make({-1e4, 1e4}, {2}, dtype);
    EXPECT_TRUE(holds(sigmoid(x), {2}, {0, 1}));
    EXPECT_TRUE(holds(tanh(x), {2}, {-1, 1}));
    EXPECT_TRUE(holds(elu(x), {2}, {-1, 1e4}));
    EXPECT_TRUE(holds(slope(sigmoid, x), {2}, {0, 0}));
    EXPECT_TRUE(holds(slope(tanh, x), {2}, {0, 0}));
    EXPECT_TRUE(holds(slope(elu, x), {2}, {0, 1}));
    EXPECT_TRUE(
        holds(slope([](const GpuArray& in) { return grad([](const GpuArray& y) { return sum(elu(y)); }, in); }, x), {2},
              {0, 0}));
  });
}

DEVICE_TEST(Where, KeepsNanOfTheOtherBranchOutOfValuesAndGradients) {
  const auto masked = [](const GpuArray& x) { return where(array({true, false}), x, 0) * 2; };
  EXPECT_TRUE(holds(masked(array({3.0, not_a_number})), {2}, {6, 0}));
  Tape tape;
  const GpuArray x = tape.watch(array({3.0, 4.0}));
  EXPECT_TRUE(holds(tape.pullback({masked(x)}, {array({1.0, not_a_number})})[x], {2}, {2, 0}));
}

DEVICE_TEST(Sum, OfManyFloatsLosesLittle) {
  const Index count = on_gpu() ? 200000 : 3000000;
  const double total = static_cast<double>(count) * 0.1F;
  EXPECT_TRUE(holds(sum(full({count}, 0.1)), {}, {total}, 1e-5));
  EXPECT_TRUE(holds(sum(full({count, 2}, 0.1), 0), {2}, {total, total}, 1e-5));
  EXPECT_TRUE(holds(mean(broadcast_to(full({}, 0.1), {count})), {}, {0.1F}, 1e-6));
}

DEVICE_TEST(Extremes, AreFoundAnywhereOnALongAxis) {
  const Index count = 100003;
  for (const Index place : {Index{0}, count / 2, count - 2}) {
    for (const double peak : {5.0, not_a_number}) {
      TRACE(peak << " at " << place);
      Values line(count, -1);
      line[place] = line[count - 1] = peak;
      const GpuArray x = make(line, {count}, DType::float32);
      EXPECT_TRUE(holds(max(x), {}, {peak}));
      EXPECT_TRUE(holds(min(-x), {}, {-peak}));
      EXPECT_EQ(argmax(x, 0).item<Index>(), place);
      EXPECT_EQ(argmax(stack({x, x}, 1), 0).to_vector<Index>(), std::vector<Index>(2, place));
    }
  }
}

DEVICE_TEST(Integers, WrapAroundAndKeepEveryBit) {
  const int most = std::numeric_limits<int>::max();
  const Index odd = (Index{1} << 53) + 1;
  EXPECT_TRUE(same(array({most}) + 1, array({-most - 1})));
  EXPECT_TRUE(same(make({200}, {1}, DType::uint8) * 2, make({144}, {1}, DType::uint8)));
  EXPECT_TRUE(same(sum(array({most, most}), 0, true), array({Index{2} * most})));
  EXPECT_TRUE(same(array({odd}) + 2, array({odd + 2})));
  EXPECT_TRUE(same(array({odd}) == odd - 1, array({false})));
  EXPECT_TRUE(same(cumsum(array({odd, odd}), 0), array({odd, 2 * odd})));
  EXPECT_TRUE(same(max(array({odd - 1, odd}), 0, true), array({odd})));
  EXPECT_TRUE(same(matmul(array({odd}, {1, 1}), array({Index{3}})), array({3 * odd})));
  EXPECT_TRUE(same(pow(array({Index{3}}), 39), array({Index{4052555153018976267}})));
}

DEVICE_TEST(Integers, HaveAMeanEvenWhereTheirSumOverflows) {
  const GpuArray nanoseconds = full({8}, Index{1700000000000000000}, DType::int64);
  EXPECT_TRUE(holds(mean(nanoseconds), {}, {1.7e18}, 1e-6));
  EXPECT_TRUE(holds(scatter(nanoseconds, zeros({8}, DType::int64), 1, Reduce::mean), {1}, {1.7e18}, 1e-6));
}

DEVICE_TEST(Integers, DivideTrulyAndTruncateNegativePowers) {
  EXPECT_TRUE(holds(array({1, -1, 0}) / 0, {3}, {inf, -inf, not_a_number}));
  EXPECT_TRUE(holds(pow(array({2, 1, -1, -1}), array({-1, -5, -3, -2})), {4}, {0, 1, -1, 1}));
}

DEVICE_TEST(Integers, CompareWithAScalarBeyondTheirRange) {
  const GpuArray bytes = make({0, 255}, {2}, DType::uint8);
  EXPECT_TRUE(holds(bytes < 256, {2}, {1, 1}));
  EXPECT_TRUE(holds(bytes == -1, {2}, {0, 0}));
  EXPECT_TRUE(holds(bytes / 510, {2}, {0, 0.5}));
}

DEVICE_TEST(Promotion, OfScalarsChangesOnlyTheKind) {
  EXPECT_EQ((arange(3) + 1).dtype(), DType::int64);
  EXPECT_EQ((arange(3) + 1.0).dtype(), DType::float32);
  EXPECT_EQ((ones({3}) * 2.0).dtype(), DType::float32);
  EXPECT_EQ((array({true}) * true).dtype(), DType::boolean);
  EXPECT_TRUE(same(array({1.0}) * 0.1, array({0.1})));
  EXPECT_TRUE(same(where(array({true, false}), 1, 2), array({Index{1}, Index{2}})));
  EXPECT_TRUE(same(where(array({true, false}), 1, 0.5), array({1.0F, 0.5F})));
}

DEVICE_TEST(Promotion, TreatsAnArrayWithoutAxesLikeAScalarOfItsKind) {
  const GpuArray wide = ones({}, DType::float64);
  EXPECT_EQ((ones({3}) * wide).dtype(), DType::float32);
  EXPECT_EQ((ones({}) * wide).dtype(), DType::float64);
  EXPECT_EQ((arange(3) * wide).dtype(), DType::float64);
  EXPECT_EQ((sum(arange(3)) + arange(3, DType::int32)).dtype(), DType::int32);
  EXPECT_TRUE(holds(make({44}, {1}, DType::uint8) == full({}, 300, DType::int64), {1}, {0}));
}

DEVICE_TEST(Promotion, OfTwoArraysGivesTheLaterDtype) {
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes) {
      TRACE(a << " and " << b);
      const GpuArray x = make({1, 0}, {2}, a), y = make({1, 1}, {2}, b);
      const GpuArray expected = make({1, 0}, {2}, std::max(a, b));
      EXPECT_TRUE(same(x * y, expected));
      EXPECT_TRUE(same(where(array({true}), x, y), expected));
      EXPECT_TRUE(holds(x < y, {2}, {0, 1}));
    }
  }
}

DEVICE_TEST(Promotion, GivesEachGradientItsInputsDtype) {
  Tape tape;
  const GpuArray narrow = tape.watch(array({2.0F})), wide = tape.watch(array({3.0}));
  const Gradients gradients = tape.gradients(narrow * wide * array({5}) + matmul(narrow, wide));
  EXPECT_TRUE(same(gradients[narrow], array({18.0F})));
  EXPECT_TRUE(same(gradients[wide], array({12.0})));
}

DEVICE_TEST(Allclose, ScalesWithItsSecondOperandAndRefusesNan) {
  EXPECT_TRUE(allclose(array({1.0}), array({2.0}), 0.5, 0));
  EXPECT_FALSE(allclose(array({2.0}), array({1.0}), 0.5, 0));
  EXPECT_TRUE(allclose(array({inf}), array({inf})));
  EXPECT_FALSE(allclose(array({not_a_number}), array({not_a_number})));
  EXPECT_FALSE(allclose(array({1.0}), array({inf})));
  EXPECT_FALSE(allclose(array({-inf}), array({inf})));
}

// Small whole numbers, so that every order of adding is exact.
DEVICE_TEST(Matmul, TakesManyRowsThroughOneSmallMatrix) {
  for (const DType dtype : float_dtypes) {
    const GpuArray a = round(4 * randn({1031, 33}, dtype)), b = round(4 * randn({33, 71}, dtype));
    const GpuArray expected = sum(unsqueeze(a, 2) * b, 1);
    EXPECT_TRUE(same(matmul(a, b), expected));
    EXPECT_TRUE(same(matmul(a, transpose(contiguous(transpose(b)))), expected));
  }
}

DEVICE_TEST(Matmul, TakesOuterProductsOfLongRows) {
  for (const DType dtype : float_dtypes) {
    for (const Shape& shape : {Shape{1, 64, 64}, Shape{1, 67, 71}, Shape{3, 17, 130}}) {
      const GpuArray columns = randn(shape.with(2, 2), dtype), a = slice(columns, 2, 1, 2),
                     b = randn(shape.with(1, 1), dtype);
      EXPECT_TRUE(same(matmul(a, b), a * b)) << shape;
      EXPECT_TRUE(same(matmul(a, slice(b, 2, 0, {}, 2)), a * slice(b, 2, 0, {}, 2))) << shape;
    }
  }
}

DEVICE_TEST(Matmul, KeepsEveryBitOfFloat32) {
  // TF32 and bfloat16 would round this to 1.
  const double fine = 1 + std::ldexp(1, -16);
  EXPECT_TRUE(same(matmul(full({32, 32}, fine), ones({32, 32})), full({32, 32}, 32 * fine)));
}

template <class T>
concept ReducesAlong = requires(GpuArray x, T axis) {
  sum(x, axis);
}
|| requires(GpuArray x, T axis) { max(x, axis); };
static_assert(ReducesAlong<int> && ReducesAlong<Axes> && !ReducesAlong<double> && !ReducesAlong<bool>);

// How many of these calls compile.
template <class... Rest>
constexpr int statistics_that_take() {
  const auto one_axis = [](auto... rest) -> decltype(var(GpuArray(), 0, rest...)) { return {}; };
  const auto vector = [](auto... rest) -> decltype(var(GpuArray(), Axes{0}, rest...)) { return {}; };
  const auto std_list = [](auto... rest) -> decltype(weft::std(GpuArray(), {0, 1}, rest...)) { return {}; };
  const auto norm_list = [](auto... rest) -> decltype(norm(GpuArray(), {0, 1}, rest...)) { return {}; };
  const auto count = [](auto... calls) { return (int{std::is_invocable_v<decltype(calls), Rest...>} + ...); };
  return count(one_axis, vector, std_list, norm_list);
}
static_assert(statistics_that_take<bool>() == 4 && statistics_that_take<bool, int>() == 4);
static_assert(statistics_that_take<int>() == 0 && statistics_that_take<int, bool>() == 0, "ddof or p is not keepdims");

DEVICE_TEST(EinsumOfManyOperands, IsTheProductOfItsIndependentSums) {
  // Each of 26 pairs of letters names 12 matrices, which stand far apart.
  constexpr int pairs = 26, copies = 12;
  std::string equation;
  Arrays operands;
  for (int i = 0; i < pairs * copies; ++i) {
    equation += {static_cast<char>('a' + i % pairs), static_cast<char>('A' + i % pairs), ','};
    operands.push_back(make({1, 0.5, 0.9, -1}, {2, 2}));
  }
  equation.back() = '-';
  const double each = 2 + std::pow(0.5, copies) + std::pow(0.9, copies), others = std::pow(each, pairs - 1);
  EXPECT_TRUE(holds(einsum(equation + ">a", operands), {2},
                    {others * (1 + std::pow(0.5, copies)), others * (1 + std::pow(0.9, copies))}, 1e-12));
}

}  // namespace
}  // namespace weft::test
