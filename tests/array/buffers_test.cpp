// Arrays over other people's memory, and the other way round.
#include "array/dlpack_versioned.hpp"
#include "support/test.hpp"
#include "weft/graph/graph.hpp"
#include "weft/nn/optim/adam.hpp"

namespace weft::test {
namespace {

CPU_TEST(Wrap, ReadsInPlaceAndNeverWrites) {
  std::vector<float> mine{1, 2, 3, 4};
  EXPECT_EQ(buffer_of(wrap(mine.data(), {2, 2})).data, mine.data());
  EXPECT_TRUE(holds(wrap(mine.data(), {4}) + 1, {4}, {2, 3, 4, 5}));
  const Parameter weight(wrap(mine.data(), {4}));
  Tape tape;
  nn::Adam({weight}).step(tape.gradients(sum(weight)));
  EXPECT_EQ(mine, (std::vector<float>{1, 2, 3, 4}));
  EXPECT_TRUE(holds(wrap({.data = &mine[3], .shape = {2, 2}, .strides = {-2, 0}}), {2, 2}, {4, 4, 2, 2}));
}

DEVICE_TEST(Wrap, RemembersNothingAboutAnIndex) {
  std::vector<Index> mine{0, 1};
  const GpuArray index = wrap(mine.data(), {2}), source = array({5.0, 7.0});
  const Graph graph(2, index, index);
  EXPECT_TRUE(holds(scatter(source, index, 2), {2}, {5, 7}));
  mine = {1, 1};
  EXPECT_TRUE(holds(scatter(source, index, 2), {2}, {0, 12}));
  mine[0] = 9;
  EXPECT_ERROR(IndexError, gather(source, index), "index 9");
  EXPECT_TRUE(holds(graph.sources(), {2}, {0, 1}));
}

CPU_TEST(Wrap, AParameterKeepsItsOwnValue) {
  float mine = 1;
  const Parameter weight(wrap(&mine, {}));
  mine = 99;
  EXPECT_TRUE(holds(weight, {}, {1}));
}

CPU_TEST(Wrap, AGraphKeepsItsOwnIds) {
  std::vector<std::int32_t> mine{0, 1};
  const Graph graph(2, wrap(mine.data(), {2}), wrap(mine.data(), {2}));
  mine[1] = 99;
  EXPECT_TRUE(holds(graph.targets(), {2}, {0, 1}));
}

DEVICE_TEST(Wrap, HoldsTheOwnerForAsLongAsAnyView) {
  const Index before = memory_stats(default_device()).live_bytes;
  GpuArray view = wrap(buffer_of(transpose(reshape(arange(6), {2, 3}))))[1];
  EXPECT_GT(memory_stats(default_device()).live_bytes, before);
  EXPECT_TRUE(holds(view, {2}, {1, 4}));
  view = GpuArray();
  EXPECT_EQ(memory_stats(default_device()).live_bytes, before);
}

DEVICE_TEST(Wrap, RefusesWhatItCannotRead) {
  const std::vector<double> mine(2);
  EXPECT_ERROR(ValueError, wrap({.shape = {2}}), "wrap", "null");
  EXPECT_ERROR(ValueError, wrap({.data = reinterpret_cast<const char*>(mine.data()) + 1, .shape = {1}}),
               "multiple of 4");
  EXPECT_ERROR(ShapeError, wrap({.data = mine.data(), .shape = {2}, .strides = {1, 1}}), "1 strides, not 2");
  EXPECT_ERROR(ShapeError, wrap({.data = mine.data(), .shape = {2}, .strides = {INT64_MIN}}), "stride");
  EXPECT_ERROR(ShapeError, wrap(mine.data(), {-1}), "negative");
  EXPECT_TRUE(holds(wrap({.shape = {0, 2}}), {0, 2}, {}));
  if (on_gpu()) {
    EXPECT_ERROR(DeviceError, wrap(mine.data(), {2}, default_device()), "not memory of gpu:0");
  }
}

DEVICE_TEST(Pointers, AreOfTheRightTypeAndOrder) {
  const GpuArray x = ones({2, 3}), turned = transpose(x);
  EXPECT_EQ(data_of<float>(x), buffer_of(turned).data);
  EXPECT_EQ(buffer_of(turned).strides, (std::vector<Index>{1, 3}));
  EXPECT_ERROR(DTypeError, data_of<double>(x), "float32", "float64");
  EXPECT_ERROR(ValueError, data_of<float>(turned), "contiguous");
  EXPECT_ERROR(DeviceError, cuda_stream(Device::cpu()), "cpu");
  if (on_gpu()) {
    EXPECT_NE(cuda_stream(default_device()), nullptr);
  }
}

CPU_TEST(Pointers, FillANewArray) {
  const auto fill = [](void* elements) { std::fill_n(static_cast<std::int32_t*>(elements), 2, 7); };
  EXPECT_TRUE(same(make_array({2}, DType::int32, Device::cpu(), fill), array({7, 7})));
}

DEVICE_TEST(DLPack, DescribesAView) {
  DLManagedTensor* managed = to_dlpack(transpose(reshape(arange(6, DType::float64), {2, 3})));
  const DLTensor& tensor = managed->dl_tensor;
  EXPECT_EQ(tensor.device.device_type, on_gpu() ? kDLCUDA : kDLCPU);
  EXPECT_EQ(std::tuple(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes), std::tuple(kDLFloat, 64, 1));
  EXPECT_EQ(std::vector(tensor.shape, tensor.shape + tensor.ndim), (std::vector<Index>{3, 2}));
  EXPECT_EQ(std::vector(tensor.strides, tensor.strides + tensor.ndim), (std::vector<Index>{1, 3}));
  EXPECT_TRUE(holds(from_dlpack(managed), {3, 2}, {0, 3, 1, 4, 2, 5}));
}

DEVICE_TEST(DLPack, ExportsNoNegativeStride) {
  DLManagedTensor* managed = to_dlpack(flip(arange(3), 0));
  EXPECT_EQ(managed->dl_tensor.strides[0], 1);
  EXPECT_TRUE(holds(from_dlpack(managed), {3}, {2, 1, 0}));
}

DEVICE_TEST(DLPack, CarriesEveryDtypeWithoutACopy) {
  for (const DType dtype : all_dtypes) {
    for (const GpuArray& x : {make({1, 0, 1}, {3}, dtype), make({1}, {}, dtype), make({}, {0, 2}, dtype)}) {
      const GpuArray back = from_dlpack(to_dlpack(x));
      EXPECT_TRUE(same(back, x));
      EXPECT_EQ(buffer_of(back).data, buffer_of(x).data);
    }
  }
}

DEVICE_TEST(DLPack, MarksAVersionedTensorReadOnly) {
  for (const bool reversed : {false, true}) {
    const GpuArray x = reversed ? flip(arange(3), 0) : arange(3);
    DLManagedTensorVersioned* managed = to_dlpack_versioned(x);
    EXPECT_EQ(managed->version.major, 1);
    EXPECT_EQ(managed->flags, reversed ? 3 : 1);
    managed->version.major = 2;
    EXPECT_ERROR(ValueError, from_dlpack(managed), "DLPack 2");
    managed->version.major = 1;
    EXPECT_TRUE(same(from_dlpack(managed), x));
  }
}

CPU_TEST(DLPack, CallsAProducersDeleterOnceAndOnlyAfterTakingOver) {
  std::vector<std::int32_t> elements{9, 1, 2};
  std::int64_t extent = 2;
  int deleted = 0;
  DLManagedTensor managed{{elements.data(), {kDLCPU, 0}, 1, {kDLInt, 16, 1}, &extent, nullptr, 4},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_ERROR(DTypeError, from_dlpack(&managed), "16 bits");
  managed.dl_tensor.dtype.bits = 32;
  managed.dl_tensor.device.device_type = kDLMetal;
  EXPECT_ERROR(DeviceError, from_dlpack(&managed), "device type 8");
  managed.dl_tensor.device.device_type = kDLCPU;
  {
    const GpuArray x = from_dlpack(&managed);
    EXPECT_TRUE(same(x, array({1, 2})));
    EXPECT_EQ(deleted, 0);
  }
  EXPECT_EQ(deleted, 1);
}

}  // namespace
}  // namespace weft::test
