// Slices with checked bounds, and their reverse.
#pragma once

#include <vector>

#include "array/raw.hpp"
#include "weft/autodiff/subscripts.hpp"

namespace weft {

// The positions that Python's start:stop:step names.
raw::Slice checked_slice(const char* op, const Shape& shape, int axis, const Range& range);

inline raw::Slice behind_batch_axis(raw::Slice slice) { return {slice.axis + 1, slice.start, slice.count, slice.step}; }

GpuArray take_slice(const GpuArray& x, const raw::Slice& slice);

// `x` with each part added into its slice.
GpuArray add_to_slices(GpuArray x, const std::vector<raw::Slice>& slices, Arrays parts);

}  // namespace weft
