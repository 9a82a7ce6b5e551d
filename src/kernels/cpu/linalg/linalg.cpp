#include "kernels/linalg/linalg.hpp"

#include <cmath>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/linalg/lapack.hpp"
#include "kernels/cpu/linalg/loops.hpp"
#include "kernels/cpu/linalg/reflectors.hpp"
#include "kernels/cpu/linalg/spectral.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/strided.hpp"
#include "kernels/linalg/tiny.hpp"

namespace weft::kernels::cpu {
namespace {

template <class T>
void factor_by_lapack(Factorization::Kind kind, const FactorizationOf<T>& f) {
  using Kind = Factorization::Kind;
  const int n = f.columns;
  int info = 0;
  switch (kind) {
    case Kind::lu:
      return lapack::getrf(&n, &n, f.a, &n, f.pivots, &info);
    case Kind::cholesky:
      return lapack::potrf("L", &n, f.a, &n, f.failed);
    case Kind::householder:
      return Reflectors<T>({f.a, f.rows, n}, f.values).factor();
    case Kind::orthogonal:
      return Reflectors<T>({f.a, f.rows, n}, f.values).expand();
    case Kind::eigh:
      return find_eigenvectors(f);
    case Kind::svd:
      return find_singular_vectors(f);
  }
}

template <class T>
void substitute_by_lapack(const Substitution& job, Index item) {
  const int n = static_cast<int>(job.size), count = static_cast<int>(job.count);
  const T *a = static_cast<const T*>(job.factors) + item * n * n, one = 1;
  T* b = static_cast<T*>(job.b) + item * n * count;
  const char* form = job.transposed ? "T" : "N";
  int info = 0;
  if (job.form == Substitution::Form::lu)
    return lapack::getrs(form, &n, &count, a, &n, job.pivots + item * n, b, &n, &info);
  lapack::trsm("L", job.form == Substitution::Form::upper ? "U" : "L", form, "N", &n, &count, &one, a, &n, b, &n);
}

// trsm multiplies by the reciprocals of the diagonal, and that of a subnormal number can overflow.
bool has_subnormal_pivot(DType dtype, const Substitution& job) {
  return visit_float(dtype, [&]<class T>() {
    const T* factors = static_cast<const T*>(job.factors);
    for (Index column = 0; column < job.batch * job.size; ++column) {
      if (std::fpclassify(factors[column * job.size + column % job.size]) == FP_SUBNORMAL) return true;
    }
    return false;
  });
}

template <class T>
void reflect_by_lapack(const Reflection& job, Index item) {
  const int m = static_cast<int>(job.rows), n = static_cast<int>(job.columns), count = static_cast<int>(job.count);
  T *a = static_cast<T*>(job.reflectors) + item * m * n, *b = static_cast<T*>(job.b) + item * m * count;
  Reflectors<T>({a, m, n}, static_cast<T*>(job.scales) + item * n).apply({b, m, count}, true);
}

// A large matrix spreads over the threads itself. Smaller ones are spread by the batch.
template <class Body>
void for_each_matrix(Index batch, Index work, const Body& body) {
  constexpr Index large = Index{1} << 22;
  const auto run = [&](Index begin, Index end) {
    const LibraryThreads threads(work >= large ? num_threads() : 1);
    for (Index item = begin; item < end; ++item) body(item);
  };
  work >= large ? run(0, batch) : parallel_for(batch, work, run);
}

// Calls body(size, item) in parallel. The most common sizes come as constants, which unrolls the loops.
template <class Body>
void for_each_tiny(Index count, Index size, Index work, const Body& body) {
  parallel_for(count, work, [&](Index begin, Index end) {
    const auto run = [&](auto known) {
      for (Index item = begin; item < end; ++item) body(known, item);
    };
    if (!visit_among<2, 3>(size, [&]<int known>() { run(std::integral_constant<Index, known>()); })) run(size);
  });
}

class Linalg final : public LinalgKernels {
 public:
  void factor(DType dtype, const Factorization& job) const override {
    visit_float(dtype, [&]<class T>() {
      const Index work = job.rows * job.columns * job.columns;
      if (job.rows > tiny_matrix)
        return for_each_matrix(job.batch, work, [&](Index item) { factor_by_lapack<T>(job.kind, {job, item}); });
      for_each_tiny(job.batch, job.rows, work, [&](auto rows, Index item) {
        Factorization sized = job;
        sized.rows = rows;
        tiny::factor<T>(sized, item);
      });
    });
  }

  void substitute(DType dtype, const Substitution& job) const override {
    // LAPACK packs a triangle first, which a few right sides do not repay.
    if (job.form != Substitution::Form::lu && job.size > tiny_matrix &&
        (job.count <= 4 || has_subnormal_pivot(dtype, job)))
      return substitute_in_packs(dtype, job);
    visit_float(dtype, [&]<class T>() {
      const Index work = job.size * job.size;
      if (job.size > tiny_matrix)
        return for_each_matrix(job.batch, work * job.count, [&](Index item) { substitute_by_lapack<T>(job, item); });
      for_each_tiny(job.batch * job.count, job.size, work, [&](auto size, Index column) {
        Substitution sized = job;
        sized.size = size;
        tiny::substitute<T>(sized, column);
      });
    });
  }

  void find_lost_pivots(DType dtype, Index batch, Index size, const void* factors, std::uint8_t* lost) const override {
    visit_float(dtype, [&]<class T>() {
      for_each_tiny(batch, size, size * size, [&](Index known, Index item) {
        const T* own = static_cast<const T*>(factors) + item * known * known;
        for (Index k = 0; k < known; ++k) lost[item * known + k] = tiny::is_lost_pivot(own, known, k) ? 1 : 0;
      });
    });
  }

  void reflect(DType dtype, const Reflection& job) const override {
    visit_float(dtype, [&]<class T>() {
      const Index work = job.rows * job.columns;
      if (job.rows > tiny_matrix)
        return for_each_matrix(job.batch, work * job.count, [&](Index item) { reflect_by_lapack<T>(job, item); });
      for_each_matrix(job.batch * job.count, work, [&](Index column) { tiny::reflect<T>(job, column); });
    });
  }

  void follow(DType dtype, const Chain& job) const override { follow_in_packs(dtype, job); }
  void measure(DType dtype, const Distances& job) const override { measure_in_packs(dtype, job); }
};

}  // namespace

const LinalgKernels* make_linalg() { return new Linalg; }

}  // namespace weft::kernels::cpu
