#include <cstdint>
#include <limits>

#include "support/test.hpp"

namespace weft::test {
namespace {

using testing::PrintToString;

TEST(Shape, ComparesAndPrints) {
  const std::vector<int> three(3);
  EXPECT_EQ((Shape{three.size(), 4, 5U}), Shape(std::vector<Index>{3, 4, 5}));
  EXPECT_NE((Shape{3, 4}), (Shape{4, 3}));
  EXPECT_NE(Shape{0}, Shape());
  EXPECT_EQ(PrintToString(Shape{3, 4, 5}), "(3, 4, 5)");
  EXPECT_EQ(PrintToString(Shape{3}), "(3)");
  EXPECT_EQ(PrintToString(Shape()), "()");
}

TEST(Shape, CountsNegativeAxesFromTheEnd) {
  const Shape shape{3, 4, 5};
  EXPECT_EQ(shape[-1], 5);
  EXPECT_EQ(shape[-3], 3);
  EXPECT_ERROR(ShapeError, shape[3], "axis 3", "(3, 4, 5)");
  EXPECT_ERROR(ShapeError, shape[-4], "axis -4");
  EXPECT_ERROR(ShapeError, Shape()[0], "()");
}

TEST(Shape, MakesOthers) {
  const Shape shape{3, 4, 5};
  EXPECT_EQ(shape.with(-2, 9), (Shape{3, 9, 5}));
  EXPECT_EQ(shape.part(1, 3), (Shape{4, 5}));
  EXPECT_EQ(shape.part(0, -1), (Shape{3, 4}));
  EXPECT_EQ(shape.part(-2, 3), (Shape{4, 5}));
  EXPECT_ERROR(ShapeError, shape.part(0, -4), "axis -4");
  EXPECT_EQ(shape.splice(1, 1, {7, 8}), (Shape{3, 7, 8, 5}));
  EXPECT_EQ(shape.splice(3, 0, {1}), (Shape{3, 4, 5, 1}));
  EXPECT_EQ(shape.splice(-2, 2, {}), Shape{3});
  EXPECT_ERROR(ShapeError, shape.splice(2, 2, {}), "(3, 4, 5)");
}

TEST(Shape, HasAtMostEightAxes) {
  Shape shape(std::vector<Index>(8, 1));
  EXPECT_ERROR(ShapeError, shape.push_back(1), "8", "9");
  EXPECT_ERROR(ShapeError, Shape(std::vector<Index>(9, 1)), "8", "9");
  EXPECT_ERROR(ShapeError, (Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), "8", "9");
}

TEST(Scalar, RemembersItsKindAndEveryBit) {
  EXPECT_EQ(Scalar(true).dtype(), DType::boolean);
  EXPECT_EQ(Scalar(std::uint8_t{1}).dtype(), DType::int64);
  EXPECT_EQ(Scalar(1.0F).dtype(), DType::float64);
  const Index most = std::numeric_limits<Index>::max();
  EXPECT_EQ(Scalar(most).as<Index>(), most);
  EXPECT_ERROR(ValueError, Scalar(std::numeric_limits<std::uint64_t>::max()), "18446744073709551615");
}

TEST(DType, HasNumPysNamesAndSizes) {
  std::string listed;
  for (const DType dtype : all_dtypes) listed += PrintToString(dtype) + ':' + std::to_string(element_size(dtype)) + ' ';
  EXPECT_EQ(listed, "bool:1 uint8:1 int32:4 int64:8 float32:4 float64:8 ");
}

TEST(Device, PrintsAndIsCheckedWhenUsed) {
  EXPECT_EQ(PrintToString(Device::cpu()), "cpu");
  EXPECT_EQ(PrintToString(Device::gpu(2)), "gpu:2");
  EXPECT_ERROR(DeviceError, Device::gpu(-1), "-1");
  const Device missing = Device::gpu(99), before = default_device();
  EXPECT_ERROR(DeviceError, set_default_device(missing), "gpu:99");
  EXPECT_EQ(default_device(), before);
  EXPECT_ERROR(DeviceError, zeros({0}, DType::float32, missing), "gpu:99");
  EXPECT_ERROR(DeviceError, ones({1}).to(missing), "gpu:99");
  EXPECT_ERROR(DeviceError, memory_stats(missing), "gpu:99");
}

}  // namespace
}  // namespace weft::test
