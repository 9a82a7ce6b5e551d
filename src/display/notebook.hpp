#pragma once

#include "weft/display/cells.hpp"

namespace weft {

// Null unless this thread runs a notebook's cells.
const detail::Notebook* running_notebook();

}  // namespace weft
