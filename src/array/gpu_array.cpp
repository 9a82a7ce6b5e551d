#include "weft/array/gpu_array.hpp"

#include "array/raw.hpp"
#include "base/fail.hpp"

namespace weft {

namespace {
thread_local raw::Exits* innermost_exits = nullptr;
}

raw::Exits::Exits() : outer_(std::exchange(innermost_exits, this)) {}
raw::Exits::~Exits() { innermost_exits = outer_; }

void raw::Exits::note(const GpuArray& x) {
  for (Exits* exits = innermost_exits; exits != nullptr; exits = exits->outer_) exits->arrays_.push_back(identity(x));
}

void GpuArray::check_one_element() const {
  if (size() != 1) fail<ShapeError>("item: the array must have one element, but has shape {}", shape());
}

void GpuArray::read(DType dtype, void* host) const {
  if (size() == 0) return;
  raw::Exits::note(*this);
  // Converting on the host spares a GPU a launch.
  const GpuArray values =
      raw::dense(dtype == this->dtype() ? *this : raw::cast(raw::transfer(*this, Device::cpu()), dtype));
  raw::backend(values).memory.download(host, raw::data(values), size() * element_size(dtype));
}

const detail::ArrayHeader& GpuArray::default_header() {
  // Never destroyed, since arrays in static storage may outlive it.
  static const auto* const header =
      new detail::ArrayHeader{nullptr, {Shape::vector(0)}, 0, 0, Device::cpu(), DType::float32, true};
  return *header;
}

}  // namespace weft
