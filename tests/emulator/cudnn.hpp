// What the stand-ins for cuDNN's compute calls share. Descriptors are the real library's, which needs no GPU for them.
#pragma once

#include <cudnn.h>

#include <functional>

#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

struct cudnnContext {
  int device;
  cudaStream_t stream;
};

namespace weft::emulator {

// Runs `body` as one call into the emulator. A Fault becomes a status, and cudnnGetLastErrorString gives its message.
cudnnStatus_t cudnn_call(cudnnHandle_t handle, const std::function<void()>& body);

// For the real library's calls that read a descriptor.
inline void expect_success(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) refuse(cudaErrorInvalidValue, "bad descriptor: {}", cudnnGetErrorString(status));
}

}  // namespace weft::emulator
