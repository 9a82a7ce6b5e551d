// The routines of LAPACK and BLAS that Weft and its emulator call, by Fortran's convention: every argument by address,
// and then the length of each character. Debian's OpenBLAS has no header for them.
#pragma once

#include <cstddef>

namespace weft::lapack {

using Size = const int*;
using Flag = const char*;
using Length = std::size_t;

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define WEFT_LAPACK(T, prefix)                                                                                         \
  int iamax(Size n, const T* x, Size step) asm("i" prefix "amax_");                                                    \
  void getrf(Size m, Size n, T* a, Size lda, int* pivots, int* info) asm(prefix "getrf_");                             \
  void getrs(Flag trans, Size n, Size count, const T* a, Size lda, const int* pivots, T* b, Size ldb, int* info,       \
             Length = 1) asm(prefix "getrs_");                                                                         \
  void trsm(Flag side, Flag uplo, Flag trans, Flag diag, Size m, Size n, const T* alpha, const T* a, Size lda, T* b,   \
            Size ldb, Length = 1, Length = 1, Length = 1, Length = 1) asm(prefix "trsm_");                             \
  void potrf(Flag uplo, Size n, T* a, Size lda, int* info, Length = 1) asm(prefix "potrf_");                           \
  void geqrf(Size m, Size n, T* a, Size lda, T* tau, T* work, Size lwork, int* info) asm(prefix "geqrf_");             \
  void orgqr(Size m, Size n, Size k, T* a, Size lda, const T* tau, T* work, Size lwork,                                \
             int* info) asm(prefix "orgqr_");                                                                          \
  void geqr2(Size m, Size n, T* a, Size lda, T* tau, T* work, int* info) asm(prefix "geqr2_");                         \
  void org2r(Size m, Size n, Size k, T* a, Size lda, const T* tau, T* work, int* info) asm(prefix "org2r_");           \
  void orm2r(Flag side, Flag trans, Size m, Size n, Size k, T* a, Size lda, const T* tau, T* b, Size ldb, T* work,     \
             int* info, Length = 1, Length = 1) asm(prefix "orm2r_");                                                  \
  void larft(Flag direct, Flag storev, Size n, Size k, const T* v, Size ldv, const T* tau, T* t, Size ldt, Length = 1, \
             Length = 1) asm(prefix "larft_");                                                                         \
  void larfb(Flag side, Flag trans, Flag direct, Flag storev, Size m, Size n, Size k, const T* v, Size ldv,            \
             const T* t, Size ldt, T* b, Size ldb, T* work, Size ldwork, Length = 1, Length = 1, Length = 1,           \
             Length = 1) asm(prefix "larfb_");                                                                         \
  void sytrd(Flag uplo, Size n, T* a, Size lda, T* d, T* e, T* tau, T* work, Size lwork, int* info,                    \
             Length = 1) asm(prefix "sytrd_");                                                                         \
  void stedc(Flag compz, Size n, T* d, T* e, T* z, Size ldz, T* work, Size lwork, int* iwork, Size liwork, int* info,  \
             Length = 1) asm(prefix "stedc_");                                                                         \
  void gebrd(Size m, Size n, T* a, Size lda, T* d, T* e, T* tauq, T* taup, T* work, Size lwork,                        \
             int* info) asm(prefix "gebrd_");                                                                          \
  void bdsdc(Flag uplo, Flag compq, Size n, T* d, T* e, T* u, Size ldu, T* vt, Size ldvt, T* q, int* iq, T* work,      \
             int* iwork, int* info, Length = 1, Length = 1) asm(prefix "bdsdc_");                                      \
  void syevd(Flag jobz, Flag uplo, Size n, T* a, Size lda, T* w, T* work, Size lwork, int* iwork, Size liwork,         \
             int* info, Length = 1, Length = 1) asm(prefix "syevd_");                                                  \
  void gesdd(Flag jobz, Size m, Size n, T* a, Size lda, T* s, T* u, Size ldu, T* vt, Size ldvt, T* work, Size lwork,   \
             int* iwork, int* info, Length = 1) asm(prefix "gesdd_");
// NOLINTEND(bugprone-macro-parentheses)
#pragma GCC visibility push(default)
WEFT_LAPACK(float, "s")
WEFT_LAPACK(double, "d")
#pragma GCC visibility pop
#undef WEFT_LAPACK

}  // namespace weft::lapack
