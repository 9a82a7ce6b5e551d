// Parameters as modules and optimisers see them.
#pragma once

#include "weft/autodiff/parameter.hpp"

namespace weft {

struct detail::ParameterAccess {
  static GpuArray& slot(const Parameter& parameter) { return parameter.slot_->value; }
  static Identity identity(const Parameter& parameter) { return parameter.slot_->identity; }
};

// What the slot holds. No tape sees it being read or written.
inline GpuArray& stored_value(const Parameter& parameter) { return detail::ParameterAccess::slot(parameter); }

// `value` as the slot would hold it: untracked, and with its dtype and device.
GpuArray value_to_store(const Parameter& parameter, const GpuArray& value);

}  // namespace weft
