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

// Zeros of shape `whole`, with each part added into its slice. There is at least one part.
GpuArray sum_of_slices(const Shape& whole, const std::vector<raw::Slice>& slices, Arrays parts);

}  // namespace weft
