#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace weft::kernels::cpu {

// A scope without floating-point traps, should the program have enabled any. Kernels compute on padding lanes and on
// both sides of a choice, so they raise exceptions that the user's numbers do not cause.
class NoTraps {
 public:
  NoTraps(const NoTraps&) = delete;
  NoTraps& operator=(const NoTraps&) = delete;

#ifdef __x86_64__
  NoTraps() {
    if (had_traps()) _mm_setcsr(before_ | _MM_MASK_MASK);
  }
  ~NoTraps() {
    if (had_traps()) _mm_setcsr(before_);
  }

 private:
  bool had_traps() const { return (before_ & _MM_MASK_MASK) != _MM_MASK_MASK; }
  unsigned before_ = _mm_getcsr();
#else
  NoTraps() { std::feholdexcept(&before_); }
  ~NoTraps() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_;
#endif
};

}  // namespace weft::kernels::cpu
