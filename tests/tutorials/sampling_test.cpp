#include "support/programs.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

// Chance is 20%.
TEST(SamplingTutorial, FindsPlantedCommunities) {
  EXPECT_GE(run_program("sampling").number_after("by sampling: "), 75);
}

TEST(SamplingTutorial, ComesWithinTwoPointsOfTheFullGraphOnCora) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  const ProgramRun run = run_program("sampling", {data_path("planetoid/cora.npz")});
  EXPECT_GE(run.number_after("on the full graph: "), 78);
  EXPECT_GE(run.number_after("by sampling: "), run.number_after("on the full graph: ") - 2);
}

}  // namespace
}  // namespace weft::test
