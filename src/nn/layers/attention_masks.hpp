// What scaled_dot_product_attention and MultiheadAttention share. `op` names the caller in errors.
#pragma once

#include <optional>

#include "weft/array/gpu_array.hpp"

namespace weft::nn {

// As a boolean array, or in the dtype of the query, and on its device.
GpuArray checked_mask(const char* op, const char* name, const GpuArray& mask, const GpuArray& query);

// A weight of 0 does not stop a NaN, forward or backward. So under masks, the rows of the inputs that are not finite
// become zeros, and in the end the queries that could see such a row get NaN.
struct NonFiniteRows {
  GpuArray queries, keys;  // which rows those were, with a last axis of 1

  // Clears the rows of query, key and value. Null if there are known to be none, for which a GPU would have to wait.
  static std::optional<NonFiniteRows> clear(Arrays& inputs);
};

// NaN where the condition holds, and else 0.
GpuArray nan_where(const GpuArray& condition, DType dtype);

}  // namespace weft::nn
