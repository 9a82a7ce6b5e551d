// A result that fits its dtype is not lost on the way.
#include <cfloat>
#include <cmath>
#include <numeric>
#include <random>

#include "support/test.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/layers/pooling.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/optim/clipping.hpp"
#include "weft/nn/optim/rmsprop.hpp"
#include "weft/nn/training/losses.hpp"

namespace weft::test {
namespace {

using Exact = std::vector<long double>;

long double exact_sum(const Exact& terms) { return std::accumulate(terms.begin(), terms.end(), 0.0L); }
long double exact_mean(const Exact& terms) { return exact_sum(terms) / terms.size(); }
long double squares_about(const Exact& terms, long double centre) {
  long double total = 0;
  for (const long double term : terms) total += (term - centre) * (term - centre);
  return total;
}

// Where the exact result fits. `scale` is what the rounding of the terms is relative to.
void expect_exact(const char* op, const GpuArray& found, long double exact, long double scale) {
  const bool single = found.dtype() == DType::float32;
  if (std::abs(exact) > (single ? FLT_MAX : DBL_MAX) * 0.999L) return;
  const long double error = std::abs(found.item<double>() - exact);
  EXPECT_LE(error, (single ? 1e-6L : 1e-13L) * scale + 4 * (single ? FLT_TRUE_MIN : DBL_TRUE_MIN))
      << op << " is not " << exact;
}

DEVICE_TEST(WholeRange, ReductionsAgreeWithLongDouble) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 160 && !testing::Test::HasFailure(); ++trial) {
    const DType dtype = float_dtypes.at(trial % 2);
    const int top = dtype == DType::float32 ? 128 : 1024, bottom = dtype == DType::float32 ? -149 : -1074;
    const int exponent = trial < 24 ? top : std::uniform_int_distribution(bottom, top)(random);
    const Index count = trial % 8 < 6 ? 4 * (1 + trial % 3) : 40'000 / (on_gpu() ? 10 : 1);
    const double lowest = trial % 3 == 0 ? 0.9 : -0.99;
    Values drawn(count);
    for (double& value : drawn) value = std::ldexp(std::uniform_real_distribution(lowest, 0.99)(random), exponent);
    const GpuArray x = make(drawn, {count}, dtype);
    drawn = values(x);
    const Exact terms(drawn.begin(), drawn.end());
    TRACE(count << " of " << dtype << " below 2^" << exponent);
    const long double size = std::ldexp(1.0L, exponent), centre = exact_mean(terms);
    const long double variance = squares_about(terms, centre) / count, length = std::sqrt(squares_about(terms, 0));
    expect_exact("sum", sum(x), exact_sum(terms), size * count);
    expect_exact("mean", mean(x), centre, size);
    expect_exact("mean of axes apart", mean(mean(reshape(x, {2, 2, -1}), {0, 2})), centre, size);
    const GpuArray apart = transpose(broadcast_to(reshape(x, {1, 2, -1}), {2, 2, count / 2}), {1, 0, 2});
    expect_exact("sum of axes apart", sum(apart, {0, 2})[0], exact_sum(terms), size * count);
    expect_exact("cumsum", cumsum(x, 0)[-1], exact_sum(terms), size * count);
    const GpuArray ids = zeros({count}, DType::int64);
    expect_exact("scatter", scatter(x, ids, 1)[0], exact_sum(terms), size * count);
    expect_exact("scatter's mean", scatter(x, ids, 1, Reduce::mean)[0], centre, size);
    expect_exact("aggregate", aggregate(Graph::bipartite(count, 1, arange(count), ids), x)[0], exact_sum(terms),
                 size * count);
    expect_exact("var", var(x), variance, variance);
    expect_exact("std", weft::std(x), std::sqrt(variance), std::sqrt(variance));
    expect_exact("norm", norm(x), length, length);
  }
}

