#pragma once

#include <memory>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// A slot for state that is saved with a module but not learned, such as a running mean. It has any dtype, and no tape
/// watches it. Copies share the slot.
class Buffer {
 public:
  // A move makes a copy, so that a moved-from buffer keeps its slot.
  Buffer(const Buffer&) = default;
  Buffer& operator=(const Buffer&) = default;
  ~Buffer() = default;

  /// The current value, as a constant.
  GpuArray value() const;
  /// Lets a buffer stand for its value() in any op.
  operator GpuArray() const { return value(); }

  /// Replaces the value with a constant of the same shape, converted to the slot's dtype and device. A layer may do so
  /// while it runs, except under vmap. gradcheck leaves no such change behind. A value that an integer slot cannot hold
  /// exactly is a ValueError; checking one of a wider dtype waits for the GPU.
  void assign(const GpuArray& value) const;

 private:
  friend class Module;
  explicit Buffer(const GpuArray& value);

  std::shared_ptr<GpuArray> slot_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
