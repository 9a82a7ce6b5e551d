// A gradient that a tape cannot find is an error, never a silent zero.
#include <future>
#include <random>

#include "array/raw.hpp"
#include "support/test.hpp"
#include "weft/nn/graph/gat_conv.hpp"
#include "weft/nn/layers/convolution.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/layers/normalization.hpp"
#include "weft/nn/layers/recurrent.hpp"
#include "weft/nn/optim/clipping.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

template <class Work>
GpuArray on_another_thread(const Work& work) {
  return std::async(std::launch::async, work).get();
}

DEVICE_TEST(LostGradients, AResultThatTheTapeDoesNotTrackIsRefused) {
  Parameter w(array({2.0}));
  const GpuArray early = sum(w * 3);
  {
    Tape tape;
    EXPECT_ERROR(TapeError, tape.gradients(early), "does not track", "after the Tape starts");
    EXPECT_ERROR(TapeError, tape.gradients(stop_gradient(sum(w))), "does not track");
    EXPECT_ERROR(TapeError, tape.pullback({early}, {ones_like(early)}), "does not track");
    EXPECT_TRUE(holds(tape.gradients(early * sum(w))[w], {1}, {6})) << "a refusal leaves the tape as it was";
  }
  w.freeze();
  Tape tape;
  EXPECT_ERROR(TapeError, tape.gradients(sum(w)), "frozen");
}

DEVICE_TEST(LostGradients, DerivativesThatAreZeroAreGiven) {
  const auto constant = [](const GpuArray&) { return ones({}, DType::float64); };
  EXPECT_TRUE(holds(grad(constant, array({1.0})), {1}, {0}));
  EXPECT_TRUE(holds(jacobian(constant, array({1.0})), {1}, {0}));
  EXPECT_TRUE(holds(hessian(constant, array({1.0})), {1, 1}, {0}));
  Tape third, second, first;
  const GpuArray x = first.watch(second.watch(third.watch(array({1.5}))));
  const GpuArray slope = first.gradients(sum(3 * x + floor(x)))[x];
  EXPECT_TRUE(holds(slope, {1}, {3}));
  EXPECT_NO_THROW(second.gradients(sum(slope)));
  EXPECT_NO_THROW(third.gradients(sum(floor(x))));
}

DEVICE_TEST(LostGradients, APersistentTapeCannotDifferentiateItsOwnGradients) {
  const Parameter w(array({2.0}));
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({1.0})), y = sum(w * x), penalty = sum(square(tape.gradients(y)[x]));
  EXPECT_ERROR(TapeError, tape.gradients(y + penalty), "one tape around another");
  EXPECT_ERROR(TapeError, tape.pullback({y, penalty}, {ones_like(y), ones_like(y)}), "one tape around another");
}

DEVICE_TEST(LostGradients, AnotherThreadsOpsOnASourceAreRefused) {
  const Parameter w(array({3.0}));
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(array({3.0})), own = sum(x * w);
  const GpuArray of_x = own + on_another_thread([&] { return sum(square(x)); });
  const GpuArray of_w = own + on_another_thread([&] { return sum(square(w)); });
  const GpuArray replayed =
      checkpoint([&](const Arrays& in) { return on_another_thread([&] { return sum(in[0]); }) + in[1]; }, {x, own});
  for (const GpuArray& result : {of_x, of_w, replayed})
    EXPECT_ERROR(TapeError, tape.gradients(result), "another thread");
  EXPECT_TRUE(holds(tape.gradients(own)[x], {1}, {3}));
}

DEVICE_TEST(LostGradients, AnotherThreadsOpsAreRefusedInForwardModeToo) {
  const auto detour = [](const GpuArray& x) {
    const GpuArray twice = x * 2;
    return x + on_another_thread([&] { return square(twice); });
  };
  EXPECT_ERROR(TapeError, jvp(detour, ones({1}), ones({1})), "another thread");
}

DEVICE_TEST(LostGradients, AnotherThreadsConstantsPass) {
  const Parameter w(array({3.0})), teacher(array({5.0}));
  GpuArray of_ended_tape, before;
  {
    Tape earlier;
    of_ended_tape = w * 2;
    before = on_another_thread([&] { return w * 1; });
  }
  Tape tape;
  const GpuArray tracked = w * 1;
  const GpuArray factor = on_another_thread([&] {
    const GpuArray seen = stop_gradient(tracked) * of_ended_tape * before * teacher;
    const NoTape constants;
    const GpuArray hidden = w * tracked;
    return seen * hidden;
  });
  const GpuArray taught = on_another_thread([&] { return teacher * of_ended_tape * before; });
  const Gradients gradients = tape.gradients(sum(w * (factor + taught)));
  EXPECT_TRUE(holds(gradients[w], {1}, {3 * 6 * 3 * 5 * 9 + 5 * 6 * 3}));
  EXPECT_ERROR(TapeError, gradients[teacher], "another thread");
  EXPECT_ERROR(TapeError, nn::clip_grad_norm(gradients, 1)[teacher], "another thread");
}

