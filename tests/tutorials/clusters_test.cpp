#include "support/programs.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

// Chance is 20%, and training on the full graph reaches about 83%.
TEST(ClustersTutorial, FindsPlantedCommunities) {
  EXPECT_GE(run_program("clusters").number_after("test accuracy by clusters: "), 75);
}

TEST(ClustersTutorial, ComesWithinTwoPointsOfTheFullGraphOnCora) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  const ProgramRun run = run_program("clusters", {data_path("planetoid/cora.npz"), "5"});
  const double on_full_graph = run.number_after("test accuracy on the full graph: ");
  EXPECT_GE(on_full_graph, 78);
  EXPECT_GE(run.number_after("test accuracy by clusters: "), on_full_graph - 2);
}

}  // namespace
}  // namespace weft::test