DEVICE_TEST(WholeRange, ProductsAgreeWithLongDouble) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const DType dtype = float_dtypes.at(trial % 2);
    const int reach = dtype == DType::float32 ? 120 : 1000;
    // The exponents cancel in pairs, which are shuffled apart.
    Values factors;
    long double exact = 1;
    for (int pair = 0; pair < 1 + trial * 2; ++pair) {
      const int exponent = std::uniform_int_distribution(0, reach)(random);
      factors.insert(factors.end(), {std::ldexp(1.25, exponent), std::ldexp(-0.75, -exponent)});
      exact *= -0.9375L;
    }
    std::shuffle(factors.begin(), factors.end(), random);
    const GpuArray x = make(factors, {factors.size()}, dtype);
    expect_exact("prod", prod(x), exact, std::abs(exact));
    const GpuArray gradient = grad([](const GpuArray& in) { return prod(in); }, x);
    expect_exact("its gradient", gradient[0], exact / factors[0], std::abs(exact / factors[0]));
  }
}

DEVICE_TEST(WholeRange, OfSingleCases) {
  EXPECT_TRUE(holds(weft::std(array({1e30F, -1e30F})), {}, {1e30}, 1e-6));
  EXPECT_TRUE(holds(var(array({1e8F, 1e8F + 8})), {}, {16}));
  EXPECT_TRUE(holds(prod(array({1e30F, 1e-30F, 1e30F, 1e-30F})), {}, {1}, 1e-6));
  EXPECT_TRUE(holds(prod(array({1e300, 1e300, 1e300, 1e300, 1e300, 0.0})), {}, {0}));
  EXPECT_TRUE(holds(prod(full({9}, 1e300, DType::float64)), {}, {inf}));
  EXPECT_TRUE(holds(sum(array({1e308, 1e308, -1e308})), {}, {1e308}));
  EXPECT_TRUE(
      holds(sum(array({3e38F, 3e38F, -3e38F, -2e38F}, {2, 1, 2}) * ones({2, 1}), {0, 2}), {2}, {1e38, 1e38}, 1e-6));
  EXPECT_TRUE(holds(nn::mse_loss(array({3e19F, 0.0F, 0.0F}), zeros({3})), {}, {3e38}, 1e-6));
  for (const std::optional<Index> ignored : {std::optional<Index>(), std::optional<Index>(-1)})
    EXPECT_TRUE(holds(nn::nll_loss(full({2, 1}, -3e38), array({0, 0}), {.ignore_index = ignored}), {}, {3e38}, 1e-6));
  EXPECT_TRUE(holds(leaky_relu(array({-inf}), 0), {1}, {0}));
  EXPECT_TRUE(holds(nn::l1_loss(array({1700000001}), array({1700000003})), {}, {2}));
  EXPECT_TRUE(holds(edge_softmax(Graph(1, array({0, 0}), array({0, 0})), array({1700000000, 1700000001})), {2},
                    {0.26894142, 0.73105858}, 1e-6));
}

DEVICE_TEST(WholeRange, OfSumsThatCancel) {
  for (const DType dtype : float_dtypes) {
    for (const Index count : {2, 600}) {
      TRACE(count << " of " << dtype);
      const double large = dtype == DType::float32 ? 0x1p127 : 0x1p1023;
      const GpuArray x = vcat({full({count, 4}, large, dtype), full({count - 1, 4}, -large, dtype)});
      const GpuArray ids = zeros({x.size(0)}, DType::int64);
      const Graph star = Graph::bipartite(x.size(0), 1, arange(x.size(0)), ids);
      for (const GpuArray& y :
           {cumsum(x, 0)[-1], scatter(x, ids, 1)[0], aggregate(star, x)[0], aggregate_edges(star, x)[0],
            aggregate(star, x, ones_like(x))[0], aggregate(star, x, ones({x.size(0)}, dtype))[0]}) {
        EXPECT_TRUE(holds(y, {4}, Values(4, large)));
      }
      EXPECT_TRUE(holds(sum(broadcast_to(unsqueeze(x, 1), {x.size(0), 2, 4}) * make({1, 1, -1, 0}, {4}, dtype), {0, 2}),
                        {2}, Values(2, large)));
    }
  }
}

