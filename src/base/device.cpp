#include "weft/base/device.hpp"

#include <charconv>
#include <ostream>

#include "base/fail.hpp"
#include "base/parse_device.hpp"

namespace weft {

Device Device::gpu(int ordinal) {
  if (ordinal < 0) fail<DeviceError>("gpu: the ordinal must be at least 0, not {}", ordinal);
  Device device;
  device.ordinal_ = ordinal;
  return device;
}

Device parse_device(std::string_view text) {
  if (text == "cpu") return Device::cpu();
  if (text == "gpu") return Device::gpu();
  if (const std::string_view prefix = "gpu:"; text.starts_with(prefix)) {
    int ordinal = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + prefix.size(), end, ordinal).ptr == end && ordinal >= 0) {
      return Device::gpu(ordinal);
    }
  }
  fail<DeviceError>("WEFT_DEVICE is '{}', but must be cpu, gpu or gpu:N", text);
}

std::ostream& operator<<(std::ostream& out, Device device) {
  return out << (device.is_gpu() ? "gpu:" + std::to_string(device.ordinal()) : "cpu");
}

}  // namespace weft
