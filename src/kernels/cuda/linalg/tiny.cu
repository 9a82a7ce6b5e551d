#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/linalg/tiny.hpp"
#include "kernels/linalg/elements.hpp"
#include "kernels/linalg/tiny.hpp"

namespace weft::kernels::cuda {
namespace {

template <class T>
struct FactorEach {
  Factorization job;
  __device__ void operator()() const {
    for (const Index item : grid_stride(job.batch)) tiny::factor<T>(job, item);
  }
};

template <class T>
struct SubstituteEach {
  Substitution job;
  __device__ void operator()() const {
    for (const Index column : grid_stride(job.batch * job.count)) tiny::substitute<T>(job, column);
  }
};

template <class T>
struct CheckEachPivot {
  Index count, size;
  const T* factors;
  std::uint8_t* lost;
  __device__ void operator()() const {
    for (const Index at : grid_stride(count))
      lost[at] = tiny::is_lost_pivot(factors + at / size * size * size, size, at % size) ? 1 : 0;
  }
};

template <class T>
struct ReflectEach {
  Reflection job;
  __device__ void operator()() const {
    for (const Index column : grid_stride(job.batch * job.count)) tiny::reflect<T>(job, column);
  }
};

template <class T>
struct FollowEach {
  Chain job;
  __device__ void operator()() const {
    const Index inner = job.extents.inner;
    for (const Index line : grid_stride(job.extents.outer * inner)) {
      Carried<T> carried = 0;
      follow_lines<T>(job, line / inner * job.extents.length * inner + line % inner, 1, &carried);
    }
  }
};

template <class T>
struct MeasureEach {
  Distances job;
  Index row_size;  // of what it writes
  __device__ void operator()() const {
    for (const Index at : grid_stride(job.batch * job.rows * row_size)) {
      if (job.d_left == nullptr) {
        static_cast<T*>(job.lengths)[at] = distance_of<T>(job, at / row_size, at % row_size);
      } else {
        static_cast<T*>(job.d_left)[at] = distance_gradient_of<T>(job, at / row_size, at % row_size);
      }
    }
  }
};

}  // namespace

template <class T>
inline constexpr int resident_blocks<FactorEach<T>> = 1;

void factor_by_threads(const Context& context, DType dtype, const Factorization& job) {
  visit_float(dtype, [&]<class T>() { launch(context, grid_for(context, job.batch), FactorEach<T>{job}); });
}

void substitute_by_threads(const Context& context, DType dtype, const Substitution& job) {
  visit_float(dtype,
              [&]<class T>() { launch(context, grid_for(context, job.batch * job.count), SubstituteEach<T>{job}); });
}

void find_lost_pivots_by_threads(const Context& context, DType dtype, Index batch, Index size, const void* factors,
                                 std::uint8_t* lost) {
  visit_float(dtype, [&]<class T>() {
    launch(context, grid_for(context, batch * size),
           CheckEachPivot<T>{batch * size, size, static_cast<const T*>(factors), lost});
  });
}

void reflect_by_threads(const Context& context, DType dtype, const Reflection& job) {
  visit_float(dtype,
              [&]<class T>() { launch(context, grid_for(context, job.batch * job.count), ReflectEach<T>{job}); });
}

void follow_by_threads(const Context& context, DType dtype, const Chain& job) {
  const Grid grid = grid_for(context, job.extents.outer * job.extents.inner);
  visit_wide(dtype, [&]<class T>() { launch(context, grid, FollowEach<T>{job}); });
}

void measure_by_threads(const Context& context, DType dtype, const Distances& job) {
  const Index row_size = job.d_left == nullptr ? job.columns : job.width;
  const Grid grid = grid_for(context, job.batch * job.rows * row_size);
  visit_float(dtype, [&]<class T>() { launch(context, grid, MeasureEach<T>{job, row_size}); });
}

}  // namespace weft::kernels::cuda
