#pragma once

#include <optional>

#include "base/export.hpp"
#include "weft/array/gpu_array.hpp"

namespace weft {

// One source's gradient. That of a sparse Embedding is the rows that a step used, and all others are zero.
struct WEFT_EXPORT Gradient {
  GpuArray values;
  // For each row of the values, its row in the source. Where one is named again, the last holds the sum and the others
  // zeros: a list without repeats would have a length that a GPU must wait for.
  std::optional<GpuArray> rows = {};
  Index extent = 0;  // of the source's first axis

  // From rows that may repeat in any way.
  static Gradient of_rows(const GpuArray& values, const GpuArray& rows, Index extent);

  GpuArray dense() const;
  Gradient operator+(const Gradient& other) const;
};

}  // namespace weft
