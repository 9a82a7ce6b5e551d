#pragma once

#include "weft/array/gpu_array.hpp"

namespace weft {

// LayerNorm's op. The inputs are (rows, length), then perhaps a weight, then perhaps a bias, both (length). They have
// one float dtype and one device.
GpuArray normalize_rows(Arrays inputs, double eps);

}  // namespace weft
