#pragma once

namespace weft::kernels {

class SparseKernels {
 public:
  virtual ~SparseKernels() = default;
};

}  // namespace weft::kernels
