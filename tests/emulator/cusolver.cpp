// Stands in for cuSOLVER's dense routines and for cuBLAS's trsm, and holds callers to their documented contracts.
// LAPACK, whose forms they share, computes.
#include <cusolverDn.h>
#include <omp.h>

#include <vector>

#include "emulator/cublas.hpp"
#include "emulator/memory.hpp"
#include "kernels/cpu/linalg/lapack.hpp"

struct cusolverDnContext : cublasContext {};

namespace weft::emulator {
namespace {

template <class Body>
cusolverStatus_t solver_call(cusolverDnHandle_t handle, const Body& body) {
  const cublasStatus_t status = blas_call(handle, body);
  return status == CUBLAS_STATUS_SUCCESS         ? CUSOLVER_STATUS_SUCCESS
         : status == CUBLAS_STATUS_ALLOC_FAILED  ? CUSOLVER_STATUS_ALLOC_FAILED
         : status == CUBLAS_STATUS_INVALID_VALUE ? CUSOLVER_STATUS_INVALID_VALUE
                                                 : CUSOLVER_STATUS_EXECUTION_FAILED;
}

// Device memory that a routine reads, writes, or both.
struct Use {
  template <class T>
  Use(const T* data, long count, bool reads, bool writes)
      : data(data), bytes(count * sizeof(T)), reads(reads), writes(writes) {}

  const void* data;
  std::size_t bytes;
  bool reads, writes;
};
template <class T>
Use read_from(const T* data, long count) {
  return {data, count, true, false};
}
template <class T>
Use written(T* data, long count) {
  return {data, count, false, true};
}
template <class T>
Use updated(T* data, long count) {
  return {data, count, true, true};
}

void insist(bool holds, const char* rule) {
  if (!holds) refuse(cudaErrorInvalidValue, "{}", rule);
}

// Of a matrix, up to its last element.
long span_of(int rows, int columns, int leading) {
  insist(rows >= 0 && columns >= 0 && leading >= std::max(rows, 1), "an extent or a leading dimension is too small");
  return columns == 0 ? 0 : long{columns - 1} * leading + rows;
}

void enqueue_routine(cublasContext* handle, std::vector<Use> uses, std::function<void()> compute) {
  check_stream(handle->stream);
  for (const Use& use : uses) insist(is_device_address(use.data), "every array, info included, must be on the device");
  enqueue_library_call(handle->stream, "cuSOLVER", [uses = std::move(uses), compute = std::move(compute)] {
    for (const Use& use : uses) {
      if (use.reads) check_range(Access::read, use.data, use.bytes);
      if (use.writes) check_range(Access::write, use.data, use.bytes);
    }
    // OpenBLAS's other threads may not touch device memory.
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    compute();
    omp_set_num_threads(threads);
  });
}

// What every bufferSize answers.
int workspace_for(int m, int n) { return 2 * m + n + 1; }

cusolverStatus_t answer_workspace(cusolverDnHandle_t handle, int m, int n, int* length) {
  return solver_call(handle, [&] { *length = workspace_for(m, n); });
}

// Queues compute(work, length) on the (m, n) matrix `a`. It gets a workspace of LAPACK's size on the host.
template <class T, class Compute>
cusolverStatus_t queue_factorization(cusolverDnHandle_t handle, int m, int n, T* a, int lda, T* work, int length,
                                     int* info, std::vector<Use> others, const Compute& compute) {
  return solver_call(handle, [&] {
    insist(m >= n, "only matrices with at least as many rows as columns are supported");
    insist(length >= workspace_for(m, n), "the workspace is smaller than bufferSize says");
    others.insert(others.end(), {updated(a, span_of(m, n, lda)), written(work, length), written(info, 1)});
    enqueue_routine(handle, others, [=] {
      const int own_length = 8 * (n + 8) * (m + 8);
      compute(std::vector<T>(own_length).data(), &own_length);
    });
  });
}

const char* triangle_of(cublasFillMode_t uplo) { return uplo == CUBLAS_FILL_MODE_UPPER ? "U" : "L"; }
const char* form_of(cublasOperation_t trans) { return trans == CUBLAS_OP_N ? "N" : "T"; }

}  // namespace
}  // namespace weft::emulator

using namespace weft::emulator;
namespace lapack = weft::lapack;

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  const cudaError_t status = api_call([&] {
    need_own_memory();
    *handle = new cusolverDnContext{{current_device(), nullptr}};
  });
  return status == cudaSuccess ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_ALLOC_FAILED;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return solver_call(handle, [&] { delete handle; });
}

// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t streamId) {
  return solver_call(handle, [&] { handle->stream = streamId; });
}

