#include <cfloat>
#include <cmath>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "io/files.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

testing::AssertionResult same_fields(const Fields& actual, const Fields& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << actual.size() << " arrays";
  for (const auto& [name, x] : expected) {
    if (!actual.contains(name)) return testing::AssertionFailure() << "no array " << name;
    if (auto result = same(actual.at(name), x); !result) return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

Fields cube_and_ids() { return {{"cube", cube()}, {"größe/ids", array<Index>({3, 1, 2})}}; }

DEVICE_TEST(Npz, ReadsStoredCompressedZip64AndEmptyArchives) {
  for (const char* name : {"stored.npz", "compressed.npz", "zip64.npz"}) {
    EXPECT_TRUE(same_fields(load_npz(numpy_file(name)), cube_and_ids())) << name;
  }
  EXPECT_TRUE(load_npz(numpy_file("empty.npz")).empty());
}

DEVICE_TEST(Npz, WidensEveryDtypeWithoutLoss) {
  const Fields expected = {
      {"b1", array({false, true})},
      {"i1", array({-128, 1, 127})},
      {"i2", array({-32768, 1, 32767})},
      {"i4", array({INT32_MIN, 1, INT32_MAX})},
      {"i8", array<Index>({INT64_MIN, 1, INT64_MAX})},
      {"u1", array<std::uint8_t>({0, 1, 255})},
      {"u2", array({0, 1, 65535})},
      {"u4", array<Index>({0, 1, 4294967295})},
      {"u8", array<Index>({0, 1, INT64_MAX})},
      {"f2", make({-65504, 0, 0x1p-24, 0x1p-14, 1.5, inf, -inf, not_a_number}, {8}, DType::float32)},
      {"f4", make({-FLT_MAX, 0, FLT_TRUE_MIN, FLT_MIN, 1.5, inf, -inf, not_a_number}, {8}, DType::float32)},
      {"f8", make({-DBL_MAX, 0, DBL_TRUE_MIN, DBL_MIN, 1.5, inf, -inf, not_a_number}, {8})}};
  const Fields loaded = load_npz(numpy_file("extremes.npz"));
  for (const std::string order : {"little_", "big_"}) {
    for (const auto& [code, x] : expected) EXPECT_TRUE(same(loaded.at(order + code), x)) << order << code;
    EXPECT_EQ(loaded.at(order + "u8").to_vector<Index>().back(), INT64_MAX);
    EXPECT_TRUE(std::signbit(values(loaded.at(order + "f2"))[1]));
  }
}

CPU_TEST(Npz, ReadsAnEntryFarLargerThanItsArchive) {
  std::vector<int> expected(1'200'000);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<int>(i % 3);
  EXPECT_TRUE(load_npz(numpy_file("long.npz")).at("cycle").to_vector<int>() == expected);
}

DEVICE_TEST(Npz, ReadsWhatItWrites) {
  const Scratch scratch;
  Fields arrays = cube_and_ids();
  arrays.insert({{"view", transpose(cube())}, {"empty", GpuArray()}, {"", make({1}, {})}, {"a.npy", array({true})}});
  save_npz(scratch.path("a.npz"), arrays);
  const Fields loaded = load_npz(scratch.path("a.npz"));
  EXPECT_TRUE(same_fields(loaded, arrays));
  EXPECT_EQ(loaded.at("cube").device(), default_device());
  save_npz(scratch.path("a.npz"), {});
  EXPECT_EQ(bytes_of(scratch.path("a.npz")), bytes_of(numpy_file("empty.npz")));
  EXPECT_EQ(scratch.file_count(), 1);
}

CPU_TEST(Npz, RefusesNamesThatAnArchiveCannotHold) {
  const Scratch scratch;
  EXPECT_ERROR(ValueError, save_npz(scratch.path("a"), {{std::string{'a', '\0', 'b'}, cube()}}), "save_npz", "null");
  EXPECT_ERROR(ValueError, save_npz(scratch.path("a"), {{std::string(70'000, 'a'), cube()}}), "65531 bytes");
  EXPECT_ERROR(ValueError, save_npz(scratch.path("a"), {{"\xff", cube()}}), "UTF-8");
  EXPECT_EQ(scratch.file_count(), 0);
}

CPU_TEST(Npz, NamesTheEntryAtFault) {
  EXPECT_ERROR(FormatError, load_npz(numpy_file("text_entry.npz"), {"names"}), "load_npz", "text_entry.npz",
               "'names.npy'", "<U3");
  EXPECT_ERROR(FormatError, load_npz(numpy_file("same_name.npz")), "entry 'a'", "same name");
  EXPECT_ERROR(FormatError, load_npz(numpy_file("boastful.npz")), "entry 'x.npy'");
}

CPU_TEST(Npz, RefusesOtherFilesAndTruncatedOnes) {
  EXPECT_ERROR(FormatError, load_npz(numpy_file("int32.npy")), "a .npy file, which load_npy reads");
  const Scratch scratch;
  const std::string whole = bytes_of(numpy_file("compressed.npz"));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(FormatError, load_npz(scratch.file_with(whole.substr(0, size))), "load_npz") << size;
  }
}

CPU_TEST(Npz, ComparesChecksums) {
  std::string bytes = bytes_of(numpy_file("stored.npz"));
  bytes[bytes.find("\x93NUMPY") + 128] ^= 1;
  EXPECT_ERROR(FormatError, load_npz(Scratch().file_with(bytes)), "cube.npy", "CRC");
}

// No checksum covers the names, so the arrays are compared by their values alone.
CPU_TEST(Npz, NoDamagedByteChangesOrDropsAnArray) {
  const Scratch scratch;
  const auto contents = [](const Fields& arrays) {
    std::multiset<Values> all;
    for (const auto& named : arrays) all.insert(values(named.second));
    return all;
  };
  for (const char* name : {"stored.npz", "compressed.npz", "zip64.npz"}) {
    const std::string whole = bytes_of(numpy_file(name));
    for (std::size_t position = 0; position < whole.size(); ++position) {
      std::string damaged = whole;
      damaged[position] ^= 0x55;
      try {
        EXPECT_EQ(contents(load_npz(scratch.file_with(damaged))), contents(cube_and_ids()))
            << name << " at " << position;
      } catch (const Error& error) {
        EXPECT_NE(dynamic_cast<const FormatError*>(&error), nullptr) << name << " at " << position << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
