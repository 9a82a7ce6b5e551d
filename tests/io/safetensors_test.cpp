#include "weft/io/safetensors.hpp"

#include <random>

#include "io/files.hpp"

namespace weft::test {
namespace {

std::string with_length(std::uint64_t length, const std::string& rest) {
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + rest;
}

std::string file_of(const std::string& header, const std::string& data = "") {
  return with_length(header.size(), header + data);
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "U8") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

DEVICE_TEST(Safetensors, KeepEveryDtypeShapeAndLayout) {
  const Scratch scratch;
  Fields arrays{{"", ones({})},
                {"empty", zeros({2, 0})},
                {"transposed", transpose(cube())},
                {"broadcast", broadcast_to(array({1, 2}), {3, 2})},
                {"host", ones({1, 1, 1, 1, 1, 1, 1, 2}, DType::float64, Device::cpu())},
                {"long", arange(70'001, DType::int32, Device::cpu())}};
  for (const DType dtype : all_dtypes) arrays[dtype_name(dtype)] = make({0, 1, 1}, {3}, dtype);
  const Metadata metadata{{"note", "two\nlines"}, {"dtype", ""}};
  save_safetensors(scratch.path("a"), arrays, metadata);
  const Fields loaded = load_safetensors(scratch.path("a"));
  ASSERT_EQ(loaded.size(), arrays.size());
  for (const auto& [name, value] : arrays) {
    EXPECT_TRUE(same(loaded.at(name), value)) << name;
    EXPECT_EQ(loaded.at(name).device(), default_device());
  }
  EXPECT_EQ(load_safetensors_metadata(scratch.path("a")), metadata);
  save_safetensors(scratch.path("a"), {});
  EXPECT_TRUE(load_safetensors(scratch.path("a")).empty());
}

CPU_TEST(Safetensors, AreWrittenAlignedAndWithoutGaps) {
  const Scratch scratch;
  save_safetensors(scratch.path("a"), {{"a", array({true})}, {"b", array({0x41424344})}});
  EXPECT_EQ(bytes_of(scratch.path("a")), file_of(R"({"a":{"data_offsets":[4,5],"dtype":"BOOL","shape":[1]},)"
                                                 R"("b":{"data_offsets":[0,4],"dtype":"I32","shape":[1]}}    )",
                                                 "DCBA\1"));
}

CPU_TEST(Safetensors, AreReadInAnyOrder) {
  const Scratch scratch;
  const std::string header = '{' + entry("late", "2", "1,3", "BOOL") + R"(, "__metadata__": null, )" +
                             entry("early", "", "0,1") + ',' + entry("none", "0", "0,0") + "}  ";
  const Fields loaded = load_safetensors(scratch.file_with(file_of(header, {7, 0, 9})));
  EXPECT_TRUE(holds(loaded.at("early"), {}, {7}));
  EXPECT_TRUE(holds(loaded.at("late").to(DType::int32), {2}, {0, 1}));
}

CPU_TEST(Safetensors, ThatAreWrongAreRefusedWithoutAllocating) {
  const std::string one = entry("a", "2", "0,2"), deep(1'000'000, '[');
  const std::pair<std::string, const char*> cases[] = {
      {"", "too short"},
      {"PK\3\4 a zip archive, of something", "zip archive"},
      {with_length(3, "{}"), "claims 3 bytes"},
      {with_length(~std::uint64_t{0}, "{}"), "claims 18446744073709551615 bytes"},
      {file_of(""), "not valid JSON"},
      {file_of("{} x"), "not valid JSON"},
      {file_of({'{', '}', '\0', 'x'}), "not valid JSON"},
      {file_of("{\"\xff\":{}}"), "not valid JSON"},
      {file_of("[]"), "not a JSON object"},
      {file_of(R"({"a":3})"), "'a' needs a dtype"},
      {file_of(R"({"a":{"shape":)" + deep), "limit of 128 levels"},
      {file_of(R"({"a":{"shape":[)" + std::string(70'000, ',')), "65536 items"},
      {file_of(R"({"a":{"dtype":"U8","shape":{"shape":{}}}})"), "'shape' of 'a'"},
      {file_of(R"({"a":{"dtype":"U8","shape":[]}})"), "needs a dtype, a shape and data_offsets"},
      {file_of(R"({"__metadata__":{"epoch":3}})"), "an object of strings"},
      {file_of('{' + one + ',' + entry("a", "2", "2,4") + '}', "wxyz"), "a gap"},
      {file_of('{' + one + ',' + entry("b", "2", "1,3") + '}', "xyz"), "an overlap"},
      {file_of('{' + one + ',' + entry("b", "2", "0,2") + '}', "xy"), "an overlap"},
      {file_of('{' + one + ',' + entry("b", "1", "3,4") + '}', "wxyz"), "a gap"},
      {file_of('{' + one + '}', "x"), "the file holds 1"},
      {file_of('{' + one + '}', "xyz"), "the file holds 3"},
      {file_of('{' + entry("a", "1000000000000", "0,1000000000000") + '}', "x"), "the file holds 1"},
      {file_of('{' + entry("a", "3", "0,2") + '}', "xy"), "takes 3 bytes"},
      {file_of('{' + entry("a", "2", "2,0") + '}', "xy"), "takes 2 bytes"},
      {file_of('{' + entry("a", "4294967296,4294967296", "0,0") + '}'), "too many elements"},
      {file_of('{' + entry("a", "18446744073709551615", "0,0") + '}'), "'shape' of 'a'"},
      {file_of('{' + entry("a", "-1", "0,0") + '}'), "'shape' of 'a'"},
      {file_of('{' + entry("a", "1.5", "0,0") + '}'), "'shape' of 'a'"},
      {file_of('{' + entry("a", "1,1,1,1,1,1,1,1,1", "0,1") + '}', "x"), "over 8"},
      {file_of('{' + entry("a", "0", "0") + '}'), "'data_offsets' of 'a'"},
      {file_of('{' + entry("a", "1", "0,1", "F9") + '}', "x"), "unknown dtype 'F9'"},
      {file_of('{' + entry("a", "1", "0,8", "U64") + '}', std::string(8, '\xff')), "does not fit int64"},
  };
  const Scratch scratch;
  const MemoryMeter meter;
  for (const auto& wrong : cases) {
    EXPECT_ERROR(FormatError, load_safetensors(scratch.file_with(wrong.first)), "load_safetensors", "given",
                 wrong.second);
  }
  EXPECT_LT(meter.peak_bytes(), 1000);
  EXPECT_ERROR(IoError, load_safetensors(scratch.path("absent")), "load_safetensors", "absent");
}

CPU_TEST(Safetensors, ThatAreDamagedLoadOrAreRefused) {
  const Scratch scratch;
  save_safetensors(scratch.path("a"), {{"x", ones({2, 3})}, {"y", arange(2)}}, {{"k", "v"}});
  const std::string whole = bytes_of(scratch.path("a")), likely = "0129-[]{}\",:e.";
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_ERROR(FormatError, load_safetensors(scratch.file_with(whole.substr(0, size))), "load_safetensors");
  }
  std::mt19937 dice(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = whole;
    damaged[dice() % whole.size()] = trial % 2 == 0 ? static_cast<char>(dice()) : likely[dice() % likely.size()];
    if (const auto error = thrown_by([&] { load_safetensors(scratch.file_with(damaged)); })) {
      EXPECT_TRUE(is_error(error, typeid(FormatError), {}));
    }
  }
}

CPU_TEST(Safetensors, ThatCannotBeSavedLeaveTheOldFile) {
  const Scratch scratch;
  const std::string path = scratch.file_with("old");
  EXPECT_ERROR(ValueError, save_safetensors(path, {{"__metadata__", ones({})}}), "save_safetensors", "__metadata__");
  EXPECT_ERROR(ValueError, save_safetensors(path, {{"\xff", ones({})}}), "save_safetensors", "UTF-8");
  EXPECT_ERROR(ValueError, save_safetensors(path, {}, {{"key", "\xff"}}), "save_safetensors", "UTF-8");
  EXPECT_ERROR(IoError, save_safetensors(scratch.path("absent/a"), {}), "save_safetensors", "absent");
  EXPECT_EQ(bytes_of(path), "old");
  EXPECT_EQ(scratch.file_count(), 1);
}

}  // namespace
}  // namespace weft::test
