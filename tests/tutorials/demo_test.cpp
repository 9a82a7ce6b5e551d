// Runs the demo program as a user would.
#include <filesystem>
#include <string>

#include "support/programs.hpp"
#include "support/test.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

double demo_accuracy(const std::vector<std::string>& arguments) {
  const ProgramRun run = run_program("demo", arguments);
  EXPECT_TRUE(mentions(run.output, {"validation loss", "% on "}));
  return run.number_after("test accuracy ");
}

double mean_accuracy(const std::string& name, int seeds) {
  double total = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const double percent = demo_accuracy({data_path("planetoid/" + name + ".npz"), std::to_string(seed)});
    std::cout << name << ", seed " << seed << ": " << percent << "%" << std::endl;
    total += percent;
  }
  std::cout << name << ", mean: " << total / seeds << "%" << std::endl;
  return total / seeds;
}

// Chance is 20%.
TEST(Demo, FindsPlantedCommunities) { EXPECT_GE(demo_accuracy({}), 85); }

TEST(Demo, NamesAMissingArray) {
  const std::string path = testing::TempDir() + "weft_demo_without_labels.npz";
  save_npz(path, {{"x", ones({3, 2})}});
  const ProgramRun run = run_program("demo", {path});
  std::filesystem::remove(path);
  EXPECT_NE(run.status, 0);
  EXPECT_TRUE(mentions(run.output, {path, "no array 'y'"}));
}

// The paper gives 83.0% with a standard deviation of 0.7, so one run lies above this.
TEST(Demo, LearnsCora) {
  SKIP_WITHOUT_DATA();
  EXPECT_GE(mean_accuracy("cora", 1), 81);
}

// PyG reaches 83.2% and 70.8% on the same files.
TEST(Demo, MatchesPublishedAccuracyOverTenSeeds) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  EXPECT_GE(mean_accuracy("cora", 10), 82.5);
  EXPECT_GE(mean_accuracy("citeseer", 10), 70.0);
}

}  // namespace
}  // namespace weft::test
