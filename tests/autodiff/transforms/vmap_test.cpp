#include <future>
#include <set>

#include "support/test.hpp"
#include "support/transforms.hpp"
#include "weft/nn/graph/rgcn_conv.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

std::vector<Arrays> random_slices(const std::vector<Shape>& shapes) {
  std::vector<Arrays> slices(3);
  for (Arrays& slice : slices) {
    for (const Shape& shape : shapes) slice.push_back(randn(shape, DType::float64));
  }
  return slices;
}

std::size_t distinct_slices(const GpuArray& x) {
  std::set<Values> all;
  for (Index i = 0; i < x.size(0); ++i) all.insert(values(x[i]));
  return all.size();
}

DEVICE_TEST(Vmap, CallsItsFunctionOnceAndEachKernelOnce) {
  const GpuArray w = array({1.0, 2.0, 3.0, 4.0}, {2, 2}), x = array({1.0, 0.0, 0.0, 1.0, 1.0, 1.0}, {3, 2});
  int calls = 0;
  const Profile profile;
  const Function product = [&](const Arrays& in) {
    ++calls;
    EXPECT_EQ(in[0].shape(), Shape{2});
    return square(matmul(w, in[0]));
  };
  EXPECT_TRUE(holds(vmap(product, {x}), {3, 2}, {1, 9, 4, 16, 9, 49}));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(profile.calls("matmul", Route::kernel), 1) << profile;
  EXPECT_EQ(profile.calls("square", Route::kernel), 1) << profile;
}

DEVICE_TEST(Vmap, NestsAndSharesWhatItCaptures) {
  const GpuArray a = array({1.0, 2.0}), b = array({10.0, 20.0, 30.0});
  const MultiFunction rows = [&](const Arrays& outer) {
    return Arrays{vmap([&](const Arrays& inner) { return outer[0] * inner[0]; }, {b}),
                  vmap([&](const Arrays&) { return outer[0]; }, {b}), b};
  };
  const Arrays found = vmap(rows, {a});
  EXPECT_TRUE(holds(found[0], {2, 3}, {10, 20, 30, 20, 40, 60}));
  EXPECT_TRUE(holds(found[1], {2, 3}, {1, 1, 1, 2, 2, 2}));
  EXPECT_TRUE(holds(found[2], {2, 3}, {10, 20, 30, 10, 20, 30}));
  EXPECT_TRUE(holds(vmap([](const Arrays& in) { return softmax(in[0]) + sum(in[0]); }, {zeros({0, 2})}), {0, 2}, {}));
}

DEVICE_TEST(Vmap, GivesTheGradientOfEachSample) {
  nn::MLP model({3, 4, 2});
  model.to(DType::float64);
  const Parameters weights = model.parameters();
  const MultiFunction of_sample = [&](const Arrays& in) {
    Tape tape;
    const Gradients gradients = tape.gradients(nn::cross_entropy(model(in[0]), in[1]));
    Arrays all;
    for (const Parameter& weight : weights) all.push_back(gradients[weight]);
    return all;
  };
  const GpuArray x = randn({5, 3}, DType::float64), labels = array({0, 1, 1, 0, 1});
  const Arrays found = vmap(of_sample, {x, labels});
  for (Index i = 0; i < 5; ++i) {
    const Arrays expected = of_sample({x[i], labels[i]});
    for (std::size_t k = 0; k < expected.size(); ++k) EXPECT_TRUE(near(found[k][i], expected[k], 1e-13));
  }
}

DEVICE_TEST(Vmap, NestsWithEveryTransformInEitherOrder) {
  const UnaryFunction inner = [](const GpuArray& x) { return sum(sin(x * flip(x, 0)) * x); };
  const std::vector<UnaryFunction> transformed{
      [&](const GpuArray& x) { return grad(inner, x); },
      [&](const GpuArray& x) { return jvp(inner, x, cos(x)); },
      [&](const GpuArray& x) { return hessian(inner, x); },
      [&](const GpuArray& x) {
        return jacobian([&](const GpuArray& y) { return vcat({y * inner(y), exp(y)}); }, x);
      },
      [&](const GpuArray& x) { return checkpoint([&](const Arrays& in) { return inner(in[0] * x); }, {x}); },
      [&](const GpuArray& x) { return vmap([&](const Arrays& in) { return inner(in[0] * x); }, {x}); }};
  for (std::size_t i = 0; i < transformed.size(); ++i) {
    TRACE("transform " << i);
    const Function function = [&](const Arrays& in) { return transformed[i](in[0]); };
    check_vmap(function, random_slices({{3}}), {true});
    const Function mapped = [&](const Arrays& in) { return vmap(function, in); };
    check_forward_mode(mapped, {randn({2, 3}, DType::float64)});
    EXPECT_TRUE(passed(gradcheck([&](const Arrays& in) { return checkpoint(mapped, in); },
                                 {randn({2, 2}, DType::float64)}, {.order = 2})));
  }
}

