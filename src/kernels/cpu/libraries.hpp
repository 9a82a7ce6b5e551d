// What the CPU's kernels ask of oneDNN and OpenBLAS.
#pragma once

#include "kernels/convolution.hpp"
#include "kernels/matmul.hpp"

namespace weft::kernels::cpu {

// oneDNN frees its kernels at exit, before the destructors of older globals run. From then on this is false.
bool has_onednn();

// One product, whatever its `batch`, on all threads.
void multiply_by_library(const Product& product, const float* left, const float* right, float* out);
void multiply_by_library(const Product& product, const double* left, const double* right, double* out);

// As ConvolutionKernels::convolve, in float32.
void convolve_by_onednn(const Convolution& convolution, Tensor wanted, const void* first, const void* second,
                        void* result);

}  // namespace weft::kernels::cpu
