// Kernels must round as a GPU may, and no worse.
#include <bit>
#include <cmath>
#include <set>

#include "emulator/fixture.hpp"

namespace weft::emulator {
namespace {

class Rounding : public Emulator {
 protected:
  std::vector<float> on_device(Formula formula, const std::vector<float>& at) {
    float* values = upload(at);
    EXPECT_ACCEPTED(evaluate(formula, values, static_cast<int>(at.size()), stream));
    return download(values, at.size());
  }
};

// The square is 1 + 2^-11 + 2^-24, whose last term a float has no room for.
TEST_F(Rounding, FusesAProductIntoASumUnlessItIsRounded) {
  EXPECT_EQ(on_device(Formula::square_less_one, {1 + 0x1p-12F})[0], 0x1p-11F + 0x1p-24F);
  EXPECT_EQ(on_device(Formula::rounded_square_less_one, {1 + 0x1p-12F})[0], 0x1p-11F);
}

TEST_F(Rounding, MissesByEveryErrorThatCudaAllowsAndRepeats) {
  std::vector<float> at(256);
  for (std::size_t i = 0; i < at.size(); ++i) at[i] = 0.01F * static_cast<float>(i + 1);
  const std::vector<float> found = on_device(Formula::exp, at);
  std::set<int> errors;
  for (std::size_t i = 0; i < at.size(); ++i) {
    errors.insert(std::bit_cast<int>(found[i]) - std::bit_cast<int>(static_cast<float>(std::exp(double{at[i]}))));
  }
  EXPECT_THAT(errors, testing::ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_EQ(on_device(Formula::exp, at), found);
}

TEST_F(Rounding, KeepsTheSpecialCasesExact) {
  EXPECT_THAT(on_device(Formula::exp, {0, -INFINITY, INFINITY, -1000}), testing::ElementsAre(1, 0, INFINITY, 0));
}

}  // namespace
}  // namespace weft::emulator
