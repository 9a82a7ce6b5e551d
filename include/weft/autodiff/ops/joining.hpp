// Joining and splitting, at every rank and axis. Parts of different dtypes are promoted.
#pragma once

#include <vector>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Joins arrays that agree on every other axis.
GpuArray cat(const Arrays& parts, Axis axis);
/// Joins along axis 0.
GpuArray vcat(const Arrays& parts);
/// Joins along axis 1. A vector counts as a column.
GpuArray hcat(const Arrays& parts);
/// Joins arrays of one shape along a new axis.
GpuArray stack(const Arrays& parts, Axis axis = 0);
/// The reverse of cat: views of the given sizes, which add up to the extent of `axis`.
Arrays split(const GpuArray& x, const std::vector<Index>& sizes, Axis axis = 0);

}  // namespace weft
#pragma GCC visibility pop
