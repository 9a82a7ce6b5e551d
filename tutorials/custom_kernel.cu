// An op of one's own, with its own CUDA kernel: the softsign function, x / (1 + |x|).
#include <cuda_runtime.h>

#include <weft/weft.hpp>

#include <algorithm>
#include <iostream>

using namespace weft;

__host__ __device__ double softsign_of(double x) { return x / (1 + (x < 0 ? -x : x)); }

__global__ void softsign_kernel(const double* x, double* y, Index count) {
  const Index threads = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) y[i] = softsign_of(x[i]);
}

Arrays forward(const Arrays& inputs) {
  const GpuArray x = contiguous(inputs[0]);
  const double* from = data_of<double>(x);
  const Index count = x.size();
  return {make_array(x.shape(), x.dtype(), x.device(), [&](void* to) {
    if (!x.device().is_gpu()) {
      std::transform(from, from + count, static_cast<double*>(to), softsign_of);
      return;
    }
    // On Weft's stream the kernel runs after the ops that made x, and before any that read the result.
    const cudaLaunchConfig_t config = {64, 256, 0, cuda_stream(x.device()), nullptr, 0};
    cudaError_t status = cudaSetDevice(x.device().ordinal());
    if (status == cudaSuccess)
      status = cudaLaunchKernelEx(&config, softsign_kernel, from, static_cast<double*>(to), count);
    if (status != cudaSuccess) throw DeviceError(cudaGetErrorString(status));
  })};
}

// A rule that is written in ops gives derivatives of every order.
Arrays backward(const Arrays& inputs, const Arrays& /*outputs*/, const Arrays& cotangents) {
  return {cotangents[0] / square(1 + abs(inputs[0]))};
}

GpuArray softsign(const GpuArray& x) { return custom_op("softsign", {x}, forward, backward)[0]; }

int main() try {
  const GpuArray x = array({-3.0, -1.0, 0.25, 4.0});
  std::cout << "softsign " << softsign(x) << " on " << device_name(x.device()) << '\n';
  const GradcheckReport report = gradcheck([](const Arrays& in) { return softsign(in[0]); }, {x}, {.order = 2});
  std::cout << (report.passed ? "gradcheck passed" : report.message) << '\n';
  return report.passed ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