DEVICE_TEST(WholeRange, OfAnOptimisersSquares) {
  for (const DType dtype : float_dtypes) {
    const Parameter of_adam(zeros({1}, dtype)), of_rmsprop(zeros({1}, dtype));
    nn::Adam adam({of_adam}, {.lr = 1});
    nn::RMSprop rmsprop({of_rmsprop}, {.lr = 1});
    const GpuArray huge = full({1}, dtype == DType::float32 ? 1e30 : 1e300, dtype);
    adam.step(Gradients({of_adam}, {huge}));
    rmsprop.step(Gradients({of_rmsprop}, {huge}));
    EXPECT_TRUE(holds(of_adam.value(), {1}, {-1}, 1e-5));
    EXPECT_TRUE(holds(of_rmsprop.value(), {1}, {-10}, 1e-5));  // 1 / sqrt(1 - alpha)
  }
}

DEVICE_TEST(WholeRange, OfClipping) {
  for (const DType dtype : float_dtypes) {
    for (const double size : {1e19, 8e37}) {
      const Parameter w(zeros({2}, dtype));
      const Gradients gradients({w}, {make({3 * size, 4 * size}, {2}, dtype)});
      EXPECT_TRUE(holds(nn::clip_grad_norm(gradients, 1)[w], {2}, {0.6, 0.8}, 1e-6));
    }
  }
  const Parameter w(zeros({2}));
  EXPECT_NEAR(nn::grad_norm(Gradients({w}, {array({3e-30F, 4e-30F})})).item<double>(), 5e-30, 1e-35);
}

DEVICE_TEST(WholeRange, OfMeansOverEdgesAndWindows) {
  const GpuArray x = full({3, 1}, 3e38), ids = zeros({3}, DType::int64);
  const Graph star = Graph::bipartite(3, 1, arange(3), ids);
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    for (const GpuArray& y :
         {aggregate(star, x, Reduce::mean), aggregate(star, x, ones({3}), Reduce::mean),
          aggregate_edges(star, x, Reduce::mean), pool(x, ids, 1, Reduce::mean), nn::AvgPool1d(3)(transpose(x))}) {
      EXPECT_TRUE(holds(y, {1, 1}, {3e38}, 1e-6));
    }
  }
}

