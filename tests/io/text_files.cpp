#include "io/text_files.hpp"

#include <array>
#include <random>
#include <vector>

namespace weft::test {
namespace {

std::string damaged(std::string text, std::mt19937& random) {
  static const std::vector<std::string> pieces = {"\n",
                                                  "\r",
                                                  "\"",
                                                  ",",
                                                  ";",
                                                  " ",
                                                  "\t",
                                                  "#",
                                                  "%",
                                                  "-",
                                                  ".",
                                                  "0",
                                                  "1",
                                                  "7",
                                                  "e9",
                                                  "x",
                                                  "nan",
                                                  "\xff",
                                                  "sep=;\n",
                                                  "4000000000",
                                                  "9223372036854775807",
                                                  "-9223372036854775808",
                                                  "99999999999999999999",
                                                  std::string(1, '\0')};
  for (unsigned changes = 1 + random() % 3; changes > 0 && !text.empty(); --changes) {
    const std::size_t at = random() % text.size(), length = 1 + random() % 8;
    const std::string& piece = pieces[random() % pieces.size()];
    const std::array forms = {text.substr(0, at), std::string(text).erase(at, length),
                              std::string(text).insert(at, piece), std::string(text).replace(at, 1, piece),
                              std::string(text).insert(at, text.substr(at, length))};
    text = forms[random() % forms.size()];
  }
  return text;
}

}  // namespace

std::string written(const std::string& text, const std::string& name) {
  static const Scratch scratch;
  const std::filesystem::path path = scratch.path(name);
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::map<std::string, std::string> saved_forms(const std::string& text) {
  const std::string windows = replaced(text, "\n", "\r\n");
  const std::size_t half = text.size() / 2;
  return {{"clean", text},
          {"CRLF", windows},
          {"CR", replaced(text, "\n", "\r")},
          {"mixed line ends", windows.substr(0, windows.find('\n')) + text.substr(text.find('\n'))},
          {"no last newline", text.substr(0, text.size() - 1)},
          {"blank lines around", "\n" + text + "\n  \n\n"},
          {"trailing spaces", replaced(text, "\n", "  \n")},
          {"UTF-8 mark", "\xef\xbb\xbf" + text},
          {"gzip", gzipped(text)},
          {"gzip in two members", gzipped(text.substr(0, half)) + gzipped(text.substr(half))}};
}

testing::AssertionResult survives_damage(const std::string& text, const std::function<void(const std::string&)>& read,
                                         const std::string& name) {
  constexpr int trials = 300;
  const std::array forms = {text, text, text, text, gzipped(text)};
  std::mt19937 random(1);
  int loaded = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const std::string bytes = damaged(forms[trial % forms.size()], random);
    try {
      read(written(bytes, name));
      ++loaded;
    } catch (const std::exception& error) {
      const bool gives_line = std::string(error.what()).find("', line ") != std::string::npos;
      if (dynamic_cast<const KeyError*>(&error) == nullptr &&
          (dynamic_cast<const FormatError*>(&error) == nullptr || !gives_line)) {
        return testing::AssertionFailure() << error.what() << " for " << testing::PrintToString(bytes);
      }
    }
  }
  if (loaded == 0 || loaded == trials) return testing::AssertionFailure() << loaded << " damaged files loaded";
  return testing::AssertionSuccess();
}

}  // namespace weft::test
