// Stands in for cuDNN's handle.
#include "emulator/cudnn.hpp"

#include <cstdio>

struct cudnnContext {
  int device;
};

namespace weft::emulator {

cudnnStatus_t cudnn_call(cudnnHandle_t handle, const std::function<void()>& body) {
  if (handle == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
  const cudaError_t status = api_call([&] {
    if (handle->device != current_device()) {
      refuse(cudaErrorInvalidDevice, "the handle is of device {}, but device {} is current", handle->device,
             current_device());
    }
    body();
  });
  if (status == cudaSuccess) return CUDNN_STATUS_SUCCESS;
  cudaGetLastError();
  return status == cudaErrorInvalidValue ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // namespace weft::emulator

using namespace weft::emulator;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const Entry entry;
  *handle = new cudnnContext{current_device()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {  // NOLINT(readability-inconsistent-*)
  return cudnn_call(handle, [&] { check_stream(stream); });
}

void cudnnGetLastErrorString(char* message, size_t max_size) { std::snprintf(message, max_size, "%s", last_message()); }
