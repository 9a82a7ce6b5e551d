#include <cstdint>
#include <limits>

#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(GpuArray, IsEmptyByDefaultAndAfterAMove) {
  Arrays arrays{GpuArray(), ones({2, 3}, DType::int32)};
  const GpuArray moved = std::move(arrays[1]);
  EXPECT_EQ(moved.shape(), (Shape{2, 3}));
  for (const GpuArray& empty : arrays) {
    EXPECT_TRUE(same(empty, zeros({0})));
    EXPECT_EQ(empty.device(), Device::cpu());
    EXPECT_TRUE(holds(sum(exp(vcat({empty, empty})) + empty), {}, {0}));
    EXPECT_TRUE(holds(reshape(empty, {0, 2}).to(default_device()), {0, 2}, {}));
  }
}

DEVICE_TEST(GpuArray, DescribesItself) {
  const GpuArray x = zeros({2, 3, 4}, DType::int32);
  EXPECT_EQ(x.ndim(), 3);
  EXPECT_EQ(x.size(), 24);
  EXPECT_EQ(x.size(-1), 4);
  EXPECT_EQ(x.device(), default_device());
  EXPECT_EQ(zeros({}).size(), 1);
  EXPECT_ERROR(ShapeError, x.size(3), "axis 3", "(2, 3, 4)");
}

DEVICE_TEST(GpuArray, ConvertsWhatIsRead) {
  const GpuArray x = array({-1.75, 0.0, 0.5, 256.0});
  EXPECT_EQ(x.to_vector<int>(), (std::vector<int>{-1, 0, 0, 256}));
  EXPECT_EQ(x.to_vector<short>(), (std::vector<short>{-1, 0, 0, 256}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector<bool>{true, false, true, true}));
  EXPECT_EQ(full({1, 1}, 2.5).item<double>(), 2.5);
  EXPECT_ERROR(ShapeError, x.item<double>(), "item", "(4)");
  EXPECT_ERROR(ShapeError, zeros({0}).item<double>(), "item", "(0)");
}

DEVICE_TEST(Creation, TakesTheDtypeFromTheValues) {
  EXPECT_TRUE(same(array({true, false}), make({1, 0}, {2}, DType::boolean)));
  EXPECT_EQ(array({std::uint8_t{1}}).dtype(), DType::uint8);
  EXPECT_TRUE(same(array({std::int8_t{-1}}), array({-1})));
  EXPECT_EQ(array({1}).dtype(), DType::int32);
  EXPECT_TRUE(same(array({4000000000U}), array({Index{4000000000}})));
  EXPECT_EQ(array({1LL}).dtype(), DType::int64);
  EXPECT_EQ(array({1.0F}).dtype(), DType::float32);
  EXPECT_EQ(array(std::vector<double>()).dtype(), DType::float64);
  EXPECT_ERROR(ValueError, array({std::numeric_limits<std::size_t>::max()}), "int64");
}

DEVICE_TEST(Creation, CopiesTheValues) {
  std::vector<float> source{1, 2, 3, 4};
  const GpuArray x = array(source, {2, 2});
  source[0] = 9;
  EXPECT_TRUE(holds(x, {2, 2}, {1, 2, 3, 4}));
  EXPECT_TRUE(holds(array(source, {source.size()}), {4}, {9, 2, 3, 4}));
  EXPECT_TRUE(holds(array({1.0F, 2.0F}, {2}), {2}, {1, 2}));
  EXPECT_ERROR(ShapeError, array(source, {3, 2}), "array", "4", "(3, 2)");
}

DEVICE_TEST(Creation, FillsEveryDtype) {
  for (const DType dtype : all_dtypes) {
    SCOPED_TRACE(dtype);
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 23}}) {
      const GpuArray all_ones = ones(shape, dtype);
      EXPECT_TRUE(same(all_ones, make(Values(all_ones.size(), 1), shape, dtype)));
      EXPECT_TRUE(same(zeros_like(all_ones), make(Values(all_ones.size(), 0), shape, dtype)));
      EXPECT_TRUE(same(ones_like(zeros(shape, dtype)), all_ones));
    }
    EXPECT_TRUE(same(full({2}, 7, dtype), make({7, 7}, {2}, dtype)));
    if (dtype == DType::boolean) continue;
    EXPECT_TRUE(same(arange(3, dtype), make({0, 1, 2}, {3}, dtype)));
  }
  const Index odd = (Index{1} << 60) + 1;
  EXPECT_EQ(full({}, odd, DType::int64).item<Index>(), odd);
  EXPECT_EQ(zeros_like(ones({1}, DType::int32, Device::cpu())).device(), Device::cpu());
}

DEVICE_TEST(Creation, RefusesBadShapesAndValues) {
  EXPECT_ERROR(ShapeError, zeros({2, -1}), "zeros", "(2, -1)");
  EXPECT_ERROR(ShapeError, ones({Index{1} << 32, Index{1} << 32}), "ones", "4294967296");
  EXPECT_ERROR(ValueError, arange(-1), "arange", "-1");
  EXPECT_ERROR(ValueError, full({1}, 256, DType::uint8), "full", "256", "uint8");
  EXPECT_ERROR(ValueError, full({1}, -1, DType::uint8), "full", "-1");
  EXPECT_ERROR(ValueError, full({1}, 1e19, DType::int64), "full", "int64");
  EXPECT_ERROR(ValueError, full({1}, not_a_number, DType::int32), "full", "nan");
}

}  // namespace
}  // namespace weft::test
