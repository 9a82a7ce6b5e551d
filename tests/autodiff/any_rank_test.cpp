// Joining and indexing against xtensor, at every rank and axis, on both routes, forward and backward.
#include <algorithm>

#include "autodiff/xtensor_reference.hpp"
#include "support/host.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

// One random case. The axis is given from the front or from the end.
struct Trial {
  Dice& dice;
  Shape shape;
  int axis;
  DType dtype;
  bool strided;

  Layout layout() const { return strided ? all_layouts.at(dice.between(0, 4)) : Layout::dense; }
  Host draw(const Shape& of) const { return dice.numbers(of, dtype); }
  int either_axis(int rank) const { return dice.between(0, 1) == 0 ? axis : axis - rank; }
};

// A call, and what xtensor says of it.
struct Expectation {
  std::string op;  // as a Profile names it
  Hosts inputs;
  MultiFunction call;
  std::function<Hosts(const Hosts& inputs)> outputs;
  std::function<Hosts(const Hosts& inputs, const Hosts& cotangents)> gradients;
  DType dtype;
};

// Fits each of `hosts` to a random layout.
Arrays lay_out(const Trial& trial, Hosts& hosts) {
  Arrays arrays;
  for (Host& host : hosts) {
    const Layout layout = trial.layout();
    host = fitted(host, layout);
    arrays.push_back(laid_out(host, trial.dtype, layout));
  }
  return arrays;
}

void expect_all(const Arrays& actual, const Hosts& expected, DType dtype, const char* what) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].dtype(), dtype) << what << ' ' << i;
    EXPECT_TRUE(matches(actual[i], expected[i], rounding(dtype))) << what << ' ' << i;
  }
}

void check(const Trial& trial, Expectation expected) {
  const Arrays inputs = lay_out(trial, expected.inputs);
  const Hosts outputs = expected.outputs(expected.inputs);
  Hosts cotangents;
  for (const Host& output : outputs) cotangents.push_back(trial.draw(output.shape));
  const Arrays seeds = lay_out(trial, cotangents);
  for (const Route route : both_routes) {
    SCOPED_TRACE(route_name(route));
    const OnRoute scope(route);
    {
      const Profile profile;
      expect_all(expected.call(inputs), outputs, expected.dtype, "output");
      if (route == Route::composed || !trial.strided) {
        EXPECT_EQ(profile.calls(expected.op, Route::composed) > 0, route == Route::composed) << profile;
        EXPECT_GT(profile.calls(expected.op, route), 0) << profile;
      }
    }
    if (!is_floating(trial.dtype)) continue;
    Tape tape;
    Arrays watched, gradients;
    for (const GpuArray& input : inputs) watched.push_back(tape.watch(input));
    const Gradients found = tape.pullback(expected.call(watched), seeds);
    for (const GpuArray& input : watched) gradients.push_back(found[input]);
    expect_all(gradients, expected.gradients(expected.inputs, cotangents), trial.dtype, "gradient");
  }
}

// Every second trial is of a float dtype, for its gradients, and one in five has an empty axis.
void for_each_trial(int least_rank, int most_rank, void (*body)(const Trial&)) {
  Dice dice;
  int count = 0;
  for (int rank = least_rank; rank <= most_rank; ++rank) {
    for (int trial = 0; trial < rank * 12; ++trial, ++count) {
      Shape shape;
      for (int axis = 0; axis < rank; ++axis) shape.push_back(dice.between(1, rank <= 3 ? 6 : rank <= 5 ? 3 : 2));
      if (count % 5 == 4) shape = shape.with(static_cast<int>(dice.between(0, rank - 1)), 0);
      const DType dtype = trial / rank % 2 == 0 ? float_dtypes.at(count % 2) : all_dtypes.at(count % 4);
      const Trial drawn{dice, shape, trial % rank, dtype, count % 3 != 0};
      TRACE("trial " << count << ": " << shape << ", axis " << drawn.axis << ", " << dtype);
      body(drawn);
      if (testing::Test::HasFailure()) return;
    }
  }
}

void check_joining(const Trial& trial, int axis, const Function& join) {
  Hosts parts;
  std::vector<Index> sizes(trial.dice.between(2, 4));
  for (Index& size : sizes) {
    size = trial.dice.between(0, 3);
    parts.push_back(trial.draw(trial.shape.with(axis, size)));
  }
  check(trial,
        {"cat", parts, [&](const Arrays& in) { return Arrays{join(in)}; },
         [&](const Hosts& in) { return Hosts{by_xtensor::cat(in, axis)}; },
         [&](const Hosts& /*in*/, const Hosts& back) { return by_xtensor::split(back[0], sizes, axis); }, trial.dtype});
}

DEVICE_TEST(AnyRank, Cat) {
  for_each_trial(1, max_rank, [](const Trial& trial) {
    const int axis = trial.either_axis(trial.shape.ndim());
    check_joining(trial, trial.axis, [&](const Arrays& in) { return cat(in, axis); });
  });
}

DEVICE_TEST(AnyRank, Vcat) {
  for_each_trial(1, max_rank, [](const Trial& trial) { check_joining(trial, 0, vcat); });
}

DEVICE_TEST(AnyRank, Hcat) {
  for_each_trial(2, max_rank, [](const Trial& trial) { check_joining(trial, 1, hcat); });
}

