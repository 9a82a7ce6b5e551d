// Gives kernels a maths library that is as far off as CUDA's may be.
#include "emulator/maths.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "emulator/running.hpp"

namespace weft::emulator {
namespace {

// SplitMix64's finaliser.
std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// The correctly rounded result, moved by up to `ulps`. As on a GPU, the same arguments give the same result, and the
// special cases of the C standard are exact: those at 0 and infinity, log(1) and pow(1, y).
template <class T, class Function, class... Arguments>
T inexact(int ulps, const Function& function, T first, Arguments... others) {
  if (!is_in_kernel()) return function(first, others...);
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  auto result = static_cast<T>(function(Wide{first}, Wide{others}...));
  const auto is_special = [](T x) { return x == 0 || !std::isfinite(x); };
  if (is_special(first) || (is_special(others) || ...) || is_special(result) || (first == 1 && result == 1)) {
    return result;
  }
  static const std::uint64_t seed = setting("WEFT_EMULATED_SEED", 1);
  std::uint64_t hash = seed;
  for (const double argument : {first, others...}) hash = scrambled(hash + std::bit_cast<std::uint64_t>(argument));
  const int error = static_cast<int>(hash % (2 * ulps + 1)) - ulps;
  const T towards = error < 0 ? 0 : std::copysign(std::numeric_limits<T>::max(), result);
  for (int step = 0; step < std::abs(error); ++step) result = std::nextafter(result, towards);
  return result;
}

}  // namespace
}  // namespace weft::emulator

#define WEFT_INEXACT(name, ulps, ...) \
  weft::emulator::inexact(            \
      ulps, [](auto... at) { return std::name(at...); }, __VA_ARGS__)
#define WEFT_UNARY(name, of_float, of_double)                                      \
  float weft_device_##name##f(float x) { return WEFT_INEXACT(name, of_float, x); } \
  double weft_device_##name(double x) { return WEFT_INEXACT(name, of_double, x); }
#define WEFT_BINARY(name, of_float, of_double)                                                 \
  float weft_device_##name##f(float x, float y) { return WEFT_INEXACT(name, of_float, x, y); } \
  double weft_device_##name(double x, double y) { return WEFT_INEXACT(name, of_double, x, y); }

extern "C" {

WEFT_INEXACT_FUNCTIONS(WEFT_UNARY, WEFT_BINARY)

void weft_device_sincosf(float x, float* sine, float* cosine) {
  *sine = weft_device_sinf(x);
  *cosine = weft_device_cosf(x);
}

void weft_device_sincos(double x, double* sine, double* cosine) {
  *sine = weft_device_sin(x);
  *cosine = weft_device_cos(x);
}
}
