#include "weft/io/sparse_matrix.hpp"

#include <string>

#include "io/files.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

// From tests/fixtures/sparse_matrices.py.
std::string scipy_file(const std::string& name) { return numpy_file("sparse/" + name + ".npz"); }

DEVICE_TEST(SparseMatrix, IsWhatSciPyReadsInEveryFormat) {
  const Fields dense = load_npz(scipy_file("dense"));
  ASSERT_EQ(dense.size(), 7);
  for (const auto& [name, expected] : dense) {
    const SparseMatrix matrix = load_sparse_npz(scipy_file(name));
    EXPECT_TRUE(same(to_dense(matrix), expected)) << name;
    for (const GpuArray& part : {matrix.rows, matrix.columns, matrix.values})
      EXPECT_EQ(part.device(), default_device());
  }
  EXPECT_TRUE(same(to_dense(load_sparse_npz(scipy_file("coords"))), dense.at("coo")));
  EXPECT_EQ(load_sparse_npz(scipy_file("coo")).values.size(), 8);
  EXPECT_EQ(load_sparse_npz(scipy_file("dia")).values.size(), 8);
}

CPU_TEST(SparseMatrix, AndPlainArchivesPointToEachOthersReader) {
  EXPECT_ERROR(FormatError, load_npz(scipy_file("csr")), "load_npz", "csr.npz", "load_sparse_npz");
  EXPECT_ERROR(FormatError, load_sparse_npz(numpy_file("stored.npz")), "stored.npz", "load_npz reads");
  const Scratch scratch;
  save_npz(scratch.path("a"), {{"format", ones({})}, {"shape", ones({2})}, {"data", ones({3})}});
  EXPECT_EQ(load_npz(scratch.path("a")).size(), 3);
}

CPU_TEST(SparseMatrix, RefusesFilesThatDoNotAddUp) {
  const auto load = [](const char* name) { return load_sparse_npz(scipy_file(name)); };
  EXPECT_ERROR(FormatError, load("cube"), "load_sparse_npz", "cube.npz", "3 axes");
  EXPECT_ERROR(FormatError, load("lil"), "'lil'", "csr, csc, coo");
  EXPECT_ERROR(FormatError, load("falling"), "'indptr'", "rise");
  EXPECT_ERROR(FormatError, load("overlong"), "'indptr'", "at most 8");
  EXPECT_ERROR(FormatError, load("tall"), "'indptr'", "5 values");
  EXPECT_ERROR(FormatError, load("narrow"), "'indices'", "holds 5");
  EXPECT_ERROR(FormatError, load("short"), "8 values", "has 7");
}

CPU_TEST(SparseMatrix, NoDamagedByteChangesIt) {
  const Scratch scratch;
  const GpuArray expected = to_dense(load_sparse_npz(scipy_file("csr")));
  const std::string whole = bytes_of(scipy_file("csr"));
  for (std::size_t position = 0; position < whole.size(); ++position) {
    std::string damaged = whole;
    damaged[position] ^= 1;
    const auto error = thrown_by(
        [&] { EXPECT_TRUE(same(to_dense(load_sparse_npz(scratch.file_with(damaged))), expected)) << position; });
    EXPECT_TRUE(error == nullptr || is_error(error, typeid(FormatError), {})) << position << message_of(error);
  }
}

DEVICE_TEST(SparseMatrix, ChecksItsEntriesAndPassesGradientsOn) {
  const GpuArray rows = array({1, 1, 0}), columns = array({2, 2, 0});
  const auto dense = [&](const Arrays& in) { return to_dense({2, 3, rows, columns, in[0]}); };
  EXPECT_TRUE(passed(gradcheck(dense, {randn({3}, DType::float64)})));
  EXPECT_ERROR(IndexError, to_dense({3, 2, rows, columns, ones({3})}), "to_dense", "column 2", "2 columns");
  EXPECT_ERROR(ShapeError, to_dense({2, 3, rows, columns, ones({2})}), "to_dense", "(3)", "(2)");
  EXPECT_ERROR(ShapeError, to_dense({INT64_MAX, 3, rows, columns, ones({3})}), "to_dense");
}

}  // namespace
}  // namespace weft::test
