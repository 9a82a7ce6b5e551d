#include "weft/array/creation.hpp"

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"

namespace weft {

GpuArray detail::from_host(const void* elements, Index count, DType dtype, const Shape& shape, Device device) {
  if (const Index size = checked_size("array", shape); size != count) {
    fail<ShapeError>("array: shape {} needs {} values, but {} were given", shape, size, count);
  }
  GpuArray x = raw::empty("array", shape, dtype, device);
  if (count > 0) raw::backend(x).memory.upload(raw::data(x), elements, count * element_size(dtype));
  raw::set_bounds(x, raw::host_bounds(elements, count, dtype));
  return x;
}

}  // namespace weft
