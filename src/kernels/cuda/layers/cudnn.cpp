#include "kernels/cuda/layers/cudnn.hpp"

#include <array>

#include "kernels/cuda/backend.hpp"

namespace weft::kernels::cuda {
namespace {

Cudnn::Handle open_cudnn(cudaStream_t stream) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  Cudnn::Handle owned(handle);
  check(cudnnSetStream(handle, stream), "use the stream");
  return owned;
}

}  // namespace

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason = {};
  cudnnGetLastErrorString(reason.data(), reason.size());
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail_call(lacks_memory, "cuDNN", action, reason.data(), cudnnGetErrorString(status));
}

const Cudnn& make_cudnn(Context& context) { return *new Cudnn{{context, open_cudnn}}; }

}  // namespace weft::kernels::cuda
