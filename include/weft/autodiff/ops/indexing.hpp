// Ops with an array of indices: int32 or int64, on any device. A negative or too large index is an IndexError, even
// when the result is empty.
#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How the values that meet in one slot become one.
enum class Reduce { sum, mean, max, min };

/// NumPy's take: the index's shape replaces `axis`.
GpuArray gather(const GpuArray& source, const GpuArray& index, Axis axis = 0);
/// The reverse of gather: the axes of `source` that `index` spans, from `axis`, become one of `size`.
/// A slot that gets nothing is 0, and ties share the gradient. The dtype is kept, except that a sum of booleans or
/// integers is int64, and their mean has the default dtype.
GpuArray scatter(const GpuArray& source, const GpuArray& index, Index size, Reduce reduce = Reduce::sum, Axis axis = 0);
/// NumPy's take_along_axis: `index` has the rank of `source`, and broadcasts with it on the other axes.
GpuArray take_along_axis(const GpuArray& source, const GpuArray& index, Axis axis);
/// The last axis of `index` holds coordinates in the leading axes of `source`.
GpuArray gather_nd(const GpuArray& source, const GpuArray& index);
/// The reverse of gather_nd: zeros of `shape`, into which the entries of `source` are reduced at their coordinates.
GpuArray scatter_nd(const GpuArray& source, const GpuArray& index, const Shape& shape, Reduce reduce = Reduce::sum);
/// The elements at which the boolean `mask` holds, as a vector. The two broadcast, and the mask may be on any device.
GpuArray masked_select(const GpuArray& source, const GpuArray& mask);
/// Adds a last axis of `classes` elements: 1 at each index, and 0 elsewhere.
GpuArray one_hot(const GpuArray& index, Index classes, DType dtype = DType::int64);
/// The int64 positions at which a 1-d mask is not zero. It waits for the GPU, to learn how many there are.
GpuArray nonzero(const GpuArray& mask);

}  // namespace weft
#pragma GCC visibility pop
