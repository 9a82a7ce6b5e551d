#include "support/data.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace weft::test {
namespace {

// Chance is 10%.
TEST(Digits, TellsGeneratedPatternsApart) { EXPECT_GE(run_program("digits").number_after("test accuracy "), 80); }

TEST(Digits, NamesAMissingFile) {
  const ProgramRun run = run_program("digits", {source_path("tutorials")});
  EXPECT_NE(run.status, 0);
  EXPECT_TRUE(mentions(run.output, {"error", "optdigits-train.csv"}));
}

TEST(Digits, ReadsTheHandwritingOfOtherPeople) {
  SKIP_WITHOUT_DATA();
  EXPECT_GE(run_program("digits", {data_path("digits")}).number_after("test accuracy "), 97);
}

}  // namespace
}  // namespace weft::test
