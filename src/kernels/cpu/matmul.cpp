#include "kernels/matmul.hpp"

#include <cblas.h>
#include <dnnl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace weft::kernels::cpu {
namespace {

// oneDNN frees its kernels at exit, before the destructors of older globals run. The variables of the thread that
// loaded Weft go earlier still, and from then on OpenBLAS takes all products.
std::atomic<bool> is_exiting = false;
struct ExitWatch {
  ExitWatch() = default;
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() { is_exiting = is_exiting || syscall(SYS_gettid) == getpid(); }
};
[[maybe_unused]] const bool watches_for_exit = [] {
  thread_local const ExitWatch watch;
  return true;
}();

void multiply_by_onednn(const Product& p, const float* left, const float* right, float* out) {
  const dnnl_status_t status =
      dnnl_sgemm(p.left.transposed ? 'T' : 'N', p.right.transposed ? 'T' : 'N', p.rows, p.columns, p.depth, 1, left,
                 p.left.row_stride, right, p.right.row_stride, 0, out, p.columns);
  if (status == dnnl_out_of_memory) fail<OutOfMemory>("matmul: oneDNN is out of memory");
  if (status != dnnl_success) fail<DeviceError>("matmul: oneDNN failed with status {}", static_cast<int>(status));
}

template <auto gemm, class T>
void multiply_by_openblas(const Product& p, const T* left, const T* right, T* out) {
  const auto form = [](const Matrices& matrices) { return matrices.transposed ? CblasTrans : CblasNoTrans; };
  const auto size = [](Index value) { return static_cast<int>(value); };
  gemm(CblasRowMajor, form(p.left), form(p.right), size(p.rows), size(p.columns), size(p.depth), 1, left,
       size(p.left.row_stride), right, size(p.right.row_stride), 0, out, size(p.columns));
}

// With AVX2, oneDNN may walk down an operand's columns in place. Rows that are whole KiB apart then evict each other
// from the cache, which halves its speed. OpenBLAS always packs them first, which pays unless the result is thin.
bool suits_openblas(const Product& p) {
  static const bool has_avx2_kernels = [](std::string_view core) {
    return core == "Zen" || core == "Haswell";
  }(openblas_get_corename());
  const auto collides = [](const Matrices& matrices) { return matrices.row_stride * sizeof(float) % 1024 == 0; };
  return has_avx2_kernels && std::min(p.rows, p.columns) >= 64 &&
         ((p.left.transposed && collides(p.left)) || (!p.right.transposed && collides(p.right)));
}

// With a vector on either side, oneDNN keeps one running float32 sum for each result, which stops growing at 2^24.
void multiply_one(const Product& p, const float* left, const float* right, float* out) {
  constexpr Index stretch = 4096;
  if (is_exiting || suits_openblas(p)) return multiply_by_openblas<cblas_sgemm>(p, left, right, out);
  if (p.depth <= stretch || (p.rows > 1 && p.columns > 1)) return multiply_by_onednn(p, left, right, out);
  std::vector<double> totals(p.rows * p.columns);
  Product part = p;
  for (Index first = 0; first < p.depth; first += stretch) {
    part.depth = std::min(stretch, p.depth - first);
    multiply_by_onednn(part, left + first * (p.left.transposed ? p.left.row_stride : 1),
                       right + first * (p.right.transposed ? 1 : p.right.row_stride), out);
    std::transform(totals.begin(), totals.end(), out, totals.begin(), std::plus<>());
  }
  std::copy(totals.begin(), totals.end(), out);
}

void multiply_one(const Product& p, const double* left, const double* right, double* out) {
  multiply_by_openblas<cblas_dgemm>(p, left, right, out);
}

class Matmul final : public MatmulKernels {
 public:
  void multiply(DType dtype, const Product& product, void* out) const override {
    visit_float(dtype, [&]<class T>() {
      const auto multiply_range = [&](Index begin, Index end) {
        const LibraryThreads threads;
        for (Index i = begin; i < end; ++i) {
          multiply_one(product, static_cast<const T*>(product.left.data) + i * product.left.batch_stride,
                       static_cast<const T*>(product.right.data) + i * product.right.batch_stride,
                       static_cast<T*>(out) + i * product.rows * product.columns);
        }
      };
      // The libraries spread a large product over the threads themselves. Small ones are spread by the batch.
      constexpr Index large = Index{1} << 22, multiplies_per_work = 8, call_work = 256;
      const Index cells = product.rows * product.columns;
      if (cells >= large / product.depth) return multiply_range(0, product.batch);
      parallel_for(product.batch, call_work + cells * product.depth / multiplies_per_work, multiply_range);
    });
  }
};

}  // namespace

const MatmulKernels* make_matmul() { return new Matmul; }

}  // namespace weft::kernels::cpu
