#include "autodiff/xtensor_reference.hpp"
#include "emulator/counters.hpp"
#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Cat, MixesWatchedPlainAndEmptyPartsToSecondOrder) {
  for (int rank = 1; rank <= 5; ++rank) {
    for (int axis = -rank; axis < rank; ++axis) {
      TRACE("rank " << rank << ", axis " << axis);
      const auto part = [&](Index extent) {
        return randn(Shape(std::vector<Index>(rank, 2)).with(axis, extent), DType::float64);
      };
      const GpuArray plain = part(3);
      const Arrays watched{part(1), part(0), part(2)};
      const auto join = [&](const Arrays& in) { return cat({in[0], plain, in[1], in[2]}, axis); };
      EXPECT_TRUE(same(slice(join(watched), axis, 1, 4), plain));
      EXPECT_TRUE(passed(gradcheck([&](const Arrays& in) { return sin(join(in)); }, watched, {.order = 2})));
    }
  }
}

DEVICE_TEST(Cat, HasVcatAndHcatInThreeDimensions) {
  EXPECT_EQ(vcat({ones({3, 4, 5}), ones({2, 4, 5})}).shape(), (Shape{5, 4, 5}));
  EXPECT_EQ(hcat({ones({3, 4, 5}), ones({3, 1, 5})}).shape(), (Shape{3, 5, 5}));
}

DEVICE_TEST(Cat, PromotesItsPartsAndKeepsTheDtypesOfTheirGradients) {
  EXPECT_TRUE(same(vcat({array({true}), array({7})}), array({1, 7})));
  EXPECT_TRUE(same(vcat({array({1}), zeros({0}, DType::float64)}), array({1.0})));
  EXPECT_TRUE(same(stack({array({1}), array({0.5F})}), array({1.0F, 0.5F}, {2, 1})));
  Tape tape;
  const GpuArray narrow = tape.watch(array({1.0F})), wide = tape.watch(array({2.0}));
  const Gradients gradients = tape.pullback({vcat({narrow, array({5}), wide})}, {array({3.0, 4.0, 5.0})});
  EXPECT_TRUE(same(gradients[narrow], array({3.0F})));
  EXPECT_TRUE(same(gradients[wide], array({5.0})));
}

DEVICE_TEST(Cat, AddsTheGradientsOfARepeatedPart) {
  const auto weighted = [](const GpuArray& x) { return sum(vcat({x, x, x}) * arange(6)); };
  EXPECT_TRUE(holds(grad(weighted, ones({2})), {2}, {6, 9}));
}

DEVICE_TEST(Cat, SharesOneUnitOfGradientAmongTies) {
  const auto twice = [](const GpuArray& x) {
    const GpuArray y = vcat({max(x, 0, true), x});
    return sum(vcat({max(y, 0, true), y}));
  };
  EXPECT_TRUE(holds(grad(twice, ones({1, 1})), {1, 1}, {3}));
}

DEVICE_TEST(Cat, JoinsHundredsOfPartsInAHandfulOfLaunches) {
  Dice dice;
  Hosts hosts;
  Arrays parts;
  for (int i = 0; i < 300; ++i) {
    hosts.push_back(dice.numbers({2, dice.between(0, 3)}, DType::float32));
    parts.push_back(laid_out(hosts.back(), DType::float32, all_layouts.at(i % 4)));
  }
  EXPECT_TRUE(matches(cat(parts, 1), by_xtensor::cat(hosts, 1)));
  if (!on_gpu() || !emulator::is_loaded() || !emulator::takes_large_arguments()) return;
  Tape tape;
  for (GpuArray& part : parts) part = tape.watch(part);
  const emulator::Counters cost = emulator::count([&] { tape.gradients(sum(cat(parts, 1))); });
  EXPECT_LE(cost.launches, 10);
  EXPECT_EQ(cost.synchronizations, 0);
}

DEVICE_TEST(Cat, ComposesAViewThatThreeStridesCannotDescribe) {
  const Host x = Dice().numbers({2, 3, 2, 3}, DType::float32);
  const GpuArray view = laid_out(x, DType::float32, Layout::transposed);
  const Host index{{2}, {1, 0}};
  const Profile profile;
  EXPECT_TRUE(matches(cat({view, view}, 0), by_xtensor::cat({x, x}, 0)));
  EXPECT_TRUE(matches(gather(view, array({1, 0})), by_xtensor::gather(x, index, 0)));
  EXPECT_TRUE(matches(scatter(view, array({1, 0}), 3), by_xtensor::scatter(x, index, 3, Reduce::sum, 0)));
  for (const char* op : {"cat", "gather", "scatter"}) EXPECT_EQ(profile.calls(op, Route::composed), 1) << profile;
}

DEVICE_TEST(Cat, KeepsToItsKernelForAnyViewOfThreeAxes) {
  for (const Layout layout : all_layouts) {
    SCOPED_TRACE(layout);
    const GpuArray view = laid_out(Dice().numbers({2, 2, 3}, DType::float32), DType::float32, layout);
    const Profile profile;
    cat({view, view}, 1);
    gather(view, array({1, 0}), 1);
    scatter(view, array({1, 0}), 3, Reduce::sum, 1);
    for (const char* op : {"cat", "gather", "scatter"}) {
      EXPECT_EQ(profile.calls(op, Route::kernel), 1) << profile;
      EXPECT_EQ(profile.calls(op, Route::composed), 0) << profile;
    }
  }
}

DEVICE_TEST(Cat, MovesEveryBitOfAnInteger) {
  const Index odd = (Index{1} << 62) + 1;
  for (const Route route : both_routes) {
    const OnRoute scope(route);
    EXPECT_TRUE(same(vcat({array({odd}), array({-odd})}), array({odd, -odd})));
    EXPECT_TRUE(same(gather(array({odd, -odd}), array({1, 0})), array({-odd, odd})));
    EXPECT_TRUE(same(scatter(array({odd, odd - 1}), array({0, 0}), 1, Reduce::max), array({odd})));
    EXPECT_TRUE(same(scatter(array({odd, Index{2}}), array({0, 0}), 1), array({odd + 2})));
  }
}

DEVICE_TEST(Split, OfNothingGivesNoPieces) { EXPECT_TRUE(split(zeros({0, 2}), {}).empty()); }

}  // namespace
}  // namespace weft::test
