// What the CPU's kernels ask of oneDNN and OpenBLAS.
#pragma once

#include "base/export.hpp"
#include "kernels/layers/convolution.hpp"
#include "kernels/matmul.hpp"

namespace weft::kernels::cpu {

// oneDNN frees its kernels at exit, before the destructors of older globals run. From then on this is false.
bool has_onednn();
// Whether oneDNN may use the processor's bfloat16 instructions. Without them, widening to float32 is faster.
bool has_bfloat16_products();

// One product, whatever its `batch`, on all threads.
void multiply_by_library(const Product& product, const float* left, const float* right, float* out);
void multiply_by_library(const Product& product, const double* left, const double* right, double* out);
// A whole batch, of bfloat16 or float32. False if oneDNN has only its slow reference code for it.
WEFT_EXPORT bool multiply_by_onednn_primitive(DType dtype, const Product& product, void* out);

// As ConvolutionKernels::convolve, in float32 or bfloat16.
void convolve_by_onednn(DType dtype, const Convolution& convolution, Tensor wanted, const void* first,
                        const void* second, void* result);

}  // namespace weft::kernels::cpu
