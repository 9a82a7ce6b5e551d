#include "weft/autodiff/parameter.hpp"

#include "autodiff/cells.hpp"
#include "autodiff/parameter_access.hpp"
#include "autodiff/recording.hpp"
#include "autodiff/surroundings.hpp"
#include "base/fail.hpp"

namespace weft {

Parameter::Parameter(const GpuArray& value) : slot_(std::make_shared<Slot>()) {
  if (!is_floating(value.dtype())) {
    fail<DTypeError>("Parameter: the value must be float32 or float64, not {}", value.dtype());
  }
  slot_->value = raw::detached(raw::owned(value));
  slot_->identity = raw::fresh_identity();
}

GpuArray Parameter::value() const {
  ParameterRead read = read_parameter(*this);
  if (read.substituted) return passed_through(read.value);
  // Each read has an identity of its own, so one that no tape saw stays a constant.
  GpuArray value = raw::detached(std::move(read.value));
  record_read(*this, value);
  return value;
}

void Parameter::assign(const GpuArray& value) {
  if (is_tracked(value)) stop_tapes_of_earlier_cells();
  if (is_tracked(value)) {
    fail<TapeError>(
        "assign: the value is tracked by a recording tape, but an assignment is never recorded; "
        "pass stop_gradient(value), or use nn::Substitute to differentiate through it");
  }
  if (const Shape shape = slot_->value.shape(); value.shape() != shape) {
    fail<ShapeError>("assign: the parameter has shape {}, but the value has shape {}", shape, value.shape());
  }
  slot_->value = value_to_store(*this, value);
}

GpuArray value_to_store(const Parameter& parameter, const GpuArray& value) {
  const GpuArray& stored = stored_value(parameter);
  return raw::detached(raw::owned(raw::cast(raw::transfer(value, stored.device()), stored.dtype())));
}

detail::Identity detail::key_of(const Parameter& parameter) { return ParameterAccess::identity(parameter); }

}  // namespace weft
