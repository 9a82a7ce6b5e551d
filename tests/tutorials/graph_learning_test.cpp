// Runs the tutorials of the graph layers as a user would.
#include <filesystem>

#include "support/programs.hpp"
#include "support/test.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

double accuracy(const std::string& program, const std::vector<std::string>& arguments = {}) {
  return run_program(program, arguments).number_after("mean test accuracy ");
}

double auc(const std::vector<std::string>& arguments = {}) {
  return run_program("link_prediction", arguments).number_after("mean test ROC AUC ");
}

// Chance is 20%, about 60%, 33% and 0.5. Knowing the communities would give the links 0.78.
TEST(GraphTutorials, GcnFindsPlantedCommunities) { EXPECT_GE(accuracy("gcn"), 85); }
TEST(GraphTutorials, GinFindsAPlantedBond) { EXPECT_GE(accuracy("gin"), 85); }
TEST(GraphTutorials, HeteroFindsPlantedCommunities) { EXPECT_GE(accuracy("hetero"), 85); }
TEST(GraphTutorials, LinkPredictionFindsLinksWithinCommunities) { EXPECT_GE(auc(), 0.65); }

TEST(GraphTutorials, AGatFromPyGPredictsTheSame) {
  const ProgramRun run = run_program("pyg_gat", {source_path("tutorials/pyg_gat")});
  EXPECT_EQ(run.number_after("differ from PyG's "), 0);
  EXPECT_LT(run.number_after("difference in a logit "), 1e-5);
}

TEST(GraphTutorials, AGatFromPyGFailsOnOtherPredictions) {
  const std::string saved = source_path("tutorials/pyg_gat"), folder = testing::TempDir() + "weft_pyg_gat";
  std::filesystem::remove_all(folder);
  std::filesystem::copy(saved, folder);
  Fields data = load_npz(saved + "/graph.npz");
  data["logits"] = -data["logits"];
  save_npz(folder + "/graph.npz", data);
  const ProgramRun run = run_program("pyg_gat", {folder});
  std::filesystem::remove_all(folder);
  EXPECT_NE(run.status, 0);
  EXPECT_TRUE(mentions(run.output, {"90 nodes", "differ from PyG's 90"}));
}

TEST(GraphTutorials, NameAMissingPath) {
  for (const char* program : {"gcn", "gin", "hetero", "link_prediction", "pyg_gat"}) {
    const ProgramRun run = run_program(program, {"no_such_path"});
    EXPECT_NE(run.status, 0) << program;
    EXPECT_TRUE(mentions(run.output, {"error: ", "no_such_path"})) << program;
  }
}

// PyG reaches 81.8%, 85.5%, 0.90 and 90.1%.
TEST(GraphTutorials, ReachTheirScoresOnRealData) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  EXPECT_GE(accuracy("gcn", {data_path("planetoid/cora.npz")}), 81);
  EXPECT_GE(accuracy("gin", {data_path("tu/MUTAG")}), 82);
  EXPECT_GE(auc({data_path("planetoid/cora.npz")}), 0.88);
  EXPECT_GE(accuracy("hetero", {data_path("acm-hetero")}), 87);
}

}  // namespace
}  // namespace weft::test
