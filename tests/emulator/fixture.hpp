// A stream and some memory, for the tests of the emulator itself.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "emulator/counters.hpp"
#include "emulator/planted.hpp"

namespace weft::emulator {

// Of a call and of all the work that is queued. The device is usable afterwards.
inline std::string outcome(cudaError_t status) {
  std::string text = cudaGetErrorString(status == cudaSuccess ? cudaDeviceSynchronize() : status);
  weft_emulator_recover();
  return text;
}
inline std::string outcome(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? outcome(cudaSuccess) : cublasGetStatusString(status);
}

#define EXPECT_ACCEPTED(call) EXPECT_EQ(outcome(call), "no error")
#define EXPECT_REFUSED(call, complaint) EXPECT_THAT(outcome(call), testing::HasSubstr(complaint))
// It does not wait.
#define EXPECT_QUEUED(call) EXPECT_EQ(call, cudaSuccess)

class Emulator : public testing::Test {
 protected:
  Emulator() {
    EXPECT_ACCEPTED(cudaSetDevice(0));
    stream = new_stream();
    std::iota(counting.begin(), counting.end(), 0);
    scene = {false, upload(counting), allocate<int>(planted_count), counting.data(), upload(counting)};
    EXPECT_ACCEPTED(cudaFree(const_cast<int*>(scene.freed)));
  }

  static cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t made = nullptr;
    EXPECT_QUEUED(cudaStreamCreateWithFlags(&made, flags));
    return made;
  }

  template <class T>
  T* allocate(std::size_t count) {
    T* block = nullptr;
    EXPECT_ACCEPTED(cudaMalloc(&block, count * sizeof(T)));
    return block;
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* block = allocate<T>(values.size());
    EXPECT_ACCEPTED(cudaMemcpyAsync(block, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, stream));
    return block;
  }

  template <class T>
  std::vector<T> download(const T* block, std::size_t count) {
    std::vector<T> values(count);
    EXPECT_ACCEPTED(cudaMemcpyAsync(values.data(), block, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
    return values;
  }

  // Copies `in` to `out`.
  cudaError_t copy() { return launch_kernel(planted_faults().front().kernel, scene, stream); }

  cudaStream_t stream = nullptr;
  std::vector<int> counting = std::vector<int>(planted_count);
  Scene scene = {};
};

}  // namespace weft::emulator
