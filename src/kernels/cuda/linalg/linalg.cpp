// cuSOLVER is loaded at its first use. It is large, and most programs never need it.
#include "kernels/linalg/linalg.hpp"

#include <cusolverDn.h>
#include <dlfcn.h>

#include "base/fail.hpp"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/cublas.hpp"
#include "kernels/cuda/linalg/tiny.hpp"
#include "kernels/dispatch.hpp"

namespace weft::kernels::cuda {
namespace {

void* find_in_cusolver(const char* name) {
#ifdef WEFT_CUSOLVER
  static const std::string file = WEFT_CUSOLVER;
#else
  static const std::string file = fmt::format("libcusolver.so.{}", CUSOLVER_VER_MAJOR);
#endif
  static void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* found = library == nullptr ? nullptr : dlsym(library, name);
  if (found == nullptr) fail<DeviceError>("linalg: cannot load {} from {}; install cuSOLVER", name, file);
  return found;
}

#define WEFT_FROM_CUSOLVER(name) reinterpret_cast<decltype(name)*>(find_in_cusolver(#name))
// The routine for T, from the part of its name that follows the S or D.
#define WEFT_ROUTINE(name)                          \
  [] {                                              \
    if constexpr (std::is_same_v<T, float>) {       \
      return WEFT_FROM_CUSOLVER(cusolverDnS##name); \
    } else {                                        \
      return WEFT_FROM_CUSOLVER(cusolverDnD##name); \
    }                                               \
  }()

void check_cusolver(cusolverStatus_t status, const char* action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail_call(status == CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER", action, "it reports an error",
            fmt::format("status {}", static_cast<int>(status)).c_str());
}

void close_cusolver(cusolverDnHandle_t handle) { WEFT_FROM_CUSOLVER(cusolverDnDestroy)(handle); }

using Cusolver = Library<cusolverDnContext, close_cusolver>;

Cusolver::Handle open_cusolver(cudaStream_t stream) {
  cusolverDnHandle_t handle = nullptr;
  check_cusolver(WEFT_FROM_CUSOLVER(cusolverDnCreate)(&handle), "start");
  Cusolver::Handle owned(handle);
  check_cusolver(WEFT_FROM_CUSOLVER(cusolverDnSetStream)(handle, stream), "use the stream");
  return owned;
}

template <class T>
cusolverStatus_t ask_workspace(cusolverDnHandle_t handle, Factorization::Kind kind, const FactorizationOf<T>& f,
                               int* length) {
  const int m = f.rows, n = f.columns;
  switch (kind) {
    case Factorization::Kind::lu:
      return WEFT_ROUTINE(getrf_bufferSize)(handle, m, n, f.a, m, length);
    case Factorization::Kind::cholesky:
      return WEFT_ROUTINE(potrf_bufferSize)(handle, CUBLAS_FILL_MODE_LOWER, n, f.a, n, length);
    case Factorization::Kind::householder:
      return WEFT_ROUTINE(geqrf_bufferSize)(handle, m, n, f.a, m, length);
    case Factorization::Kind::orthogonal:
      return WEFT_ROUTINE(orgqr_bufferSize)(handle, m, n, n, f.a, m, f.values, length);
    case Factorization::Kind::eigh:
      return WEFT_ROUTINE(syevd_bufferSize)(handle, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, n, f.left, n,
                                            f.values, length);
    case Factorization::Kind::svd:
      break;
  }
  return WEFT_ROUTINE(gesvd_bufferSize)(handle, m, n, length);
}

template <class T>
cusolverStatus_t factor_one(cusolverDnHandle_t handle, Factorization::Kind kind, const FactorizationOf<T>& f, T* work,
                            int length, int* info) {
  const int m = f.rows, n = f.columns;
  switch (kind) {
    case Factorization::Kind::lu:
      return WEFT_ROUTINE(getrf)(handle, m, n, f.a, m, work, f.pivots, info);
    case Factorization::Kind::cholesky:
      return WEFT_ROUTINE(potrf)(handle, CUBLAS_FILL_MODE_LOWER, n, f.a, n, work, length, f.failed);
    case Factorization::Kind::householder:
      return WEFT_ROUTINE(geqrf)(handle, m, n, f.a, m, f.values, work, length, info);
    case Factorization::Kind::orthogonal:
      return WEFT_ROUTINE(orgqr)(handle, m, n, n, f.a, m, f.values, work, length, info);
    case Factorization::Kind::eigh:
      return WEFT_ROUTINE(syevd)(handle, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, n, f.left, n, f.values, work,
                                 length, f.failed);
    case Factorization::Kind::svd:
      break;
  }
  return WEFT_ROUTINE(gesvd)(handle, 'S', 'S', m, n, f.a, m, f.values, f.left, m, f.right, n, work, length, nullptr,
                             f.failed);
}

// With many matrices, one launch beats a call for each up to a larger size.
bool suits_threads(Index batch, Index rows) { return rows <= tiny_matrix || (rows <= 4 * tiny_matrix && batch >= 64); }

class Linalg final : public LinalgKernels {
 public:
  explicit Linalg(Context& context)
      : context_(context), cusolver_(context, open_cusolver), cublas_(context, open_cublas) {}

  void factor(DType dtype, const Factorization& job) const override {
    if (suits_threads(job.batch, job.rows)) return factor_by_threads(context_, dtype, job);
    visit_float(dtype, [&]<class T>() {
      int length = 0;
      call([&](cusolverDnHandle_t handle) { return ask_workspace<T>(handle, job.kind, {job, 0}, &length); });
      const Scratch<T> work(context_.pool(), std::max(length, 1));
      const Scratch<int> info(context_.pool(), 1);
      for (Index item = 0; item < job.batch; ++item)
        call([&](cusolverDnHandle_t handle) {
          return factor_one<T>(handle, job.kind, {job, item}, work.data(), length, info.data());
        });
    });
  }

  void substitute(DType dtype, const Substitution& job) const override {
    if (suits_threads(job.batch, job.size)) return substitute_by_threads(context_, dtype, job);
    for (Index item = 0; item < job.batch; ++item) {
      dtype == DType::float32 ? substitute_one<float, cublasStrsm>(job, item)
                              : substitute_one<double, cublasDtrsm>(job, item);
    }
  }

  void find_lost_pivots(DType dtype, Index batch, Index size, const void* factors, std::uint8_t* lost) const override {
    find_lost_pivots_by_threads(context_, dtype, batch, size, factors, lost);
  }
  void reflect(DType dtype, const Reflection& job) const override { reflect_by_threads(context_, dtype, job); }
  void follow(DType dtype, const Chain& job) const override { follow_by_threads(context_, dtype, job); }
  void measure(DType dtype, const Distances& job) const override { measure_by_threads(context_, dtype, job); }

 private:
  template <class Routine>
  void call(const Routine& routine) const {
    cusolver_.submit(
        [&](cusolverDnHandle_t handle) { check_cusolver(routine(handle), "factor a matrix or solve with it"); });
  }

  template <class T, auto trsm>
  void substitute_one(const Substitution& job, Index item) const {
    const int n = static_cast<int>(job.size), count = static_cast<int>(job.count);
    const T *a = static_cast<const T*>(job.factors) + item * n * n, one = 1;
    T* b = static_cast<T*>(job.b) + item * n * count;
    const cublasOperation_t form = job.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    if (job.form == Substitution::Form::lu) {
      const Scratch<int> info(context_.pool(), 1);
      return call([&](cusolverDnHandle_t handle) {
        return WEFT_ROUTINE(getrs)(handle, form, n, count, a, n, job.pivots + item * n, b, n, info.data());
      });
    }
    const cublasFillMode_t triangle =
        job.form == Substitution::Form::upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    cublas_.submit([&](cublasHandle_t handle) {
      check_cublas(trsm(handle, CUBLAS_SIDE_LEFT, triangle, form, CUBLAS_DIAG_NON_UNIT, n, count, &one, a, n, b, n),
                   "solve with a triangle");
    });
  }

  Context& context_;
  Cusolver cusolver_;
  Cublas cublas_;
};

#undef WEFT_ROUTINE
#undef WEFT_FROM_CUSOLVER

}  // namespace

const LinalgKernels& make_linalg(Context& context) { return *new Linalg(context); }

}  // namespace weft::kernels::cuda
