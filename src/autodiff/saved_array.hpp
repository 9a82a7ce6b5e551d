#pragma once

#include <memory>
#include <span>

#include "array/thread_context.hpp"

namespace weft {

struct Recomputed;

// An array that is kept for a later rule. Wrapped memory may change before then, so it is copied. An array that an open
// trace computed is not kept at all: that trace is replayed when it is needed.
class SavedArray {
 public:
  SavedArray() = default;
  // `traces` are those that may recompute it, of which the last that can is chosen.
  SavedArray(const GpuArray& x, std::span<const std::shared_ptr<Trace>> traces);

  GpuArray get() const { return recomputed_ ? recompute() : array_; }
  GpuArray take() { return recomputed_ ? std::exchange(*this, {}).recompute() : std::move(array_); }

 private:
  GpuArray recompute() const;

  GpuArray array_;  // with no elements, if it is recomputed
  std::shared_ptr<Recomputed> recomputed_;
};

}  // namespace weft
