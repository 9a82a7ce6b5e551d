#include <cstdint>
#include <string>

#include "array/raw.hpp"
#include "io/files.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

std::string npy_with(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string header_with(const std::string& descr, const std::string& shape) {
  return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
}

GpuArray load_bytes(const std::string& bytes) { return load_npy(Scratch().file_with(bytes)); }

std::string saved_bytes(const GpuArray& x) {
  const Scratch scratch;
  save_npy(scratch.path("saved"), x);
  return bytes_of(scratch.path("saved"));
}

DEVICE_TEST(Npy, ReadsAndWritesEachDtypeAsNumPyDoes) {
  for (const DType dtype : all_dtypes) {
    const std::string path = numpy_file(dtype_name(dtype) + std::string(".npy"));
    const GpuArray x =
        make(dtype == DType::boolean ? Values{0, 1, 1, 1, 1, 1} : Values{0, 1, 2, 3, 4, 5}, {2, 3}, dtype);
    EXPECT_TRUE(same(load_npy(path), x));
    EXPECT_EQ(saved_bytes(x), bytes_of(path));
  }
}

DEVICE_TEST(Npy, ReadsAndWritesScalarsVectorsAndEmptyArraysAsNumPyDoes) {
  const Fields arrays = {{"scalar", make({2.5}, {})}, {"vector", make({2.5}, {1})}, {"empty", make({}, {3, 0, 2})}};
  for (const auto& [name, x] : arrays) {
    EXPECT_TRUE(same(load_npy(numpy_file(name + ".npy")), x));
    EXPECT_EQ(saved_bytes(x), bytes_of(numpy_file(name + ".npy")));
  }
}

DEVICE_TEST(Npy, ReadsEveryOrderAndVersion) {
  for (const char* name : {"fortran.npy", "big_endian.npy", "version_2.npy", "version_3.npy"}) {
    EXPECT_TRUE(same(load_npy(numpy_file(name)), cube())) << name;
  }
}

DEVICE_TEST(Npy, LoadsOntoTheGivenDevice) {
  EXPECT_EQ(load_npy(numpy_file("fortran.npy")).device(), default_device());
  EXPECT_EQ(load_npy(numpy_file("empty.npy")).device(), default_device());
  EXPECT_EQ(load_npy(numpy_file("fortran.npy"), Device::cpu()).device(), Device::cpu());
}

DEVICE_TEST(Npy, WritesViewsInRowMajorOrder) {
  const GpuArray x = make({0, 3, 1, 4, 2, 5}, {3, 2});
  EXPECT_EQ(saved_bytes(transpose(x)), bytes_of(numpy_file("float64.npy")));
  EXPECT_TRUE(holds(load_bytes(saved_bytes(select(x, 0, 2))), {2}, {2, 5}));
  EXPECT_TRUE(holds(load_bytes(saved_bytes(broadcast_to(make({7}, {}), {3}))), {3}, {7, 7, 7}));
}

DEVICE_TEST(Npy, KnowsTheBoundsOfIntegers) {
  for (const char* name : {"int32.npy", "int64.npy"}) {
    const auto bounds = raw::bounds(load_npy(numpy_file(name)));
    ASSERT_TRUE(bounds.has_value()) << name;
    EXPECT_EQ(bounds->low, 0);
    EXPECT_EQ(bounds->high, 5);
  }
}

DEVICE_TEST(Npy, TakesAnyByteButZeroAsTrue) {
  const GpuArray mask = load_bytes(npy_with(header_with("|b1", "(3,)"), {0, 2, -1}));
  EXPECT_EQ(saved_bytes(mask), saved_bytes(array({false, true, true})));
}

CPU_TEST(Npy, ReadsTheHeadersOfOtherWriters) {
  for (const char* header : {"{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
                             R"({"shape":(1,2,),"fortran_order":False,"descr":"u1"})",
                             " { 'fortran_order' : True , 'descr' : '>u1' , 'shape' : ( 1 , 2 ) } "}) {
    EXPECT_TRUE(holds(load_bytes(npy_with(header, {3, 4})), {1, 2}, {3, 4})) << header;
  }
}

CPU_TEST(Npy, RefusesValuesThatNoDtypeHolds) {
  EXPECT_ERROR(FormatError, load_npy(numpy_file("complex.npy")), "load_npy", "complex.npy", "'<c16'", "float16");
  EXPECT_ERROR(FormatError, load_npy(numpy_file("text.npy")), "'<U3'");
  EXPECT_ERROR(FormatError, load_npy(numpy_file("structured.npy")), "dtype 'structured' is not supported");
  EXPECT_ERROR(FormatError, load_npy(numpy_file("huge_uint64.npy")), "18446744073709551615", "int64");
  EXPECT_ERROR(FormatError, load_bytes(npy_with(header_with("|O", "(1,)"))), "'|O'");
  EXPECT_ERROR(FormatError, load_bytes(npy_with(header_with("", "(1,)"))), "dtype ''");
}

CPU_TEST(Npy, RefusesShapesThatNoArrayHas) {
  const auto load_shape = [](const char* shape) { return load_bytes(npy_with(header_with("|u1", shape))); };
  EXPECT_ERROR(FormatError, load_shape("(2, -1)"), "negative");
  EXPECT_ERROR(FormatError, load_shape("(1, 1, 1, 1, 1, 1, 1, 1, 0)"), "more than 8 axes");
  EXPECT_ERROR(FormatError, load_shape("(4294967296, 4294967296)"), "too many elements");
  EXPECT_ERROR(FormatError, load_shape("(18446744073709551616,)"), "fits 64 bits");
  EXPECT_ERROR(FormatError, load_shape("(0.5,)"), "expected ')' at character 53");
}

CPU_TEST(Npy, RefusesBrokenHeaders) {
  EXPECT_ERROR(FormatError, load_bytes("1,2,3\n4,5,6\n"), "not a .npy file");
  EXPECT_ERROR(FormatError, load_npy(numpy_file("stored.npz")), "load_npz");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("").replace(6, 1, "\x04")), "version 4.0");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("").replace(6, 1, "\x02") + "\xff\xff"), "4294901760 bytes", "limit");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("{'descr': '|u1', 'shape': (0,)}")), "lacks");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("{'shape': (0,), 'shape': (1,)}")), "repeated key 'shape'");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("{'fortran_order': 1}")), "True or False");
  EXPECT_ERROR(FormatError, load_bytes(npy_with("{'descr")), "expected '''");
  EXPECT_ERROR(FormatError, load_bytes(npy_with(header_with("|u1", "(0,)") + "x")), "its end");
}

CPU_TEST(Npy, RefusesAFileOfAnyOtherLength) {
  const std::string whole = bytes_of(numpy_file("int32.npy"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(FormatError, load_bytes(whole.substr(0, size)), "load_npy") << size;
  }
  EXPECT_ERROR(FormatError, load_bytes(whole + whole), "more than the one array");
}

CPU_TEST(Npy, AllocatesNothingOnAClaimAlone) {
  reset_peak_memory(Device::cpu());
  const Index before = memory_stats(Device::cpu()).peak_bytes;
  EXPECT_ERROR(FormatError, load_bytes(npy_with(header_with("<f8", "(100000000,)"), std::string(1'000'000, 'x'))),
               "takes 800000000 bytes", "only 1000000");
  EXPECT_LT(memory_stats(Device::cpu()).peak_bytes - before, 8'000'000);
}

}  // namespace
}  // namespace weft::test
