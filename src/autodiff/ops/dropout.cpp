#include "weft/autodiff/ops/dropout.hpp"

#include <algorithm>
#include <cmath>

#include "array/random_stream.hpp"
#include "autodiff/op_call.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "autodiff/record.hpp"
#include "base/fail.hpp"
#include "kernels/random.hpp"

namespace weft {

void check_dropout_probability(const char* op, double p) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("{}: the dropout probability must be from 0 to 1, not {}", op, p);
}

kernels::DropoutMask draw_dropout_mask(double p) {
  if (p == 0) return {};
  const double threshold = std::min<double>(std::ceil(p * 0x1p32), UINT32_MAX);
  return {next_random_key(), static_cast<std::uint32_t>(threshold), p == 1 ? 0 : 1 / (1 - p)};
}

GpuArray apply_dropout_mask(GpuArray x, const kernels::DropoutMask& mask) {
  if (!mask.drops_any() || x.size() == 0) return passed_through(x);
  const raw::Provenance input = raw::provenance(x);
  x = raw::dense(x);
  const void* values = raw::data(x);
  GpuArray y = raw::reuse_or_allocate(x);
  raw::backend(y).random.dropout(y.dtype(), mask, y.size(), values, raw::data(y));
  check_result(y);
  record(input, y, [mask](GpuArray g) { return apply_dropout_mask(std::move(g), mask); });
  return y;
}

GpuArray dropout(const GpuArray& x, double p, bool training) {
  const OpCall call("dropout");
  check_dropout_probability("dropout", p);
  if (!is_floating(x.dtype())) fail<DTypeError>("dropout: the array must be float32 or float64, not {}", x.dtype());
  return training ? apply_dropout_mask(x, draw_dropout_mask(p)) : passed_through(x);
}

}  // namespace weft