DEVICE_TEST(Vmap, DrawsAnewForEachSlice) {
  const GpuArray c = ones({1, 64});
  const GpuArray dropped = vmap([&](const Arrays& in) { return in[0] + dropout(c, 0.5); }, {zeros({4})});
  EXPECT_EQ(dropped.shape(), (Shape{4, 1, 64}));
  EXPECT_TRUE(holds(unique(dropped), {2}, {0, 2}));
  EXPECT_EQ(distinct_slices(dropped), 4);

  const Graph graph(4, randint(0, 4, {40}), randint(0, 4, {40}));
  const nn::GATConv gat(2, 2, {.dropout = 0.5});
  const nn::GATv2Conv gat2(2, 2, {.dropout = 0.5});
  const nn::GRU gru(2, 8, {.layers = 2, .dropout = 0.5});
  const GpuArray x = randn({4, 2});
  const std::vector<std::function<GpuArray()>> draws{[] { return rand({8}); },
                                                     [] { return randn({8}); },
                                                     [] { return randint(0, 1000, {8}); },
                                                     [] { return randperm(20); },
                                                     [&] { return gat(graph, x); },
                                                     [&] { return gat2(graph, x); },
                                                     [&] { return gru(unsqueeze(x, 1)).output; }};
  for (const auto& draw : draws) {
    const Function inner = [&](const Arrays&) { return vmap([&](const Arrays&) { return draw(); }, {zeros({3})}); };
    EXPECT_EQ(distinct_slices(flatten(vmap(inner, {zeros({2})}), 0, 1)), 6);
  }
}

DEVICE_TEST(Vmap, KeepsEachMaskForTheBackwardPass) {
  const auto mask_and_gradient = [](const Arrays& in) {
    Tape tape;
    const GpuArray x = tape.watch(in[0]), y = dropout(x, 0.5);
    return Arrays{y, tape.gradients(sum(y))[x]};
  };
  const Arrays found = vmap(mask_and_gradient, {ones({4, 32})});
  EXPECT_TRUE(same(found[1], found[0]));
  // A mask from before the vmap is the same for all its slices.
  Tape tape({.persistent = true});
  const GpuArray x = tape.watch(ones({32})), y = dropout(x, 0.5);
  EXPECT_TRUE(same(vmap([&](const Arrays& in) { return tape.pullback({y}, in)[x]; }, {ones({2, 32})}), stack({y, y})));
}

DEVICE_TEST(Vmap, RefusesWhatItCannotBatch) {
  const GpuArray x = ones({2, 3});
  const auto of_slice = [&](const UnaryFunction& function) {
    return vmap([&](const Arrays& in) { return function(in[0]); }, {x});
  };
  EXPECT_ERROR(TapeError, of_slice([](const GpuArray& row) { return row * sum(row).item<double>(); }), "vmap",
               "varies by slice");
  EXPECT_ERROR(TapeError, of_slice([](const GpuArray& row) { return row[row > 0]; }), "varies by slice");
  EXPECT_ERROR(TapeError, of_slice([](const GpuArray& row) { return Parameter(row).value(); }), "varies by slice");
  EXPECT_ERROR(TapeError, of_slice([](const GpuArray& row) { return wrap(buffer_of(row)); }), "varies by slice");
  EXPECT_ERROR(IndexError, vmap([](const Arrays& in) { return gather(in[0], in[1]); }, {x, array({0, 3})}), "gather",
               "index 3", "size 3");
  EXPECT_TRUE(holds(of_slice([&](const GpuArray& row) { return row * sum(x).item<double>(); }), {2, 3}, Values(6, 6)));

  nn::BatchNorm norm(1);
  EXPECT_ERROR(TapeError, of_slice([&](const GpuArray& row) { return norm(unsqueeze(row, 1)); }), "buffer");
  EXPECT_TRUE(holds(norm.state().at("num_batches_tracked"), {}, {0}));

  GpuArray escaped;
  of_slice([&](const GpuArray& row) { return escaped = row * 2; });
  EXPECT_ERROR(TapeError, escaped + 1, "after its vmap had ended");
  EXPECT_ERROR(TapeError, escaped.to_vector<float>(), "after its vmap had ended");
  EXPECT_ERROR(TapeError, of_slice([&](const GpuArray&) { return escaped; }), "after its vmap had ended");
  Tape outer;
  EXPECT_ERROR(TapeError, of_slice([&](const GpuArray& row) { return outer.watch(row); }), "inside the vmap");

  const GpuArray watched = outer.watch(ones({3})), shared = watched * 1;
  EXPECT_ERROR(TapeError, of_slice([&](const GpuArray& row) {
                 return outer.pullback({shared, watched * row}, {row, row})[watched];
               }),
               "inside the vmap");
  EXPECT_ERROR(TapeError, of_slice([](const GpuArray& row) {
                 return std::async(std::launch::async, [&] { return dropout(row, 0.5); }).get();
               }),
               "this thread");

  const Function first = [](const Arrays& in) { return in[0]; };
  EXPECT_ERROR(ShapeError, vmap(first, {x, ones({3})}), "vmap", "(2, 3)", "(3)");
  EXPECT_ERROR(ShapeError, vmap(first, {ones({})}), "vmap", "no slices");
  EXPECT_ERROR(ValueError, vmap(first, {}), "vmap", "at least one");
}

