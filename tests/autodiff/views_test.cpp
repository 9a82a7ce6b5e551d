#include <limits>

#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Views, ShareTheirStorage) {
  const GpuArray x = ones({40, 50});
  const MemoryMeter meter;
  const Arrays views{reshape(x, {10, -1}),
                     transpose(x),
                     slice(x, 1, -1, 3, -2),
                     select(x, 1, 7),
                     broadcast_to(x, {1000, 40, 50}),
                     split(x, {20, 30}, 1)[1],
                     stop_gradient(x),
                     reshape(transpose(x), {5, 10, 1, 40}),
                     reshape(slice(x, 1, 0, 50, 2), {-1}),
                     x.to(x.dtype()),
                     x.to(x.device())};
  EXPECT_EQ(meter.peak_bytes(), 0);
}

DEVICE_TEST(Views, KeepTheirStorageAlive) {
  const MemoryMeter meter;
  {
    const GpuArray tail = slice(arange(1000), 0, -2, 1000);
    const GpuArray other = zeros({1000}, DType::int64);
    EXPECT_TRUE(holds(tail, {2}, {998, 999}));
  }
  EXPECT_EQ(meter.live_bytes(), 0);
}

DEVICE_TEST(Views, HaveSizesBeyond32Bits) {
  const Index many = Index{1} << 40;
  const GpuArray wide = broadcast_to(array({1, 2}), {many, 2});
  EXPECT_EQ(wide.size(), 2 * many);
  EXPECT_TRUE(holds(select(wide, 0, many - 1), {2}, {1, 2}));
  EXPECT_TRUE(holds(gather(wide, array({many - 1})), {1, 2}, {1, 2}));
}

// What Python's range(size)[start:stop:step] holds.
Values python_slice(Index size, Index start, Index stop, Index step) {
  const auto clamped = [&](Index bound) {
    return std::clamp<Index>(bound < 0 ? bound + size : bound, step < 0 ? -1 : 0, step < 0 ? size - 1 : size);
  };
  Values picked;
  for (Index i = clamped(start); step < 0 ? i > clamped(stop) : i < clamped(stop); i += step) {
    picked.push_back(static_cast<double>(i));
  }
  return picked;
}

CPU_TEST(Slice, IsPythonsForAllBounds) {
  for (const Index size : {0, 1, 4}) {
    for (Index start = -6; start <= 6; ++start) {
      for (Index stop = -6; stop <= 6; ++stop) {
        for (const Index step : {-5, -2, -1, 1, 3}) {
          const Values expected = python_slice(size, start, stop, step);
          ASSERT_TRUE(holds(slice(arange(size), 0, start, stop, step), {expected.size()}, expected))
              << size << '[' << start << ':' << stop << ':' << step << ']';
        }
      }
    }
  }
}

DEVICE_TEST(Slice, TakesTheExtremesOfInt64) {
  const Index most = std::numeric_limits<Index>::max(), least = std::numeric_limits<Index>::min();
  const GpuArray x = reshape(arange(6), {3, 2});
  EXPECT_TRUE(holds(slice(x, 0, least, most), {3, 2}, {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(holds(slice(x, 0, most, least, -1), {3, 2}, {4, 5, 2, 3, 0, 1}));
  EXPECT_TRUE(holds(slice(x, 0, 1, most, most), {1, 2}, {2, 3}));
  EXPECT_TRUE(holds(slice(x, 0, most, least, least), {1, 2}, {4, 5}));
}

DEVICE_TEST(Slice, TakesAnEmptyBoundForTheEnd) {
  const GpuArray x = arange(4);
  EXPECT_TRUE(holds(slice(x, 0, 1, {}), {3}, {1, 2, 3}));
  EXPECT_TRUE(holds(slice(x, 0, {}, -1), {3}, {0, 1, 2}));
  EXPECT_TRUE(holds(slice(x, 0, {}, {}, -1), {4}, {3, 2, 1, 0}));
  EXPECT_TRUE(holds(slice(x, 0, 1, 0), {0}, {}));
}

DEVICE_TEST(Reshape, OfAnyViewKeepsRowMajorOrder) {
  for (const Layout layout : all_layouts) {
    const Host x = fitted(Dice().numbers({2, 3, 4}, DType::float64), layout);
    const GpuArray view = laid_out(x, DType::float64, layout);
    for (const Shape& shape :
         std::vector<Shape>{{24}, {6, 4}, {2, 12}, {4, 6}, {2, 3, 2, 2}, {1, 2, 1, 3, 4, 1}, {3, 2, 4}}) {
      EXPECT_TRUE(holds(reshape(view, shape), shape, x.values)) << layout;
    }
  }
}

DEVICE_TEST(Views, OfViewsAddUpTheirGradients) {
  const auto overlapping = [](const Arrays& in) {
    const GpuArray flipped = slice(transpose(in[0]), 0, -1, -9, -1);
    return sin(slice(flipped, 0, 0, 2) * slice(flipped, 0, 1, 3) * select(in[0], 1, 0)) + sum(in[0] * in[0]);
  };
  EXPECT_TRUE(passed(gradcheck(overlapping, {randn({2, 3}, DType::float64)}, {.order = 2})));
}

}  // namespace
}  // namespace weft::test