// exp, whose rule multiplies by what `keep` left it.
template <class Keep, class Rule>
UnaryFunction exp_with(const Keep& keep, const Rule& rule) {
  return [=](const GpuArray& x) {
    const auto forward = [=](const Arrays& in) { return Arrays{keep(in[0])}; };
    const auto backward = [=](const Arrays&, const Arrays& out, const Arrays& g) { return Arrays{rule(out[0], g[0])}; };
    return sum(custom_op("own_exp", {x}, forward, backward)[0]);
  };
}

DEVICE_TEST(LostGradients, WhatACustomOpKeepsOnTheSideHasNoSecondDerivative) {
  const GpuArray one = array({1.0});
  const double e = std::exp(1.0);
  GpuArray kept;
  double number = 0;
  const auto keep_array = [&](const GpuArray& x) { return kept = exp(x); };
  const auto keep_number = [&](const GpuArray& x) { return array({number = std::exp(x.item<double>())}); };
  for (const UnaryFunction& function :
       {exp_with(keep_array, [&](const GpuArray&, const GpuArray& g) { return g * kept; }),
        exp_with(keep_number, [&](const GpuArray&, const GpuArray& g) { return g * number; })}) {
    EXPECT_TRUE(holds(grad(function, one), {1}, {e}, 1e-13));
    EXPECT_TRUE(holds(jvp(function, one, one), {}, {e}, 1e-13));
    EXPECT_ERROR(TapeError, hessian(function, one), "forward function");
  }
  const auto by_output = [](const GpuArray& y, const GpuArray& g) { return g * y; };
  EXPECT_TRUE(holds(hessian(exp_with(keep_array, by_output), one), {1, 1}, {e}, 1e-13));
  EXPECT_TRUE(holds(hessian(exp_with(keep_number, by_output), one), {1, 1}, {e}, 1e-13));
}

DEVICE_TEST(LostGradients, NorWhenItsRuleIsACustomOpToo) {
  GpuArray kept;
  const auto times_kept = [&](const GpuArray&, const GpuArray& g) {
    const auto forward = [&](const Arrays& in) { return Arrays{in[0] * kept}; };
    return custom_op("scale", {g}, forward,
                     [=](const Arrays&, const Arrays&, const Arrays& h) { return forward(h); })[0];
  };
  const UnaryFunction function = exp_with([&](const GpuArray& x) { return kept = exp(x); }, times_kept);
  EXPECT_TRUE(holds(grad(function, array({0.0})), {1}, {1}));
  EXPECT_ERROR(TapeError, hessian(function, array({1.0})), "forward function");
}

// A linear op outside Weft's ops, which is its own transpose.
GpuArray reversed_on_host(const GpuArray& x) {
  const auto forward = [](const Arrays& in) {
    const Values all = values(in[0]);
    return Arrays{array(Values(all.rbegin(), all.rend()))};
  };
  return custom_op("reverse", {x}, forward,
                   [](const Arrays&, const Arrays&, const Arrays& g) { return Arrays{reversed_on_host(g[0])}; })[0];
}

DEVICE_TEST(LostGradients, ALinearCustomOpHasASecondDerivative) {
  const auto product = [](const GpuArray& x) { return sum(x * reversed_on_host(x)); };
  EXPECT_TRUE(holds(hessian(product, array({1.0, 2.0})), {2, 2}, {0, 2, 2, 0}));
}

DEVICE_TEST(LostGradients, ATapeCopiesTheWrappedMemoryThatItSaves) {
  const Parameter w(array({1.0F}));
  const GpuArray buffer = zeros({1}), wrapped = wrap(buffer_of(buffer));
  Tape tape;
  GpuArray total = zeros({});
  for (const int value : {1, 2, 3}) {
    raw::copy_into(buffer, full({1}, value));
    total += sum(w * wrapped);
  }
  EXPECT_TRUE(holds(tape.gradients(total)[w], {1}, {6}));
}

DEVICE_TEST(LostGradients, LayersCopyTheWrappedMemoryThatTheySave) {
  const Graph graph(3, array({0, 1, 2, 0}), array({1, 2, 1, 2}));
  const nn::LayerNorm norm(3);
  const nn::GRU gru(3, 2);
  const nn::Conv1d conv(4, 2, 2);
  const nn::GATv2Conv gat(2, 2, {.add_self_loops = false, .edge_dim = 3});
  const nn::Linear linear(3, 2);
  const GpuArray nodes = randn({3, 2}), x = randn({4, 3});
  const std::vector<UnaryFunction> layers{
      std::cref(norm), std::cref(conv), [&](const GpuArray& in) { return gru(unsqueeze(in, 1)).output; },
      [&](const GpuArray& in) { return gat(graph, nodes, in); },
      [&](const GpuArray& in) { return checkpoint([&](const Arrays& at) { return linear(at[0]); }, {in}); }};
  for (const UnaryFunction& layer : layers) {
    const auto gradients = [&](bool clears) {
      const GpuArray buffer = x * 1;
      Tape tape;
      const GpuArray loss = sum(sin(layer(wrap(buffer_of(buffer)))));
      if (clears) raw::copy_into(buffer, zeros_like(buffer));
      return tape.gradients(loss);
    };
    const Gradients expected = gradients(false), found = gradients(true);
    ASSERT_FALSE(expected.parameters().empty());
    for (const Parameter& parameter : expected.parameters()) EXPECT_TRUE(same(found[parameter], expected[parameter]));
  }
}

