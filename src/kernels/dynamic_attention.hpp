#pragma once

namespace weft::kernels {

class DynamicAttentionKernels {
 public:
  virtual ~DynamicAttentionKernels() = default;
};

}  // namespace weft::kernels