Arrays cubed_on_host(const Arrays& in) {
  Values all = values(in[0]);
  for (double& value : all) value *= value * value;
  return {array(all, in[0].shape(), in[0].device())};
}

DEVICE_TEST(Vmap, BatchesACustomOpOrLoopsOverOneThatReadsValues) {
  int forwards = 0;
  const MultiFunction in_ops = [&](const Arrays& in) {
    ++forwards;
    return Arrays{square(in[0]) * in[0]};
  };
  const Backward rule = [](const Arrays& in, const Arrays&, const Arrays& g) {
    return Arrays{3 * square(in[0]) * g[0]};
  };
  const Backward reading = [](const Arrays& in, const Arrays&, const Arrays& g) {
    return Arrays{3 * cubed_on_host(in)[0] / in[0] * g[0]};
  };
  const Function batched = [&](const Arrays& in) { return custom_op("cube", in, in_ops, rule)[0]; };
  EXPECT_TRUE(holds(vmap(batched, {array({1.0, 2.0})}), {2}, {1, 8}));
  EXPECT_EQ(forwards, 1);
  check_vmap(batched, random_slices({{2}}), {true});
  check_vmap([&](const Arrays& in) { return custom_op("cube", in, cubed_on_host, rule)[0]; }, random_slices({{2}}),
             {true});
  check_vmap([&](const Arrays& in) { return custom_op("cube", in, cubed_on_host, reading)[0]; }, random_slices({{2}}),
             {true});
  const Function on_host = [&](const Arrays& in) { return host_op("cube", in, cubed_on_host, reading)[0]; };
  check_vmap(on_host, random_slices({{2}}), {true});
  EXPECT_TRUE(holds(vmap(on_host, {zeros({0, 2}, DType::float64)}), {0, 2}, {}));
  // Its rule runs neither forwards nor on a batch, so a tall Jacobian goes by rows.
  const auto tall = [&](const GpuArray& x) { return vcat({on_host({x}), x}); };
  EXPECT_TRUE(holds(jacobian(tall, array({2.0})), {2, 1}, {12, 1}));
}

DEVICE_TEST(Vmap, RefusesWhatALoopedCustomOpKeepsOnTheSide) {
  double kept = 0;
  const MultiFunction forward = [&](const Arrays& in) {
    kept = in[0].item<double>();
    return cubed_on_host(in);
  };
  const Backward rule = [&](const Arrays& in, const Arrays&, const Arrays& g) {
    return Arrays{3 * kept * in[0] * g[0]};
  };
  const UnaryFunction cube = [&](const GpuArray& x) { return custom_op("cube", {x}, forward, rule)[0]; };
  const GpuArray x = array({1.0, 2.0, 1.0});
  const auto total = [&](const GpuArray& at) { return sum(vmap([&](const Arrays& in) { return cube(in[0]); }, {at})); };
  EXPECT_TRUE(holds(total(x), {}, {10}));
  EXPECT_ERROR(TapeError, grad(total, x), "cube", "on the side");
  EXPECT_ERROR(TapeError, vmap([&](const Arrays& in) { return grad(cube, in[0]); }, {x}), "cube", "on the side");
}

DEVICE_TEST(Vmap, TakesEdgeTypesThatVary) {
  const Graph graph(3, array({0, 1, 2, 2, 0}), array({1, 1, 1, 0, 0}));
  const Arrays types{array({0, 0, 1, 1, 1}), array({1, 1, 1, 0, 1}), array({0, 1, 0, 0, 0})};
  for (const Reduce reduce : {Reduce::mean, Reduce::max}) {
    nn::RGCNOptions options;
    options.aggregate = reduce;
    nn::RGCNConv layer(3, 2, 2, options);
    layer.to(DType::float64);
    std::vector<Arrays> slices;
    for (const GpuArray& of_slice : types) slices.push_back({randn({3, 3}, DType::float64), of_slice});
    check_vmap([&](const Arrays& in) { return layer(graph, in[0], in[1]); }, slices, {true, true});
    check_vmap([&](const Arrays& in) { return layer(graph, arange(3), in[1]) * sum(in[0]); }, slices, {true, true});
  }
}

DEVICE_TEST(Vmap, PutsByAMaskAmongOtherSubscripts) {
  std::vector<Arrays> slices;
  for (int slice = 0; slice < 3; ++slice)
    slices.push_back({randn({3, 4, 2}, DType::float64), rand({4}) > 0.5, randn({2, 1, 2}, DType::float64)});
  check_vmap([](const Arrays& in) { return put(in[0], {Range(1, 3), in[1]}, in[2]); }, slices, {true, true, true});
  check_vmap([](const Arrays& in) { return put(in[0], {0, in[1], 1}, 7); }, slices, {true, true, false});
}

}  // namespace
}  // namespace weft::test
