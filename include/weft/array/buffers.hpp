// Arrays over a program's own memory, and the memory behind an array: for living beside other code and for writing
// kernels.
#pragma once

#include <functional>
#include <memory>

#include "weft/array/gpu_array.hpp"
#include "weft/kernels/devices.hpp"

struct CUstream_st;

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class T>
constexpr DType exact_dtype() {
  constexpr bool is_unsigned = dtype_of<T>() == DType::boolean || dtype_of<T>() == DType::uint8;
  static_assert(sizeof(T) == element_size(dtype_of<T>()) && std::is_unsigned_v<T> == is_unsigned,
                "no dtype has elements of this type");
  return dtype_of<T>();
}

const void* checked_data(const GpuArray& x, DType dtype);

}  // namespace detail

/// Elements that lie in somebody's memory.
struct RawBuffer {
  /// The element at (0, 0, ...), aligned to its size. It may be null if there are no elements.
  const void* data = nullptr;
  /// The shape and the dtype that an array over the elements has.
  Shape shape = {};
  DType dtype = DType::float32;
  /// Whose memory `data` points into.
  Device device = Device::cpu();
  /// In elements, one for each axis. None means row-major without gaps.
  std::vector<Index> strides = {};
  /// Held for as long as any array reads the memory. Without it, the caller keeps the memory alive that long.
  std::shared_ptr<const void> owner = {};
};

/// An array over a buffer, without a copy. Weft never writes to it and remembers nothing about its values, so they may
/// change between uses: a tape copies what it keeps. A boolean is a byte that holds 0 or 1.
/// On a GPU, work that fills the buffer must have finished, or be queued in order with cuda_stream.
GpuArray wrap(const RawBuffer& buffer);
/// The same, for a row-major buffer whose dtype follows T.
template <class T>
GpuArray wrap(const T* data, const Shape& shape, Device device = Device::cpu()) {
  return wrap(RawBuffer{data, shape, detail::exact_dtype<T>(), device});
}

/// Where an array's elements lie, with their strides. They must not be written. The owner keeps them alive and
/// unchanged. On a GPU, work on them is ordered by cuda_stream or by synchronize.
RawBuffer buffer_of(const GpuArray& x);

/// The first element of a contiguous array of T, valid while `x` is alive. DTypeError or ValueError for any other
/// array.
template <class T>
const T* data_of(const GpuArray& x) {
  return static_cast<const T*>(detail::checked_data(x, detail::exact_dtype<T>()));
}
template <class T>
const T* data_of(const GpuArray&& x) = delete;

/// A new array, whose row-major elements `fill` writes, at once or through work that it queues in order with
/// cuda_stream. It is not called if there are none.
GpuArray make_array(const Shape& shape, DType dtype, Device device, const std::function<void(void*)>& fill);

/// The cudaStream_t on which all of Weft's work for a GPU is queued. CUDA's legacy default stream, and so cudaMemcpy,
/// runs in order with it.
CUstream_st* cuda_stream(Device device);

}  // namespace weft
#pragma GCC visibility pop
