#pragma once

#include <string_view>

#include "base/export.hpp"
#include "weft/base/device.hpp"

namespace weft {

// Reads a value of WEFT_DEVICE. The device need not exist.
WEFT_EXPORT Device parse_device(std::string_view text);

}  // namespace weft
