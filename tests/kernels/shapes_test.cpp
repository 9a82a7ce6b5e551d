// The kernels choose their loops by shape. These are shapes on both sides of each choice.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/host.hpp"
#include "support/routes.hpp"
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

// (outer, length, inner): short, middling and long rows, narrow and wide columns, and long, narrow ones.
std::vector<Shape> line_shapes() {
  return {{300, 3, 1}, {140, 31, 1}, {9, 32, 1}, {5, 131, 1}, {1, on_gpu() ? 9001 : 70'001, 1},
          {50, 7, 3},  {20, 5, 15},  {3, 9, 16}, {2, 40, 5},  {1, 3, 600},
          {2, 700, 3}, {1, 300, 9}};
}

double first_largest(const Values& values) {
  return static_cast<double>(std::ranges::max_element(values) - values.begin());
}
double product_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies<>());
}
Values running_totals(const Values& values) {
  Values totals(values.size());
  std::partial_sum(values.begin(), values.end(), totals.begin());
  return totals;
}

DEVICE_TEST(KernelShapes, ReductionsAlongAnAxis) {
  Dice dice;
  for (const Shape& shape : line_shapes()) {
    const Host x = dice.numbers(shape, DType::float32), factors = map(x, [](double value) { return 1 + value / 256; });
    for (const Layout layout : {Layout::dense, Layout::transposed}) {
      TRACE(shape << ' ' << layout);
      const GpuArray in = laid_out(x, DType::float32, layout);
      EXPECT_TRUE(matches(sum(in, 1), fold_axes(x, {1}, false, sum_of)));
      EXPECT_TRUE(matches(min(in, 1), fold_axes(x, {1}, false, min_of)));
      EXPECT_TRUE(matches(argmax(in, 1), fold_axes(x, {1}, false, first_largest)));
      EXPECT_TRUE(matches(cumsum(in, 1), map_lines(x, 1, running_totals)));
      EXPECT_TRUE(matches(softmax(in, 1), map_lines(x, 1, softmax_of), 1e-6));
      EXPECT_TRUE(matches(logsumexp(in, 1), fold_axes(x, {1}, false, logsumexp_of), 1e-6));
      EXPECT_TRUE(matches(prod(laid_out(factors, DType::float32, layout), 1),
                          fold_axes(factors, {1}, false, product_of), 1e-6));
    }
  }
}

