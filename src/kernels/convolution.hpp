#pragma once

namespace weft::kernels {

class ConvolutionKernels {
 public:
  virtual ~ConvolutionKernels() = default;
};

}  // namespace weft::kernels
