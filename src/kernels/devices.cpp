#include "weft/kernels/devices.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "base/fail.hpp"
#include "base/parse_device.hpp"
#include "kernels/backend.hpp"
#include "kernels/build_id.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cuda_module.hpp"
#include "kernels/graph/caches.hpp"

namespace weft {
namespace {

using kernels::Backend;

constexpr int max_gpus = 64;
std::array<std::atomic<const Backend*>, max_gpus> open_gpus;

constexpr int not_chosen = -2;
std::atomic<int> default_ordinal = not_chosen, preferred_gpu = 0;
std::atomic<bool> is_tf32_allowed = false;

// CUDA does not survive a fork.
bool cuda_is_lost = false;
void close_gpus_in_child() {
  cuda_is_lost = true;
  for (auto& open : open_gpus) open = nullptr;
}

int count_gpus() {
  if (kernels::cuda_module() == nullptr) return 0;
  pthread_atfork(nullptr, nullptr, close_gpus_in_child);
  return kernels::cuda_module()->gpu_count();
}

const Backend& open_gpu(Device device) {
  if (cuda_is_lost) {
    fail<DeviceError>("no {}: this process was forked after CUDA started; use the CPU here, or fork earlier", device);
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const int count = gpu_count(); device.ordinal() >= count) {
    if (count == 0 && !kernels::built_with_cuda) fail<DeviceError>("no {}: Weft was built without CUDA", device);
    fail<DeviceError>("no {}: this machine has {} usable GPUs", device, count);
  }
  auto& open = open_gpus[device.ordinal()];
  if (open == nullptr) open = &kernels::cuda_module()->open(device.ordinal());
  return *open;
}

Device choose_default() {
  const char* setting = std::getenv("WEFT_DEVICE");
  const std::string_view name = setting != nullptr ? setting : "";
  if ((name.empty() || name == "gpu") && gpu_count() > 0) return Device::gpu(preferred_gpu % gpu_count());
  return name.empty() ? Device::cpu() : parse_device(name);
}

}  // namespace

void kernels::prefer_gpu(int number) { preferred_gpu = number; }

const Backend& kernels::backend(Device device) {
  if (!device.is_gpu()) return cpu::backend();
  const Backend* open = device.ordinal() < max_gpus ? open_gpus[device.ordinal()].load() : nullptr;
  return open != nullptr ? *open : open_gpu(device);
}

int gpu_count() {
  static const int count = count_gpus();
  return count < max_gpus ? count : max_gpus;
}

Device default_device() {
  if (int unset = not_chosen; default_ordinal == unset) {
    const Device chosen = choose_default();
    kernels::backend(chosen);
    default_ordinal.compare_exchange_strong(unset, chosen.ordinal());
  }
  const int ordinal = default_ordinal;
  return ordinal < 0 ? Device::cpu() : Device::gpu(ordinal);
}

void set_default_device(Device device) {
  kernels::backend(device);  // fails now rather than at the first array
  default_ordinal = device.ordinal();
}

std::string device_name(Device device) { return kernels::backend(device).name; }

void synchronize() {
  for (const Backend* open : open_gpus) {
    if (open != nullptr) open->memory.synchronize_device();
  }
}

void synchronize(Device device) { kernels::backend(device).memory.synchronize_device(); }

bool allow_tf32() { return is_tf32_allowed.load(std::memory_order_relaxed); }
void set_allow_tf32(bool allowed) { is_tf32_allowed = allowed; }

MemoryStats memory_stats(Device device) { return kernels::backend(device).pool.stats(); }
void reset_peak_memory(Device device) { kernels::backend(device).pool.reset_peak(); }

void release_cached_memory(Device device) {
  const Backend& backend = kernels::backend(device);
  if (const auto clear = kernels::clear_graph_caches.load()) clear();
  // Unfinished copies hold pinned memory.
  if (kernels::CopyQueue* copies = backend.memory.copy_queue()) copies->synchronize();
  backend.pool.release_cached();
  if (kernels::Pool* pinned = backend.memory.pinned_pool()) pinned->release_cached();
}

}  // namespace weft