DEVICE_TEST(WholeRange, ASumAtAHubDoesNotDrift) {
  const Index count = 1'000'000;
  const Graph star = Graph::bipartite(count, 1, arange(count), zeros({count}, DType::int64));
  EXPECT_TRUE(holds(aggregate(star, full({count, 1}, 0.1)), {1, 1}, {100'000}, 1e-5));
}

DEVICE_TEST(WholeRange, OfNorms) {
  for (const Route route : both_routes) {
    for (const DType dtype : float_dtypes) {
      TRACE(dtype << ", " << route_name(route));
      const OnRoute scope(route);
      nn::BatchNorm batch(1);
      nn::LayerNorm layer(6);
      batch.to(dtype);
      layer.to(dtype);
      const double large = dtype == DType::float32 ? 1e30 : 1e300;
      for (const double value : {101325.3, 0.1 * large}) {
        EXPECT_TRUE(holds(batch(full({1000, 1}, value, dtype)), {1000, 1}, Values(1000, 0)));
        EXPECT_TRUE(holds(layer(full({6}, value, dtype)), {6}, Values(6, 0)));
      }
      const Values signs{1, -1, 1, 1, -1, -1};
      const GpuArray x = make(signs, {6}, dtype) * large;
      EXPECT_TRUE(holds(batch(unsqueeze(x, 1)), {6, 1}, signs, 1e-6));
      EXPECT_TRUE(holds(layer(x), {6}, signs, 1e-6));
    }
  }
}

DEVICE_TEST(WholeRange, ASoftmaxWithInfinityIsNotANumber) {
  const GpuArray x = make({inf, 100, 0}, {3}, DType::float32);
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(holds(softmax(x), {3}, Values(3, not_a_number)));
    EXPECT_TRUE(holds(log_softmax(x), {3}, Values(3, not_a_number)));
    EXPECT_TRUE(holds(logsumexp(x), {}, {inf}));
    EXPECT_TRUE(holds(edge_softmax(Graph(1, array({0, 0, 0}), array({0, 0, 0})), x), {3}, Values(3, not_a_number)));
  }
}

DEVICE_TEST(WholeRange, NormsTakeDeviationsBeyondTheLargestFloat) {
  for (const DType dtype : float_dtypes) {
    const GpuArray x = make({1, 1, -1}, {3}, dtype) * (dtype == DType::float32 ? 3e38 : 1.7e308);
    const Values expected{std::sqrt(0.5), std::sqrt(0.5), -std::sqrt(2.0)};
    for (const Route route : both_routes) {
      const OnRoute scope(route);
      EXPECT_TRUE(holds(nn::LayerNorm(3)(x), {3}, expected, 1e-5));
      EXPECT_TRUE(holds(nn::BatchNorm(1)(unsqueeze(x, 1)), {3, 1}, expected, 1e-5));
    }
  }
}

DEVICE_TEST(WholeRange, ClippingScalesByAnyFactor) {
  const auto clipped = [](const GpuArray& gradient, double most) {
    const Parameter weight(zeros_like(gradient));
    return nn::clip_grad_norm(Gradients({weight}, {gradient}), most)[weight];
  };
  EXPECT_TRUE(holds(clipped(make({1.2e308, 1.6e308}, {2}), 1), {2}, {0.6, 0.8}, 1e-13));
  EXPECT_TRUE(holds(clipped(make({1.5e38, 2e38}, {2}, DType::float32), 1e-8) * 1e8, {2}, {0.6, 0.8}, 1e-6));
  EXPECT_TRUE(holds(clipped(make({inf, 1}, {2}), inf), {2}, {inf, 1}));
}

DEVICE_TEST(WholeRange, AnAngleHasASlopeAtEveryScale) {
  for (const double size : {2e19, 1e-25}) {
    const GpuArray slope = grad([&](const GpuArray& y) { return atan2(y, full({}, size)); }, full({}, size));
    EXPECT_TRUE(holds(slope * size, {}, {0.5}, 1e-6));
  }
}

DEVICE_TEST(WholeRange, GradientsBesideInfinities) {
  EXPECT_TRUE(holds(grad([](const GpuArray& x) { return prod(x); }, make({inf, 2, 3}, {3}, DType::float32)), {3},
                    {6, inf, inf}));
  EXPECT_TRUE(holds(grad(
                        [](const GpuArray& y) {
                          return sum(atan2(y, make({1, inf}, {2})));
                        },
                        make({inf, 1}, {2})),
                    {2}, {0, 0}));
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    const auto pooled = [](const GpuArray& x) { return sum(nn::MaxPool1d(3, {.stride = 1, .padding = 1})(x)); };
    EXPECT_TRUE(holds(grad(pooled, full({1, 4}, -inf)), {1, 4}, {2, 1, 1, 0}));
  }
}

DEVICE_TEST(WholeRange, AnInfinityMeetsNoZeroOfAMask) {
  EXPECT_TRUE(holds(unique(dropout(full({64}, -inf), 0.5)), {2}, {-inf, 0}));
  const GpuArray x = make({0, -1}, {2}), same_slot = array({0, 0});
  EXPECT_TRUE(holds(grad([](const GpuArray& in) { return sqrt(max(in)); }, x), {2}, {inf, 0}));
  EXPECT_TRUE(holds(grad([&](const GpuArray& in) { return sum(sqrt(scatter(in, same_slot, 1, Reduce::max))); }, x), {2},
                    {inf, 0}));
}

}  // namespace
}  // namespace weft::test
