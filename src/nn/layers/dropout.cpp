#include "weft/nn/layers/dropout.hpp"

#include "autodiff/ops/dropout_mask.hpp"
#include "weft/autodiff/ops/dropout.hpp"
#include "weft/graph/ops/sparse_product.hpp"

namespace weft::nn {

Dropout::Dropout(double p) : p_(p) { check_dropout_probability("Dropout", p); }

GpuArray Dropout::operator()(const GpuArray& x) const { return dropout(x, p_, training()); }
SparseMatrix Dropout::operator()(const SparseMatrix& x) const { return dropout(x, p_, training()); }

}  // namespace weft::nn
