#pragma once

#include "weft/io/sparse_matrix.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// weft::dropout in training mode, and the identity in evaluation mode.
class Dropout : public Module {
 public:
  /// `p` is the probability of dropping an element. ValueError unless it is from 0 to 1.
  explicit Dropout(double p);
  /// In training mode, each call draws a new mask from this thread's random stream.
  GpuArray operator()(const GpuArray& x) const;
  SparseMatrix operator()(const SparseMatrix& x) const;

 private:
  double p_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
