#pragma once

namespace weft::kernels {

class RecurrentKernels {
 public:
  virtual ~RecurrentKernels() = default;
};

}  // namespace weft::kernels
