// Stands in for cuBLASLt's products with float32 sums, and holds callers to the contract in its header. Its heuristics
// take whatever the preferences allow: the strictest alignment, and partial sums in the result's type. It offers
// nothing for a product of depth 7, so that tests reach the caller's other path.
#include <cublasLt.h>

#include <cstring>
#include <map>
#include <vector>

#include "emulator/cublas.hpp"
#include "emulator/elements.hpp"
#include "emulator/streams.hpp"

struct cublasLtContext : cublasContext {};

namespace weft::emulator {
namespace {

// What each of the three opaque descriptors points to: its attributes by number, with their documented sizes.
struct LtAttributes {
  struct Value {
    std::size_t bytes;
    std::int64_t number;
  };
  std::map<int, Value> values;

  static LtAttributes& of(void* descriptor) { return *static_cast<LtAttributes*>(descriptor); }
  long operator[](int attribute) const { return values.at(attribute).number; }
};

template <class Opaque>
cublasStatus_t create_lt(Opaque** descriptor, std::map<int, LtAttributes::Value> values) {
  *descriptor = reinterpret_cast<Opaque*>(new LtAttributes{std::move(values)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy_lt(void* descriptor) {
  delete &LtAttributes::of(descriptor);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_lt(void* descriptor, int attribute, const void* value, std::size_t bytes) {
  auto& values = LtAttributes::of(descriptor).values;
  if (!values.contains(attribute) || values[attribute].bytes != bytes) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(values[attribute].number = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// A batch of column-major matrices, each of which is (rows, columns) after its operation.
struct LtMatrices {
  LtMatrices(void* descriptor, long operation) : is_transposed(operation == CUBLAS_OP_T) {
    const LtAttributes& layout = LtAttributes::of(descriptor);
    elements.type = static_cast<cudaDataType>(layout[CUBLASLT_MATRIX_LAYOUT_TYPE]);
    rows = layout[CUBLASLT_MATRIX_LAYOUT_ROWS];
    columns = layout[CUBLASLT_MATRIX_LAYOUT_COLS];
    leading = layout[CUBLASLT_MATRIX_LAYOUT_LD];
    count = layout[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    stride = layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
    if (leading < rows) refuse(cudaErrorInvalidValue, "a leading dimension is {}, for {} rows", leading, rows);
    if (is_transposed) std::swap(rows, columns);
  }

  long at(long matrix, long row, long column) const {
    return matrix * stride + (is_transposed ? column + row * leading : row + column * leading);
  }
  float factor_at(const void* data, long matrix, long row, long column) const {
    return static_cast<float>(elements.read_factor(data, at(matrix, row, column)));
  }
  void check_memory(Access access, const void* data, long matrix) const {
    for (long line = 0; line < (is_transposed ? rows : columns); ++line) {
      check_range(access, static_cast<const std::byte*>(data) + elements.bytes(matrix * stride + line * leading),
                  elements.bytes(is_transposed ? columns : rows));
    }
  }

  bool is_transposed;
  Elements elements;
  long rows = 0, columns = 0, leading = 0, count = 0, stride = 0;
};

struct LtProduct {
  LtProduct(void* operation, void* a_layout, void* b_layout, void* d_layout)
      : a(a_layout, LtAttributes::of(operation)[CUBLASLT_MATMUL_DESC_TRANSA]),
        b(b_layout, LtAttributes::of(operation)[CUBLASLT_MATMUL_DESC_TRANSB]),
        d(d_layout, CUBLAS_OP_N) {
    const long compute = LtAttributes::of(operation)[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE];
    const cudaDataType type = d.elements.type;
    a.elements.is_tf32 = b.elements.is_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    if (a.elements.type != type || b.elements.type != type || type == CUDA_R_64F ||
        LtAttributes::of(operation)[CUBLASLT_MATMUL_DESC_SCALE_TYPE] != CUDA_R_32F ||
        (compute != CUBLAS_COMPUTE_32F && !(a.elements.is_tf32 && type == CUDA_R_32F)))
      refuse(cudaErrorInvalidValue, "these types are not emulated");
    if (type != CUDA_R_16F && emulated_capability() < 80)
      refuse(cudaErrorInvalidValue, "this GPU has no tensor cores for the type");
    if (a.rows != d.rows || a.columns != b.rows || b.columns != d.columns || a.count != d.count || b.count != d.count)
      refuse(cudaErrorInvalidValue, "the layouts do not fit each other");
    if (d.count > 1 && d.stride < d.leading * d.columns) refuse(cudaErrorInvalidValue, "the results overlap");
  }

  void run(const void* a_data, const void* b_data, void* d_data, bool rounds_sums) const {
    for (long matrix = 0; matrix < d.count; ++matrix) {
      a.check_memory(Access::read, a_data, matrix);
      b.check_memory(Access::read, b_data, matrix);
      d.check_memory(Access::write, d_data, matrix);
      // Products of two narrow factors are exact in float32.
      std::vector<float> left, sums;
      for (long k = 0; k < a.columns; ++k) {
        for (long i = 0; i < a.rows; ++i) left.push_back(a.factor_at(a_data, matrix, i, k));
      }
      for (long j = 0; j < d.columns; ++j) {
        sums.assign(d.rows, 0);
        for (long k = 0; k < a.columns; ++k) {
          const float factor = b.factor_at(b_data, matrix, k, j);
          for (long i = 0; i < d.rows; ++i) sums[i] += left[k * d.rows + i] * factor;
          if (!rounds_sums && k + 1 < a.columns) continue;
          for (long i = 0; i < d.rows; ++i) {
            d.elements.write(d_data, d.at(matrix, i, j), sums[i]);
            sums[i] = static_cast<float>(d.elements.read(d_data, d.at(matrix, i, j)));
          }
        }
      }
    }
  }

  LtMatrices a, b, d;
};

// What cublasLtMatmulAlgo_t holds here. The alignments of A, B, C and D come first.
enum LtAlgorithmWord { rounds_partial_sums = 4, workspace_size };

}  // namespace
}  // namespace weft::emulator

using namespace weft::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const cudaError_t status = api_call([&] { *handle = new cublasLtContext{{current_device(), nullptr}}; });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return blas_call(handle, [&] { delete handle; });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create_lt(operation, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {4, compute}},
                               {CUBLASLT_MATMUL_DESC_SCALE_TYPE, {4, scale}},
                               {CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                               {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}}});
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create_lt(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, {4, type}},
                            {CUBLASLT_MATRIX_LAYOUT_ROWS, {8, static_cast<std::int64_t>(rows)}},
                            {CUBLASLT_MATRIX_LAYOUT_COLS, {8, static_cast<std::int64_t>(columns)}},
                            {CUBLASLT_MATRIX_LAYOUT_LD, {8, leading}},
                            {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, 1}},
                            {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, {8, 0}}});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create_lt(preference, {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
                                {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
                                {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
                                {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
                                {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
                                {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy_lt(operation); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy_lt(layout); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy_lt(preference); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return set_lt(operation, attribute, value, bytes);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return set_lt(layout, attribute, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  return set_lt(preference, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  return blas_call(handle, [&] {
    if (most <= 0) refuse(cudaErrorInvalidValue, "no algorithm is asked for");
    *count = LtProduct(operation, a, b, d).a.columns == 7 ? 0 : 1;
    if (*count == 0) return;
    const LtAttributes& allowed = LtAttributes::of(preference);
    results[0] = {};
    std::uint64_t* const words = results[0].algo.data;
    for (int i = 0; i < 4; ++i) words[i] = allowed[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
    words[rounds_partial_sums] =
        allowed[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    results[0].workspaceSize = words[workspace_size] =
        std::min(allowed[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES], 512L);
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t bytes, cudaStream_t stream) {
  return blas_call(handle, [&] {
    check_stream(stream);
    if (*static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0 || c != d ||
        c_layout != d_layout)
      refuse(cudaErrorInvalidValue, "only a plain product is emulated");
    const std::uint64_t* const words = algorithm->data;
    int operand = 0;
    for (const void* data : {a, b, c, static_cast<const void*>(d)}) {
      if (reinterpret_cast<std::uintptr_t>(data) % words[operand++] != 0)
        refuse(cudaErrorMisalignedAddress, "an operand is not aligned as the preference said");
    }
    if (bytes < words[workspace_size] || reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0)
      refuse(cudaErrorInvalidValue, "the workspace is too small, or not aligned to 256 bytes");
    const LtProduct product(operation, a_layout, b_layout, d_layout);
    enqueue_library_call(stream, "cuBLASLt", [=, rounds_sums = words[rounds_partial_sums] != 0] {
      if (bytes > 0) check_range(Access::write, workspace, bytes);
      product.run(a, b, d, rounds_sums);
    });
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
