// One GPU: its memory, its stream and its library handles.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cudnn.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <typeinfo>

#include "kernels/pool.hpp"

namespace weft::kernels::cuda {

// Each throws a DeviceError that says what failed and why, unless the status is success.
void check(cudaError_t status, const char* action);
void check(cudaError_t status, const std::type_info& kernel);
void check(cublasStatus_t status, const char* action);
void check(cudnnStatus_t status, const char* action);

// Makes a GPU this thread's current device for a scope.
class OnDevice {
 public:
  explicit OnDevice(int ordinal);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  int ordinal_;
  int previous_ = 0;
};

// Host memory that is page-locked for a GPU.
std::unique_ptr<Memory> make_pinned_memory(int ordinal);

class Context final : public Memory {
 public:
  explicit Context(int ordinal);

  int ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }
  cudaStream_t stream() const { return stream_.get(); }
  Pool& pool() { return pool_; }
  // Enough blocks to keep the device busy. Kernels stride over any further work.
  Index max_blocks() const { return max_blocks_; }

  // Checks the status of call(handle), which has the handle to itself.
  template <class Call>
  void with_cublas(const char* action, const Call& call) {
    const OnDevice on_device(ordinal_);
    const std::lock_guard lock(cublas_mutex_);
    check(call(cublas_.get()), action);
  }

  template <class Call>
  void with_cudnn(const char* action, const Call& call) {
    const OnDevice on_device(ordinal_);
    const std::lock_guard lock(cudnn_mutex_);
    check(call(cudnn()), action);
  }

  void* allocate(Index bytes) override;
  void release(void* block, Index bytes) noexcept override;
  void mark_usable(void* block, Index usable, Index bytes) noexcept override;
  void upload(void* device, const void* host, Index bytes) override;
  void download(void* host, const void* device, Index bytes) override;
  void synchronize() override;
  void* queue() const override { return stream(); }
  bool may_hold(const void* address) const override;
  Pool* pinned_pool() override { return &pinned_pool_; }

 private:
  template <class T, auto destroy>
  using Owned = std::unique_ptr<T, std::integral_constant<decltype(destroy), destroy>>;

  cudnnHandle_t cudnn();
  void copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction);

  int ordinal_;
  std::string name_;
  Index max_blocks_ = 0;
  Pool pool_;
  Owned<CUstream_st, cudaStreamDestroy> stream_;

  std::mutex cublas_mutex_;
  Owned<cublasContext, cublasDestroy> cublas_;

  std::mutex cudnn_mutex_;
  Owned<cudnnContext, cudnnDestroy> cudnn_;  // made on first use, which loads much code

  std::mutex staging_mutex_;
  Owned<void, cudaFreeHost> staging_;  // pinned; small uploads pass through it, and so need not wait
  Index staged_bytes_ = 0;

  std::unique_ptr<Memory> pinned_memory_ = make_pinned_memory(ordinal_);
  Pool pinned_pool_{Device::cpu(), *pinned_memory_};
};

// Whether the module holds code that the current device can run.
cudaError_t find_kernel_image();

}  // namespace weft::kernels::cuda

// Memory::mark_usable, for a stand-in of the CUDA runtime that checks accesses. Null with the real runtime.
extern "C" [[gnu::weak]] void weft_mark_device_memory(void* block, std::size_t usable, std::size_t bytes);
