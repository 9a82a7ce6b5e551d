// BatchNorm's op. `x` is (batch, channels, positions), and the other arrays are (channels), all on one device.
#pragma once

#include <optional>

#include "weft/array/gpu_array.hpp"

namespace weft {

struct ChannelStatistics {
  GpuArray mean, variance;
};

struct NormalizedChannels {
  GpuArray output;
  ChannelStatistics statistics;  // those that were used, as constants
};

// Without `given` statistics it takes those of the batch, in which each channel has some values.
NormalizedChannels normalize_channels(const GpuArray& x, const GpuArray& weight, const GpuArray& bias,
                                      const std::optional<ChannelStatistics>& given, double eps);

}  // namespace weft
