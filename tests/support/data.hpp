// The files that tests read.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace weft::test {

// Where this program lies, and the others of its build.
std::string programs_folder();

// A file of the repository, such as "tests/nn/fixtures/adam.npz".
std::string source_path(const std::string& relative);

// The folder of real data, or nothing.
inline std::string data_folder() {
  const char* folder = std::getenv("WEFT_DATA_DIR");
  return folder == nullptr ? "" : folder;
}

// A file of real data, such as "planetoid/cora.npz". Start the test with SKIP_WITHOUT_DATA().
inline std::string data_path(const std::string& relative) { return data_folder() + "/" + relative; }

}  // namespace weft::test

#define SKIP_WITHOUT_DATA() \
  if (::weft::test::data_folder().empty()) GTEST_SKIP() << "set WEFT_DATA_DIR to the folder of real data to run this"