#define WEFT_SOLVER(T, X)                                                                                              \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(cusolverDnHandle_t h, int m, int n, T*, int, int* length) {         \
    return answer_workspace(h, m, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##getrf(cusolverDnHandle_t h, int m, int n, T* a, int lda, T* work, int* pivots,       \
                                        int* info) {                                                                   \
    return queue_factorization(h, m, n, a, lda, work, workspace_for(m, n), info, {written(pivots, n)},                 \
                               [=](T*, const int*) { lapack::getrf(&m, &n, a, &lda, pivots, info); });                 \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(cusolverDnHandle_t h, cublasFillMode_t, int n, T*, int,             \
                                                   int* length) {                                                      \
    return answer_workspace(h, n, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##potrf(cusolverDnHandle_t h, cublasFillMode_t uplo, int n, T* a, int lda, T* work,    \
                                        int length, int* info) {                                                       \
    return queue_factorization(h, n, n, a, lda, work, length, info, {},                                                \
                               [=](T*, const int*) { lapack::potrf(triangle_of(uplo), &n, a, &lda, info); });          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##geqrf_bufferSize(cusolverDnHandle_t h, int m, int n, T*, int, int* length) {         \
    return answer_workspace(h, m, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##geqrf(cusolverDnHandle_t h, int m, int n, T* a, int lda, T* tau, T* work,            \
                                        int length, int* info) {                                                       \
    return queue_factorization(h, m, n, a, lda, work, length, info, {written(tau, n)}, [=](T* own, const int* size) {  \
      lapack::geqrf(&m, &n, a, &lda, tau, own, size, info);                                                            \
    });                                                                                                                \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##orgqr_bufferSize(cusolverDnHandle_t h, int m, int n, int, const T*, int, const T*,   \
                                                   int* length) {                                                      \
    return answer_workspace(h, m, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##orgqr(cusolverDnHandle_t h, int m, int n, int k, T* a, int lda, const T* tau,        \
                                        T* work, int length, int* info) {                                              \
    return queue_factorization(                                                                                        \
        h, m, n, a, lda, work, length, info, {read_from(tau, k)},                                                      \
        [=](T* own, const int* size) { lapack::orgqr(&m, &n, &k, a, &lda, tau, own, size, info); });                   \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##syevd_bufferSize(cusolverDnHandle_t h, cusolverEigMode_t, cublasFillMode_t, int n,   \
                                                   const T*, int, const T*, int* length) {                             \
    return answer_workspace(h, n, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##syevd(cusolverDnHandle_t h, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n,    \
                                        T* a, int lda, T* w, T* work, int length, int* info) {                         \
    return queue_factorization(h, n, n, a, lda, work, length, info, {written(w, n)}, [=](T* own, const int* size) {    \
      lapack::syevd(jobz == CUSOLVER_EIG_MODE_VECTOR ? "V" : "N", triangle_of(uplo), &n, a, &lda, w, own, size,        \
                    std::vector<int>(*size).data(), size, info);                                                       \
    });                                                                                                                \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##gesvd_bufferSize(cusolverDnHandle_t h, int m, int n, int* length) {                  \
    return answer_workspace(h, m, n, length);                                                                          \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##gesvd(cusolverDnHandle_t h, signed char jobu, signed char jobvt, int m, int n, T* a, \
                                        int lda, T* s, T* u, int ldu, T* vt, int ldvt, T* work, int length, T*,        \
                                        int* info) {                                                                   \
    if (jobu != 'S' || jobvt != 'S' || ldu < m || ldvt < n) return CUSOLVER_STATUS_INVALID_VALUE;                      \
    return queue_factorization(                                                                                        \
        h, m, n, a, lda, work, length, info, {written(s, n), written(u, long{ldu} * n), written(vt, long{ldvt} * n)},  \
        [=](T* own, const int* size) {                                                                                 \
          lapack::gesdd("S", &m, &n, a, &lda, s, u, &ldu, vt, &ldvt, own, size, std::vector<int>(*size).data(), info); \
        });                                                                                                            \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##X##getrs(cusolverDnHandle_t h, cublasOperation_t trans, int n, int count, const T* a,   \
                                        int lda, const int* pivots, T* b, int ldb, int* info) {                        \
    return solver_call(h, [&] {                                                                                        \
      enqueue_routine(h,                                                                                               \
                      {read_from(a, span_of(n, n, lda)), read_from(pivots, n), updated(b, span_of(n, count, ldb)),     \
                       written(info, 1)},                                                                              \
                      [=] { lapack::getrs(form_of(trans), &n, &count, a, &lda, pivots, b, &ldb, info); });             \
    });                                                                                                                \
  }                                                                                                                    \
  cublasStatus_t cublas##X##trsm_v2(cublasHandle_t h, cublasSideMode_t side, cublasFillMode_t uplo,                    \
                                    cublasOperation_t trans, cublasDiagType_t diag, int m, int n, const T* alpha,      \
                                    const T* a, int lda, T* b, int ldb) {                                              \
    return blas_call(h, [&] {                                                                                          \
      insist(side == CUBLAS_SIDE_LEFT && !is_device_address(alpha),                                                    \
             "the triangle must be on the left, and alpha on the host");                                               \
      enqueue_routine(h, {read_from(a, span_of(m, m, lda)), updated(b, span_of(m, n, ldb))}, [=, factor = *alpha] {    \
        lapack::trsm("L", triangle_of(uplo), form_of(trans), diag == CUBLAS_DIAG_UNIT ? "U" : "N", &m, &n, &factor, a, \
                     &lda, b, &ldb);                                                                                   \
      });                                                                                                              \
    });                                                                                                                \
  }
WEFT_SOLVER(float, S)
WEFT_SOLVER(double, D)
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
