// What nvcc gives device code, for the host compiler. It is included ahead of every emulated .cu file.
#pragma once

// A kernel's threads share one copy of such a parameter. It must follow the type: `const T __grid_constant__ name`.
#define __grid_constant__ &
// Only `extern __shared__` arrays are emulated. On a local variable this attribute is an error.
#define __shared__ __attribute__((weak))
#define __launch_bounds__(...)

#include "emulator/maths.hpp"

// Calls of libm go to maths.cpp instead. The compiler itself joins a sin and a cos into a sincos.
#define WEFT_REDIRECT(T, name, ...) extern "C" T name(__VA_ARGS__) noexcept asm("weft_device_" #name);
#define WEFT_REDIRECT_UNARY(name, ...) WEFT_REDIRECT(float, name##f, float) WEFT_REDIRECT(double, name, double)
#define WEFT_REDIRECT_BINARY(name, ...) \
  WEFT_REDIRECT(float, name##f, float, float) WEFT_REDIRECT(double, name, double, double)
WEFT_INEXACT_FUNCTIONS(WEFT_REDIRECT_UNARY, WEFT_REDIRECT_BINARY)
WEFT_REDIRECT(void, sincosf, float, float*, float*)
WEFT_REDIRECT(void, sincos, double, double*, double*)

#include <cuda_runtime.h>

#include <cstring>
#include <tuple>
#include <type_traits>
#include <typeinfo>

#include "emulator/threads.hpp"

inline void __syncthreads(int line = __builtin_LINE()) { weft::emulator::wait_for_block(line); }
inline void __syncwarp(unsigned mask = ~0U) { weft::emulator::wait_for_lanes(mask); }

// The empty statement hides the product from the compiler, which could otherwise fuse it into a sum.
template <class T>
T unfused(T product) {
  asm("" : "+g"(product));
  return product;
}
inline float __fmul_rn(float a, float b) { return unfused(a * b); }
inline double __dmul_rn(double a, double b) { return unfused(a * b); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source_lane) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = weft::emulator::exchange(mask, bits, source_lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

// The one in cuda_runtime.h drops the kernel's type, which the emulator needs to pass the arguments.
#define cudaLaunchKernelEx launch_emulated

template <class... Parameters, class... Arguments>
cudaError_t launch_emulated(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                            const Arguments&... arguments) {
  static_assert((std::is_trivially_copyable_v<std::decay_t<Parameters>> && ...), "arguments are copied as bytes");
  struct Call {
    void (*kernel)(Parameters...);
    std::tuple<std::decay_t<Parameters>...> arguments;
  };
  const Call call{kernel, {arguments...}};
  const auto run = [](const void* data) {
    const Call& own = *static_cast<const Call*>(data);
    std::apply(own.kernel, own.arguments);
  };
  return weft::emulator::launch({typeid(kernel).name(), run, &call, sizeof(call), config->gridDim, config->blockDim,
                                 config->dynamicSmemBytes, config->stream});
}

#define threadIdx (::weft::emulator::thread_index())
#define blockIdx (::weft::emulator::block_index())
#define blockDim (::weft::emulator::block_shape())
#define gridDim (::weft::emulator::grid_shape())
