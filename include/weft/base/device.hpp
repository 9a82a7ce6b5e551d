#pragma once

#include <iosfwd>

#pragma GCC visibility push(default)
namespace weft {

/// Where an array lives: the CPU, or one of the GPUs.
class Device {
 public:
  /// The default is cpu(): the host's memory and cores.
  Device() = default;
  static Device cpu() { return {}; }
  /// Names a GPU. Whether it exists is checked when it is used.
  static Device gpu(int ordinal = 0);
  // Only a named device changes, since x.device() = Device::gpu() would do nothing.
  Device(const Device&) = default;
  Device& operator=(const Device&) & = default;
  ~Device() = default;

  /// True for whatever gpu() returns, even if there is no such GPU.
  bool is_gpu() const { return ordinal_ >= 0; }
  /// The GPU's number, or -1 for the CPU.
  int ordinal() const { return ordinal_; }

  /// Equal if both are the CPU, or the same GPU.
  friend bool operator==(Device a, Device b) { return a.ordinal_ == b.ordinal_; }
  friend bool operator!=(Device a, Device b) { return !(a == b); }

 private:
  // No constructor takes it: even a private one makes the shape of array(values, {2}) ambiguous under g++.
  int ordinal_ = -1;
};

/// Prints as cpu or gpu:0.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace weft
#pragma GCC visibility pop