DEVICE_TEST(LostGradients, ANormHasNoSecondDerivativeAtZero) {
  const GpuArray origin = zeros({2}, DType::float64), direction = ones_like(origin);
  const std::vector<UnaryFunction> norms{[](const GpuArray& x) { return norm(x); },

                                         [](const GpuArray& x) { return weft::std(x); }};
  for (const UnaryFunction& length : norms) {
    const auto squared = [&](const GpuArray& x) { return square(length(x)); };
    EXPECT_TRUE(holds(hessian(squared, origin), {2, 2}, Values(4, not_a_number)));
    EXPECT_TRUE(holds(grad([&](const GpuArray& x) { return jvp(squared, x, direction); }, origin), {2},
                      Values(2, not_a_number)));
    EXPECT_TRUE(holds(grad(squared, origin), {2}, {0, 0}));
    EXPECT_TRUE(holds(jvp(squared, origin, direction), {}, {0}));
  }
}

// Each link of a random chain is a smooth function, computed in a way that a tape may or may not follow.
DEVICE_TEST(LostGradients, NorHasANormOfAnotherOrder) {
  for (const double p : {1.0, 3.0, inf}) {
    const auto squared = [&](const GpuArray& x) { return square(norm(x, 0, false, p)); };
    EXPECT_TRUE(any(isnan(hessian(squared, zeros({2})))).item<bool>()) << p;
  }
}

DEVICE_TEST(LostGradients, NoLoaderKeepsASnapshotOfAParameter) {
  const Parameter rows(ones({2, 3}));
  const Graph pair(2, array({0, 1}), array({1, 0}));
  const FeaturedGraph data(pair, {{"x", rows}});
  EXPECT_ERROR(ValueError, ArrayLoader({rows}), "ArrayLoader", "Parameter", "value()");
  EXPECT_ERROR(ValueError, GraphLoader({data}), "GraphLoader", "Parameter");
  EXPECT_ERROR(ValueError, FeatureStore{data}, "FeatureStore", "Parameter");
  EXPECT_ERROR(ValueError, ClusterLoader(data, partition(pair, 1)), "ClusterLoader", "Parameter");
  EXPECT_EQ(ArrayLoader({rows.value()}, {.batch_size = 1}).size(), 2);
}

DEVICE_TEST(LostGradients, EveryChainIsRefusedOrAgreesWithDifferences) {
  const auto with_side_value = [](const GpuArray& x) {
    const auto slope = std::make_shared<GpuArray>();
    const auto forward = [=](const Arrays& in) {
      *slope = cos(in[0]);
      return Arrays{sin(in[0])};
    };
    return custom_op("own_sin", {x}, forward,
                     [=](const Arrays&, const Arrays&, const Arrays& g) { return Arrays{g[0] * *slope}; })[0];
  };
  const std::vector<UnaryFunction> links{
      [](const GpuArray& x) { return sin(x) + x; },
      [](const GpuArray& x) { return x * norm(x); },
      [](const GpuArray& x) { return grad([](const GpuArray& y) { return sum(sin(y)); }, x) + x; },
      [](const GpuArray& x) { return checkpoint([](const Arrays& in) { return tanh(in[0]); }, {x}); },
      [](const GpuArray& x) { return x + on_another_thread([&] { return cos(x); }); },
      [](const GpuArray& x) { return x * on_another_thread([&] { return ones_like(x) * 2; }); },
      with_side_value,
      [&](const GpuArray& x) { return x + grad([&](const GpuArray& y) { return sum(with_side_value(y)); }, x); }};
  std::mt19937 random(1);
  int refused = 0, answered = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const std::array chosen{random() % links.size(), random() % links.size(), random() % links.size()};
    TRACE("links " << chosen[0] << ' ' << chosen[1] << ' ' << chosen[2]);
    const auto chain = [&](const GpuArray& x) { return sum(links[chosen[2]](links[chosen[1]](links[chosen[0]](x)))); };
    const GpuArray at = array({0.3, 0.7});
    try {
      const double slope = sum(grad(chain, at)).item<double>();
      EXPECT_NEAR(slope, (chain(at + 1e-6) - chain(at - 1e-6)).item<double>() / 2e-6, 1e-6 * (1 + std::abs(slope)));
      ++answered;
    } catch (const TapeError&) {
      ++refused;
    }
  }
  EXPECT_GE(answered, 15);
  EXPECT_GE(refused, 15);
}

}  // namespace
}  // namespace weft::test
