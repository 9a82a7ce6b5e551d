#pragma once

namespace weft::kernels {

class NormalizationKernels {
 public:
  virtual ~NormalizationKernels() = default;
};

}  // namespace weft::kernels
