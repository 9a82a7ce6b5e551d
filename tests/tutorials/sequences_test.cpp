#include "support/programs.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

// A sentence holds 3 log 4 nats in 15.5 characters, or 0.268 each. Doing better would mean seeing the answer.
TEST(CharLstm, NearsTheEntropyOfGeneratedSentences) {
  const double nats = run_program("char_lstm").number_after("last tenth:");
  EXPECT_GT(nats, 0.26);
  EXPECT_LT(nats, 0.4);
}

// PyTorch reaches 1.58 with one layer of 256.
TEST(CharLstm, LearnsShakespeare) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  EXPECT_LT(run_program("char_lstm", {data_path("text/tinyshakespeare.txt")}).number_after("last tenth:"), 1.65);
}

TEST(Forecast, BeatsTheSimpleRulesOnGeneratedSeries) {
  const ProgramRun run = run_program("forecast");
  EXPECT_LT(run.number_after("GRU:"), std::min(run.number_after("last value:"), run.number_after("yesterday:")) / 2);
}

// PyTorch reaches 0.43 to 0.54.
TEST(Forecast, LearnsTransformerLoads) {
  SKIP_WITHOUT_DATA();
  SKIP_UNLESS_SLOW_TESTS();
  EXPECT_LT(run_program("forecast", {data_path("timeseries/ETTh1.csv")}).number_after("GRU:"), 0.60);
}

}  // namespace
}  // namespace weft::test
