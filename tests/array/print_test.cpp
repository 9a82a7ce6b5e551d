#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>

#include "support/test.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

std::string printed(const GpuArray& x) {
  std::ostringstream text;
  text << x;
  return text.str();
}

// What NumPy printed for each array of printed.npz: a line "# NAME", then the text.
std::map<std::string, std::string> printed_by_numpy() {
  std::map<std::string, std::string> texts;
  std::ifstream file(source_path("tests/array/fixtures/printed.txt"));
  std::string name;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("# ")) {
      name = line.substr(2);
    } else {
      texts[name] += line + '\n';
    }
  }
  return texts;
}

DEVICE_TEST(Print, MatchesNumPy) {
  const Fields arrays = load_npz(source_path("tests/array/fixtures/printed.npz"));
  const auto texts = printed_by_numpy();
  ASSERT_EQ(arrays.size(), texts.size());
  ASSERT_FALSE(arrays.empty());
  for (const auto& [name, x] : arrays) EXPECT_EQ(printed(x) + '\n', texts.at(name)) << name;
}

DEVICE_TEST(Print, FollowsStrides) {
  EXPECT_EQ(printed(transpose(reshape(arange(6), {2, 3}))), "[[0 3]\n [1 4]\n [2 5]]");
  EXPECT_EQ(printed(slice(arange(4000), 0, -2, 0, -2)), "[3998 3996 3994 ...    6    4    2]");
}

DEVICE_TEST(Print, ReadsOnlyWhatItShows) {
  const GpuArray larger_than_any_memory = broadcast_to(array({1.5}), {Index{1} << 50});
  EXPECT_EQ(printed(larger_than_any_memory), "[1.5 1.5 1.5 ... 1.5 1.5 1.5]");
}

DEVICE_TEST(Print, IgnoresTheNumberFormatOfTheStream) {
  std::ostringstream text;
  text << std::hex << std::setprecision(1) << array({255}) << array({0.125});
  EXPECT_EQ(text.str(), "[255][0.125]");
}

}  // namespace
}  // namespace weft::test
