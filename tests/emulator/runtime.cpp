// Stands in for libcudart. All work is done by the time a call returns.
#include "emulator/runtime.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <string_view>

#include "emulator/memory.hpp"
#include "kernels/cuda/context.hpp"

struct CUstream_st {
  int device;
};

namespace weft::emulator {
namespace {

// Trivial or never destroyed, since arrays in static storage are released late.
std::mutex mutex;
Counters all_calls;
thread_local int device_of_thread = 0;
thread_local bool device_was_set = false;
thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaError_t described_error = cudaSuccess;
thread_local char description[1024];

std::list<CUstream_st>& streams() {
  static auto& all = *new std::list<CUstream_st>;
  return all;
}

// The bytes of each block from cudaHostAlloc.
std::map<const void*, std::size_t>& pinned_blocks() {
  static auto& all = *new std::map<const void*, std::size_t>;
  return all;
}

bool is_pinned(const void* pointer) {
  const auto after = pinned_blocks().upper_bound(pointer);
  if (after == pinned_blocks().begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  return pointer < static_cast<const std::byte*>(start) + bytes;
}

bool has_defect(std::string_view name) {
  const char* defect = std::getenv("WEFT_EMULATED_DEFECT");
  return defect != nullptr && defect == name;
}

int device_count() { return static_cast<int>(std::clamp<long>(setting("WEFT_EMULATED_GPUS", 1), 0, max_devices)); }

void check_device(int device) {
  if (device < 0 || device >= device_count()) refuse(cudaErrorInvalidDevice, "there is no device {}", device);
}

void check_on_host(const void* pointer) {
  if (pointer == nullptr || is_device_address(pointer)) refuse(cudaErrorInvalidValue, "{} is not host memory", pointer);
}

}  // namespace

Entry::Entry() : lock_(mutex) { set_device_memory_open(true); }
Entry::~Entry() { set_device_memory_open(false); }

cudaError_t report(const Fault& fault) {
  *fmt::format_to_n(description, sizeof(description) - 1, "{}", fault.message).out = '\0';
  return last_error = described_error = fault.status;
}

const char* last_message() { return description; }
Counters& totals() { return all_calls; }
int current_device() { return device_of_thread; }
bool has_context() { return device_was_set; }

void check_stream(cudaStream_t stream) {
  if (stream == nullptr) refuse(cudaErrorInvalidResourceHandle, "the default stream does not wait for Weft's stream");
  if (std::none_of(streams().begin(), streams().end(), [&](const CUstream_st& live) { return &live == stream; })) {
    refuse(cudaErrorInvalidResourceHandle, "there is no such stream");
  }
  if (stream->device != device_of_thread) {
    refuse(cudaErrorInvalidResourceHandle, "the stream is of device {}, but device {} is current", stream->device,
           device_of_thread);
  }
}

long setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != '\0' ? std::strtol(text, nullptr, 10) : otherwise;
}

}  // namespace weft::emulator

using namespace weft::emulator;

[[gnu::visibility("default")]] void weft_emulator_counters(Counters* totals) {
  const Entry entry;
  *totals = all_calls;
}

[[gnu::visibility("default")]] int weft_emulator_device() { return device_of_thread; }

void weft_mark_device_memory(void* block, std::size_t usable, std::size_t bytes) {
  const Entry entry;
  mark_usable(block, usable, bytes);
}

// NOLINTBEGIN(readability-identifier-naming): the parameters have the names that NVIDIA's header gives them.
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : error == described_error ? description : "an earlier error";
}

const char* cudaGetErrorName(cudaError_t error) {
  thread_local char name[32];
  *fmt::format_to_n(name, sizeof(name) - 1, "emulated error {}", static_cast<int>(error)).out = '\0';
  return name;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = has_defect("no_driver") ? 0 : has_defect("old_driver") ? 11040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return api_call([&] {
    if (has_defect("no_driver") || has_defect("old_driver"))
      refuse(cudaErrorInsufficientDriver, "the driver is too old");
    if (device_count() == 0) refuse(cudaErrorNoDevice, "there is no device");
    *count = device_count();
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return api_call([&] {
    check_device(device);
    *prop = {};
    fmt::format_to(prop->name, "GPU emulated on the CPU");
    prop->major = has_defect("old_gpu") ? 7 : 9;
    prop->multiProcessorCount = 1;  // so that small arrays already make kernels stride over their grid
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  return api_call([&] {
    if (has_defect("old_gpu")) refuse(cudaErrorNoKernelImageForDevice, "no kernel image is available for the device");
    *attr = {};
  });
}

cudaError_t cudaGetDevice(int* device) {
  *device = device_of_thread;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return api_call([&] {
    check_device(device);
    device_of_thread = device;
    device_was_set = true;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  return api_call([&] { *pStream = &streams().emplace_back(CUstream_st{device_of_thread}); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api_call([&] {
    check_stream(stream);
    streams().remove_if([&](const CUstream_st& live) { return &live == stream; });
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api_call([&] {
    check_stream(stream);
    ++all_calls.synchronizations;
  });
}

cudaError_t cudaMalloc(void** devPtr, std::size_t size) {
  return api_call([&] {
    ++all_calls.allocations;
    *devPtr = allocate(device_of_thread, size);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return api_call([&] { release(devPtr); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return api_call([&] {
    *attributes = {};  // unregistered host memory
    for (int device = 0; device < device_count(); ++device) {
      if (!device_memory(device).holds(ptr)) continue;
      attributes->type = cudaMemoryTypeDevice;
      attributes->device = device;
    }
  });
}

cudaError_t cudaHostAlloc(void** pHost, std::size_t size, unsigned /*flags*/) {
  return api_call([&] {
    constexpr std::size_t alignment = 256;
    if (posix_memalign(pHost, alignment, size) != 0) refuse(cudaErrorMemoryAllocation, "out of host memory");
    pinned_blocks()[*pHost] = size;
  });
}

cudaError_t cudaFreeHost(void* ptr) {
  return api_call([&] {
    if (pinned_blocks().erase(ptr) == 0) refuse(cudaErrorInvalidValue, "{} is not a pinned block", ptr);
    std::free(ptr);
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return api_call([&] {
    check_stream(stream);
    if (kind == cudaMemcpyHostToDevice) {
      check_on_host(src);
      check_range(Access::write, dst, count);
      ++all_calls.uploads;
      if (!is_pinned(src)) ++all_calls.pageable_uploads;
    } else if (kind == cudaMemcpyDeviceToHost) {
      check_on_host(dst);
      check_range(Access::read, src, count);
      ++all_calls.downloads;
    } else {
      refuse(cudaErrorInvalidMemcpyDirection, "only copies between host and device are emulated");
    }
    std::memcpy(dst, src, count);
  });
}
// NOLINTEND(readability-identifier-naming)
