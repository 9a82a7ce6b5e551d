#include "weft/array/buffers.hpp"

#include <algorithm>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"

namespace weft {
namespace {

Strides checked_strides(const RawBuffer& buffer) {
  if (buffer.strides.empty()) return dense_strides(buffer.shape);
  if (std::ssize(buffer.strides) != buffer.shape.ndim()) {
    fail<ShapeError>("wrap: shape {} needs {} strides, not {}", buffer.shape, buffer.shape.ndim(),
                     buffer.strides.size());
  }
  Strides strides = {};
  for (int axis = 0; axis < buffer.shape.ndim(); ++axis) {
    const Index extent = buffer.shape[axis], limit = INT64_MAX / (8 * max_rank) / std::max<Index>(extent, 1);
    strides[axis] = extent > 1 ? buffer.strides[axis] : 0;
    if (strides[axis] > limit || strides[axis] < -limit) {
      fail<ShapeError>("wrap: the stride {} of axis {} reaches beyond 64-bit addresses", strides[axis], axis);
    }
  }
  return strides;
}

// Kernels that are still queued may read the memory, so its owner is let go only after them.
struct QueuedOwner {
  QueuedOwner(kernels::Memory& memory, std::shared_ptr<const void> owner) : memory(memory), owner(std::move(owner)) {}
  QueuedOwner(const QueuedOwner&) = delete;
  QueuedOwner& operator=(const QueuedOwner&) = delete;
  ~QueuedOwner() {
    try {
      memory.synchronize();
    } catch (const DeviceError&) {
      return;  // a GPU that has failed runs nothing more
    }
  }

  kernels::Memory& memory;
  std::shared_ptr<const void> owner;
};

}  // namespace

GpuArray wrap(const RawBuffer& buffer) {
  const Index size = checked_size("wrap", buffer.shape);
  const raw::Layout layout{buffer.shape, checked_strides(buffer), 0};
  if (size == 0) return raw::empty("wrap", buffer.shape, buffer.dtype, buffer.device);
  if (buffer.data == nullptr) fail<ValueError>("wrap: the pointer is null, but shape {} has elements", buffer.shape);
  if (reinterpret_cast<std::uintptr_t>(buffer.data) % element_size(buffer.dtype) != 0) {
    fail<ValueError>("wrap: {} needs an address that is a multiple of {}, not {}", buffer.dtype,
                     element_size(buffer.dtype), buffer.data);
  }
  kernels::Memory& memory = kernels::backend(buffer.device).memory;
  if (!memory.may_hold(buffer.data)) fail<DeviceError>("wrap: {} is not memory of {}", buffer.data, buffer.device);
  auto storage = std::make_shared<detail::Storage>(buffer.data, std::make_shared<QueuedOwner>(memory, buffer.owner));
  return raw::over(std::move(storage), layout, buffer.dtype, buffer.device);
}

RawBuffer buffer_of(const GpuArray& x) {
  raw::HostReads::note(x);
  const Strides& strides = raw::layout(x).strides;
  return {raw::data(x),
          x.shape(),
          x.dtype(),
          x.device(),
          {strides.begin(), strides.begin() + x.ndim()},
          detail::ArrayAccess::storage(x)};
}

const void* detail::checked_data(const GpuArray& x, DType dtype) {
  if (x.dtype() != dtype) fail<DTypeError>("data_of: the array is {}, not {}", x.dtype(), dtype);
  if (!raw::is_dense(x)) {
    fail<ValueError>("data_of: this view of shape {} has gaps or another order; pass contiguous(x), or use buffer_of",
                     x.shape());
  }
  raw::HostReads::note(x);
  return raw::data(x);
}

GpuArray make_array(const Shape& shape, DType dtype, Device device, const std::function<void(void*)>& fill) {
  if (!fill) fail<ValueError>("make_array: the function is empty");
  GpuArray x = raw::empty("make_array", shape, dtype, device);
  if (x.size() > 0) fill(raw::data(x));
  return x;
}

CUstream_st* cuda_stream(Device device) {
  if (!device.is_gpu()) fail<DeviceError>("cuda_stream: the device must be a GPU, not {}", device);
  return static_cast<CUstream_st*>(kernels::backend(device).memory.queue());
}

}  // namespace weft
