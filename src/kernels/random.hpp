// Kernels that draw random numbers, as philox.hpp defines them.
#pragma once

#include "kernels/philox.hpp"

namespace weft::kernels {

class RandomKernels {
 public:
  virtual ~RandomKernels() = default;
  // float32 or float64.
  virtual void uniform(DType dtype, RandomKey key, Index count, void* out) const = 0;
  virtual void normal(DType dtype, RandomKey key, Index count, void* out) const = 0;
  virtual void integers(UniformInteger range, RandomKey key, Index count, Index* out) const = 0;
  // float32 or float64; `in` is dense, and may be `out`. It meets the mask from that mask's `first_block` on.
  virtual void dropout(DType dtype, const DropoutMask& mask, Index first_block, Index count, const void* in,
                       void* out) const = 0;
};

}  // namespace weft::kernels
