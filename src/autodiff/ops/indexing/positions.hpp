// Checked indices, turned into int64 positions in a flattened array. Those remember their bounds, so a gather or a
// scatter with them costs no further check. `op` names the caller in errors.
#pragma once

#include <vector>

#include "autodiff/ops/alias.hpp"

namespace weft {

// IndexError unless all of `index` is below `size`, the extent of `axis`.
void check_index(const char* op, const GpuArray& index, int axis, Index size, const Shape& source);

// On `device`. Outside vmap and traces, that copy is remembered.
GpuArray as_int64(const GpuArray& index, Device device);

// The stacked index of a vmap, as one into the slices' axes of `size` laid end to end.
GpuArray joined_index(const GpuArray& stacked, Index size, Device device);

// Of the elements that take_along_axis reads from an array of `shape`.
GpuArray positions_along(const char* op, const Shape& shape, const GpuArray& index, int axis, Device device);

// Of the entries that checked coordinates name, one array for each of `extents`. They broadcast.
GpuArray positions_of(const char* op, const Arrays& coordinates, const Shape& extents, Device device);

// Of the entries that gather_nd reads from an array of `shape`, once its leading axes are flattened.
GpuArray positions_at(const char* op, const Shape& shape, const GpuArray& index, Device device);

}  // namespace weft