DEVICE_TEST(KernelShapes, ReductionsReadViewsWhereTheyLie) {
  Dice dice;
  const std::vector<Axes> every{{0}, {1}, {2}, {1, 2}, {0, 2}, {0, 1, 2}}, middle{{1}};
  const std::vector<std::pair<Shape, std::vector<Axes>>> cases{{{50, 5, 3}, every},
                                                               {{3, 7, 36}, every},
                                                               {{3, 33, 5}, every},
                                                               {{2, 257, on_gpu() ? 8 : 128}, middle},
                                                               {{2, on_gpu() ? 9001 : 33'000}, middle}};
  for (const auto& [shape, lists] : cases) {
    const Host drawn = dice.integers(shape, -9, 9);
    for (const Layout layout : {Layout::transposed, Layout::sliced, Layout::reversed, Layout::broadcast}) {
      TRACE(shape << ' ' << layout);
      const auto expect = [&](const Host& x, const Host& expected, const auto& op) {
        for (const DType dtype : {DType::float32, DType::float64, DType::int64})
          EXPECT_TRUE(matches(op(laid_out(x, dtype, layout)), expected)) << dtype;
      };
      // Signs keep every product exact.
      const Host x = fitted(drawn, layout), signs = map(x, [](double value) { return value < 0 ? -1 : 1; });
      for (const Axes& axes : lists) {
        TRACE("from axis " << axes.front() << " to " << axes.back());
        expect(x, fold_axes(x, axes, false, sum_of), [&](const GpuArray& in) { return sum(in, axes); });
        expect(signs, fold_axes(signs, axes, false, product_of), [&](const GpuArray& in) { return prod(in, axes); });
      }
      if (lists == middle) continue;
      expect(x, fold_axes(x, {0, 2}, false, min_of), [](const GpuArray& in) { return min(in, {0, 2}); });
      expect(x, fold_axes(x, {1}, false, first_largest), [](const GpuArray& in) { return argmax(in, 1); });
      expect(x, map_lines(x, 1, running_totals), [](const GpuArray& in) { return cumsum(in, 1); });
      expect(x, x, [](const GpuArray& in) { return in.to(DType::int32); });
    }
  }
}

DEVICE_TEST(KernelShapes, TransposesOfManyTinyMatrices) {
  for (const Shape& shape : {Shape{600, 3, 3}, Shape{20'001, 2, 4}, Shape{300, 4, 7}}) {
    TRACE(shape);
    const Index rows = shape[1], columns = shape[2], size = rows * columns;
    const GpuArray places = reshape(arange(shape[0] * size), shape);
    const GpuArray expected =
        reshape(arange(shape[0]) * size, {-1, 1, 1}) + unsqueeze(arange(columns), 1) + arange(rows) * columns;
    EXPECT_TRUE(same(contiguous(transpose(places, {0, 2, 1})), expected));
  }
}

DEVICE_TEST(KernelShapes, SumsOfLargeBroadcastViews) {
  for (const DType dtype : float_dtypes) {
    const GpuArray x = broadcast_to(make({1, -2, 4}, {3, 1}, dtype), {49, 3, 70});
    EXPECT_TRUE(holds(sum(x), {}, {3 * 49 * 70}));
    EXPECT_TRUE(holds(sum(x, {0, 2}), {3}, {49 * 70, -2 * 49 * 70, 4 * 49 * 70}));
    EXPECT_TRUE(holds(mean(x, {0, 2}), {3}, {1, -2, 4}));
    EXPECT_TRUE(holds(sum(x, {1, 2}), {49}, Values(49, 3 * 70)));
    EXPECT_TRUE(holds(norm(x, {1, 2}), {49}, Values(49, std::sqrt(21 * 70)), 1e-6));
  }
  EXPECT_TRUE(holds(mean(broadcast_to(array({1e308}), {5000})), {}, {1e308}));
}

CPU_TEST(KernelShapes, ASumOfAViewMakesNoCopy) {
  const GpuArray sliced = slice(randn({200, 800}), 1, 0, 400), stretched = broadcast_to(randn({200, 1}), {200, 400});
  const MemoryMeter meter;
  for (const GpuArray& x : {sliced, stretched}) {
    for (const Axes& axes : {Axes{0}, {1}, {0, 1}}) sum(x, axes);
  }
  EXPECT_LT(meter.peak_bytes(), sliced.size());
}

DEVICE_TEST(KernelShapes, GradientsAlongAnAxis) {
  for (const Shape& shape : line_shapes()) {
    TRACE(shape);
    expect_as_composed([](const Arrays& in) { return softmax(in[0], 1); }, {randn(shape)}, 2e-6);
    expect_as_composed([](const Arrays& in) { return log_softmax(in[0], 1); }, {randn(shape)}, 2e-5);
    expect_as_composed([](const Arrays& in) { return prod(in[0], 1); },
                       {where(rand(shape) * shape[1] < 1, 0, 1 + randn(shape) / 256)}, 2e-6);
  }
}

DEVICE_TEST(KernelShapes, TheFirstNanIsEveryExtreme) {
  for (const Shape& shape : line_shapes()) {
    TRACE(shape);
    const Index at = shape[1] / 2;
    const GpuArray x = put_slice(randn(shape), 1, Range(at, {}), not_a_number);
    EXPECT_TRUE(all(isnan(max(x, 1))).item<bool>());
    EXPECT_TRUE(all(argmin(x, 1) == at).item<bool>());
  }
}

DEVICE_TEST(KernelShapes, AProductRecoversFromBeyondTheRangeOfADouble) {
  const GpuArray factors = vcat({full({200}, 0x1p100), full({200}, 0x1p-100), full({1}, 3)});
  EXPECT_TRUE(holds(prod(factors), {}, {3}));
  EXPECT_TRUE(same(prod(tile(unsqueeze(flip(factors, 0), 1), {1, 20}), 0), full({20}, 3)));
}

DEVICE_TEST(KernelShapes, AProductsGradientIsThatOfTheOtherFactors) {
  const auto slopes = [](const Values& factors, DType dtype) {
    return grad([](const GpuArray& x) { return prod(x); }, make(factors, {factors.size()}, dtype));
  };
  for (const DType dtype : float_dtypes) {
    EXPECT_TRUE(holds(slopes({2, -3, 5}, dtype), {3}, {-15, 10, -6}));
    EXPECT_TRUE(holds(slopes({2, 0, 5}, dtype), {3}, {0, 10, 0}));
    const double tiny = dtype == DType::float32 ? 0x1p-120 : 0x1p-1000;
    EXPECT_TRUE(holds(slopes({tiny, tiny}, dtype), {2}, {tiny, tiny}));
    EXPECT_TRUE(holds(slopes({1 / tiny, 1 / tiny}, dtype), {2}, {1 / tiny, 1 / tiny}));
    EXPECT_TRUE(holds(slopes(Values(12, tiny), dtype), {12}, Values(12, 0)));
  }
}

DEVICE_TEST(KernelShapes, ProductsOfExtremeFactors) {
  for (const DType dtype : float_dtypes) {
    const double least = dtype == DType::float32 ? 0x1p-149 : 0x1p-1074,
                 most = dtype == DType::float32 ? 0x1p127 : 0x1p1023;
    const std::vector<std::pair<Values, double>> cases{
        {{least, most, 3}, least * most * 3},
        {{least, least, least, least, least, least, most, most, most, most, most, most}, std::pow(least * most, 6)},
        {{least, -1}, -least},
        {{least, least}, 0},
        {{most, -most}, -inf},
        {{most, most, 0}, 0},
        {{least, least, -inf}, -inf},
        {{0, inf}, not_a_number}};
    for (const auto& [factors, expected] : cases) {
      for (const Index gap : {1, 8, 3000}) {
        TRACE(dtype << ' ' << expected << " with factors " << gap << " apart");
        const GpuArray row = flatten(pad(make(factors, {factors.size(), 1}, dtype), {{0, 0}, {0, gap - 1}}, 1));
        EXPECT_TRUE(holds(prod(row), {}, {expected}));
        EXPECT_TRUE(holds(prod(tile(unsqueeze(row, 1), {1, 5}), 0), {5}, Values(5, expected)));
      }
    }
  }
}

DEVICE_TEST(KernelShapes, BroadcastsAndTransposes) {
  Dice dice;
  const std::vector<std::pair<Shape, Shape>> pairs{
      {{700, 3}, {3}},      {{700, 3}, {700, 1}},    {{5, 300}, {5, 1}},    {{3, 1500}, {1500}},
      {{9, 1}, {1030}},     {{40, 1, 3}, {40, 3}},   {{2, 3, 300}, {3, 1}}, {{30, 8, 16}, {30, 8, 1}},
      {{70, 67}, {70, 67}}, {{5, 6, 70}, {5, 6, 70}}};
  for (const auto& [left, right] : pairs) {
    const Host a = dice.numbers(left, DType::float32), b = dice.numbers(right, DType::float32);
    for (const DType dtype : float_dtypes) {
      for (const Layout layout : all_layouts) {
        TRACE(left << right << ' ' << layout);
        const Host expected = map(fitted(a, layout), b, [](double x, double y) { return x - y; });
        EXPECT_TRUE(matches(laid_out(a, dtype, layout) - laid_out(b, dtype), expected));
        EXPECT_TRUE(matches(copy(laid_out(a, dtype, layout)), fitted(a, layout)));
      }
    }
  }
}

DEVICE_TEST(KernelShapes, SortsKeepTiesInOrder) {
  Dice dice;
  for (const Index length : {1, 17, 128, 129, 700}) {
    for (const DType dtype : {DType::int32, DType::int64, DType::float32, DType::float64}) {
      const Host x = dice.integers({3, length}, -300, 300);
      std::vector<Index> order(3 * length);
      for (Index row = 0; row < 3; ++row) {
        const auto first = order.begin() + row * length;
        std::iota(first, first + length, 0);
        std::stable_sort(first, first + length, [&](Index a, Index b) { return x.at({row, a}) > x.at({row, b}); });
      }
      for (const Index k : {Index{1}, std::min<Index>(length, 5), length / 5, length}) {
        TRACE(k << " of " << length << ' ' << dtype_name(dtype));
        const Host expected = tabulate({3, k}, [&](const Position& at) { return order[at[0] * length + at[1]]; });
        EXPECT_TRUE(matches(topk(laid_out(x, dtype), k).indices, expected));
      }
    }
  }
}

CPU_TEST(KernelShapes, GathersLargerThanTheCache) {
  const GpuArray ids = randint(0, 50, {40'000});
  for (const Index width : {63, 64}) {
    const GpuArray columns = arange(width, DType::float32), table = unsqueeze(arange(50), 1) * 100 + columns;
    EXPECT_TRUE(all(gather(table, ids) == unsqueeze(ids, 1) * 100 + columns).item<bool>()) << width;
  }
}

DEVICE_TEST(KernelShapes, IndicesAlongAnAxis) {
  for (const Shape& shape : {Shape{40, 9, 1}, {3, 90, 1}, {2, 30, 70}}) {
    for (const Index count : {1, 6, 100}) {
      TRACE(shape << count);
      const GpuArray index = randint(0, shape[1], shape.with(1, count));
      expect_as_composed([&](const Arrays& in) { return take_along_axis(in[0], index, 1); }, {randn(shape)}, 2e-6);
      const Host slots = on_host(index), values = on_host(randn(index.shape()));
      const Host expected = tabulate(shape, [&](const Position& at) {
        double last = 0;
        for (Index k = 0; k < count; ++k)
          last = slots.index_at(at.with(1, k)) == at[1] ? values.at(at.with(1, k)) : last;
        return last;
      });
      EXPECT_TRUE(matches(put_along_axis(zeros(shape), index, laid_out(values, DType::float32), 1), expected));
    }
  }
}

// These integers are small enough for float32 to be exact.
CPU_TEST(KernelShapes, Products) {
  const std::vector<Shape> sizes{{50, 3, 3, 3},    {1, 101, 5, 1},     {3, 7, 16, 17},  {2, 55, 40, 100},
                                 {1, 1, 9000, 1},  {1, 9, 1100, 30},   {1, 70, 300, 1}, {1, 1, 300, 70},
                                 {2, 5, 200, 40},  {1, 140, 520, 130}, {1, 20, 1, 30},  {40, 1, 64, 1},
                                 {1, 70, 4200, 1}, {1, 12, 600, 50},   {50, 3, 3, 1},   {9, 3, 1, 3},
                                 {2, 1100, 4, 1},  {7, 2, 2, 4},       {3, 1, 700, 150}};
  for (const Shape& size : sizes) {
    const GpuArray a = randint(-3, 4, {size[0], size[1], size[2]}), b = randint(-3, 4, {size[0], size[2], size[3]});
    const GpuArray expected = sum(unsqueeze(a, 3) * unsqueeze(b, 1), 2);
    EXPECT_TRUE(same(matmul(a, b), expected));
    EXPECT_TRUE(same(matmul(a * ((Index{1} << 45) + 1), b), expected * ((Index{1} << 45) + 1)));
    for (const DType dtype : float_dtypes) {
      const auto forms = [&](const GpuArray& x) {
        return Arrays{x.to(dtype), transpose(copy(transpose(x.to(dtype), {0, 2, 1})), {0, 2, 1})};
      };
      for (const GpuArray& left : forms(a)) {
        for (const GpuArray& right : forms(b)) EXPECT_TRUE(near(matmul(left, right), expected, 0)) << size;
      }
    }
  }
}

DEVICE_TEST(KernelShapes, AMatrixTimesABatchHasOneGradient) {
  const GpuArray matrix = randn({64, 64}), batch = randn({100, 64, 2});
  const MemoryMeter meter;
  Tape tape;
  tape.gradients(sum(matmul(tape.watch(matrix), batch)));
  EXPECT_LT(meter.peak_bytes(), 100 * matrix.size());
}

// The layer's parameters are further inputs.
template <class Layer>
void expect_layer_as_composed(const Layer& layer, const Shape& shape, double tolerance, DType dtype = DType::float32) {
  TRACE(shape);
  std::vector<std::string> names;
  Arrays inputs{randn(shape, dtype) + 3};
  for (const auto& [name, parameter] : layer.named_parameters()) {
    names.push_back(name);
    inputs.push_back(randn(parameter.value().shape(), dtype));
  }
  const auto call = [&](const Arrays& in) {
    Fields weights;
    for (std::size_t i = 0; i < names.size(); ++i) weights[names[i]] = in[1 + i];
    const nn::Substitute substitute(layer, weights);
    return layer(in[0]);
  };
  expect_as_composed(call, inputs, tolerance);
}

DEVICE_TEST(KernelShapes, Norms) {
  for (const Shape& shape : {Shape{200, 3}, {1500, 37}, {5, 3, 49}, {2, 2, 9000}}) {
    nn::BatchNorm layer(shape[1]);
    expect_layer_as_composed(layer, shape, 2e-4);
    layer.eval();
    expect_layer_as_composed(layer, shape, 2e-4);
    layer.to(DType::float64);
    expect_layer_as_composed(layer, shape, 1e-11, DType::float64);
    layer.train();
    expect_layer_as_composed(layer, shape, 1e-11, DType::float64);
  }
  for (const Shape& shape : {Shape{700, 8}, {3, 1001}}) expect_layer_as_composed(nn::LayerNorm(shape[1]), shape, 2e-5);
}

DEVICE_TEST(KernelShapes, Windows) {
  const Shape images{2, 6, 11, 19};
  expect_layer_as_composed(nn::MaxPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}), images, 1e-6);
  expect_layer_as_composed(nn::MaxPool2d(2, {.stride = 1, .padding = 1, .dilation = 3}), images, 1e-6);
  expect_layer_as_composed(nn::MaxPool1d(4), {3, 2, 1101}, 1e-6);
  expect_layer_as_composed(nn::AvgPool2d({2, 5}, {.stride = 3, .padding = 1}), images, 1e-6);
  expect_layer_as_composed(nn::Conv2d(6, 20, 3, {.stride = 2, .padding = 1}), images, 1e-4);
  expect_layer_as_composed(nn::Conv2d(6, 12, 3, {.padding = 2, .dilation = 2, .groups = 6}), images, 1e-4);
  for (const Index out : {4, 9}) expect_layer_as_composed(nn::Conv2d(3, out, 1, {.stride = 2}), {2, 3, 16, 16}, 1e-4);
  expect_layer_as_composed(nn::Conv2d(6, 8, {1, 2}, {.stride = 4, .groups = 2}), images, 1e-4);
}

DEVICE_TEST(KernelShapes, TheFirstMaxOfAWindowWinsAtEveryStride) {
  Dice dice;
  const Index length = 203;
  const Host x = map(dice.integers({2, length}, -1, 150), [](double value) {
    return value < 0 ? -inf : value == 150 ? not_a_number : std::floor(value / 16);
  });
  for (const DType dtype : float_dtypes) {
    for (const Index stride : {1, 2, 3, 4, 9, 70}) {
      for (const Index kernel : {2, 7, 19}) {
        TRACE(dtype << ' ' << kernel << " every " << stride);
        const Shape shape{2, (length + 2 - kernel) / stride + 1};
        Values wins(2 * length);
        const Host expected = tabulate(shape, [&](const Position& at) {
          const auto value = [&](Index pixel) { return x.at({at[0], pixel}); };
          Index best = std::max<Index>(at[1] * stride - 1, 0);
          for (Index pixel = best; pixel < std::min(at[1] * stride - 1 + kernel, length); ++pixel)
            best = std::isnan(value(best)) || value(pixel) <= value(best) ? best : pixel;
          ++wins[at[0] * length + best];
          return value(best);
        });
        const nn::MaxPool1d layer(kernel, {.stride = stride, .padding = 1});
        const GpuArray in = laid_out(x, dtype);
        EXPECT_TRUE(matches(layer(in), expected));
        EXPECT_TRUE(holds(grad([&](const GpuArray& signal) { return sum(layer(signal)); }, in), {2, length}, wins));
      }
    }
  }
}

CPU_TEST(KernelShapes, FunctionsAreExactToAFewUlps) {
  for (const DType dtype : float_dtypes) {
    const double ulp = dtype == DType::float32 ? 0x1p-23 : 0x1p-52;
    const auto expect_exact = [&](const GpuArray& x, const GpuArray& y, double (*function)(double), double ulps) {
      const Values from = values(x), to = values(y);
      double worst = 0;
      for (std::size_t i = 0; i < from.size(); ++i) worst = std::max(worst, std::abs(to[i] / function(from[i]) - 1));
      EXPECT_LT(worst, ulps * ulp) << dtype_name(dtype);
    };
    const GpuArray x = linspace(-7, 7, 4000, dtype), wide = x * 12, positive = exp(x);
    expect_exact(
        wide, exp(wide), [](double v) { return std::exp(v); }, 4);
    expect_exact(
        x, erf(x), [](double v) { return std::erf(v); }, 4);
    // Its tail magnifies the rounding of x / sqrt(2) by x^2.
    expect_exact(
        x, gelu(x), [](double v) { return v / 2 * std::erfc(-v / std::sqrt(2.0)); }, 120);
    expect_exact(
        x, atan2(x, -0.75), [](double v) { return std::atan2(v, -0.75); }, 4);
    expect_exact(
        x, pow(x, -3), [](double v) { return std::pow(v, -3); }, 4);
    expect_exact(
        positive, pow(positive, 1.75), [](double v) { return std::pow(v, 1.75); }, 5);
  }
}

CPU_TEST(KernelShapes, NeighboursAmongWidePoints) {
  const Index count = 300, k = 4;
  const GpuArray points = randn({count, 24}, DType::float64) + 1000;
  const GpuArray distances = sum(square(unsqueeze(points, 1) - points), 2);
  EXPECT_TRUE(same(knn_graph(points, k).sources(), flatten(slice(argsort(distances), 1, 1, k + 1))));
  EXPECT_EQ(radius_graph(points, 6).num_edges(), sum(distances < 36).item<Index>() - count);
}

}  // namespace
}  // namespace weft::test
