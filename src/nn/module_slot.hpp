#pragma once

#include <optional>
#include <string>

#include "weft/nn/module.hpp"

namespace weft::nn {

// A parameter or a buffer, under one of its dotted names.
struct Module::Slot {
  std::string name;
  GpuArray* value;                     // no tape sees it being read or written
  std::optional<Parameter> parameter;  // unless it is a buffer
};

}  // namespace weft::nn