DEVICE_TEST(AnyRank, Stack) {
  for_each_trial(1, max_rank, [](const Trial& trial) {
    const Shape shape = trial.shape.splice(trial.axis, 1, {});
    const int axis = trial.either_axis(trial.shape.ndim());
    const auto gradients = [&](const Hosts& /*in*/, const Hosts& back) {
      const Hosts halves = by_xtensor::split(back[0], {1, 1}, trial.axis);
      return Hosts{{shape, halves[0].values}, {shape, halves[1].values}};
    };
    check(trial, {"cat",
                  {trial.draw(shape), trial.draw(shape)},
                  [&](const Arrays& in) { return Arrays{stack(in, axis)}; },
                  [&](const Hosts& in) { return Hosts{by_xtensor::stack(in[0], in[1], trial.axis)}; },
                  gradients,
                  trial.dtype});
  });
}

DEVICE_TEST(AnyRank, Split) {
  for_each_trial(1, max_rank, [](const Trial& trial) {
    const std::vector<Index> sizes{trial.dice.between(0, 2), trial.shape[trial.axis], trial.dice.between(0, 2)};
    const Host whole = trial.draw(trial.shape.with(trial.axis, sizes[0] + sizes[1] + sizes[2]));
    const int axis = trial.either_axis(trial.shape.ndim());
    check(trial, {"split",
                  {whole},
                  [&](const Arrays& in) { return split(in[0], sizes, axis); },
                  [&](const Hosts& in) { return by_xtensor::split(in[0], sizes, trial.axis); },
                  [&](const Hosts& /*in*/, const Hosts& back) { return Hosts{by_xtensor::cat(back, trial.axis)}; },
                  trial.dtype});
  });
}

// An index into the trial's axis, of rank 0 to 2.
struct RandomIndex {
  explicit RandomIndex(const Trial& trial) {
    const Index size = trial.shape[trial.axis];
    Shape shape;
    for (Index rank = trial.dice.between(0, trial.shape.ndim() < max_rank ? 2 : 1); rank > 0; --rank) {
      shape.push_back(trial.dice.between(1, 4));
    }
    if (size == 0 || trial.dice.between(0, 9) == 0) shape = {0};
    const Layout layout = trial.layout();
    host = fitted(trial.dice.integers(shape, 0, size - 1), layout);
    array = laid_out(host, trial.dice.between(0, 1) == 0 ? DType::int32 : DType::int64, layout);
  }

  Host host;
  GpuArray array;
};

DEVICE_TEST(AnyRank, Gather) {
  for_each_trial(1, max_rank, [](const Trial& trial) {
    const RandomIndex index(trial);
    const int axis = trial.either_axis(trial.shape.ndim());
    const auto gradients = [&](const Hosts& /*in*/, const Hosts& back) {
      return Hosts{by_xtensor::scatter(back[0], index.host, trial.shape[trial.axis], Reduce::sum, trial.axis)};
    };
    check(trial, {"gather",
                  {trial.draw(trial.shape)},
                  [&](const Arrays& in) { return Arrays{gather(in[0], index.array, axis)}; },
                  [&](const Hosts& in) { return Hosts{by_xtensor::gather(in[0], index.host, trial.axis)}; },
                  gradients,
                  trial.dtype});
  });
}

void check_scatter(const Trial& trial, Reduce reduce, DType dtype) {
  const RandomIndex index(trial);
  const Index size = trial.shape[trial.axis];
  const auto to_slots = [&](const Host& x, Reduce how) {
    return by_xtensor::scatter(x, index.host, size, how, trial.axis);
  };
  const auto from_slots = [&](const Host& x) { return by_xtensor::gather(x, index.host, trial.axis); };
  const auto gradients = [&](const Hosts& in, const Hosts& back) {
    if (reduce == Reduce::sum) return Hosts{from_slots(back[0])};
    const Host sharers = reduce == Reduce::mean ? map(in[0], [](double /*value*/) { return 1; })
                                                : map(in[0], from_slots(to_slots(in[0], reduce)),
                                                      [](double a, double b) { return a == b ? 1.0 : 0.0; });
    const Host shares =
        map(sharers, from_slots(to_slots(sharers, Reduce::sum)), [](double a, double b) { return a / b; });
    return Hosts{map(shares, from_slots(back[0]), [](double a, double b) { return a * b; })};
  };
  const Host source = trial.draw(trial.shape.splice(trial.axis, 1, index.host.shape));
  const int axis = index.host.shape.ndim() == 1 ? trial.either_axis(trial.shape.ndim()) : trial.axis;
  check(trial, {"scatter",
                {source},
                [&](const Arrays& in) { return Arrays{scatter(in[0], index.array, size, reduce, axis)}; },
                [&](const Hosts& in) { return Hosts{to_slots(in[0], reduce)}; },
                gradients,
                dtype});
}

DEVICE_TEST(AnyRank, ScatterSum) {
  for_each_trial(1, max_rank,
                 [](const Trial& trial) { check_scatter(trial, Reduce::sum, std::max(trial.dtype, DType::int64)); });
}

DEVICE_TEST(AnyRank, ScatterMean) {
  for_each_trial(1, max_rank,
                 [](const Trial& trial) { check_scatter(trial, Reduce::mean, std::max(trial.dtype, DType::float32)); });
}

DEVICE_TEST(AnyRank, ScatterMax) {
  for_each_trial(1, max_rank, [](const Trial& trial) { check_scatter(trial, Reduce::max, trial.dtype); });
}

DEVICE_TEST(AnyRank, ScatterMin) {
  for_each_trial(1, max_rank, [](const Trial& trial) { check_scatter(trial, Reduce::min, trial.dtype); });
}

}  // namespace
}  // namespace weft::test
