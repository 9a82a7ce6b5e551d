// Running the tutorial programs as a user would.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace weft::test {

struct ProgramRun {
  int status;
  std::string output;  // both streams

  // The number after the last `label` in the output. It is an error if there is none, or if the program failed.
  double number_after(const std::string& label) const;
};

// Runs weft_NAME, which lies beside the tests' own program. `environment` is as a shell takes it: "A=1 B=2".
ProgramRun run_program(const std::string& name, const std::vector<std::string>& arguments = {},
                       const std::string& environment = "");

}  // namespace weft::test

#define SKIP_UNLESS_SLOW_TESTS() \
  if (std::getenv("WEFT_SLOW_TESTS") == nullptr) GTEST_SKIP() << "takes minutes; set WEFT_SLOW_TESTS=1 to run it"
