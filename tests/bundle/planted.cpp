// Tests that end in each way in which one may on a GPU, for shards_test.py.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

namespace {

bool has_context = true;

TEST(Planted, LosesTheContext) {
  has_context = false;
  FAIL();
}
TEST(Planted, NeedsTheContext) { EXPECT_TRUE(has_context); }
TEST(Planted, Crashes) { std::_Exit(139); }
TEST(Planted, Skips) { GTEST_SKIP(); }
TEST(Planted, Hangs) { pause(); }
TEST(Planted, DrawsAFinding) { std::cout << "========= Invalid __global__ read of size 4 bytes" << std::endl; }
TEST(Planted, ComesLast) { EXPECT_TRUE(has_context); }

}  // namespace
