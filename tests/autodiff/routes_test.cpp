#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <thread>

#include "support/test.hpp"
#include "weft/nn/layers/linear.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Profile, CountsEachOpByRoute) {
  const GpuArray x = ones({2, 3});
  const Profile profile;
  softmax(exp(x));
  softmax(x);
  {
    const Composed outer;
    { const Composed inner; }
    softmax(x);
  }
  softmax(x);
  EXPECT_EQ(profile.calls("softmax", Route::kernel), 3);
  EXPECT_EQ(profile.calls("softmax", Route::composed), 1);
  EXPECT_EQ(profile.calls("exp", Route::kernel), 2);
  EXPECT_EQ(profile.calls("matmul", Route::kernel), 0);
  EXPECT_TRUE(mentions(testing::PrintToString(profile), {"softmax", "kernel", "composed"}));

  const std::vector<OpCalls> rows = profile.rows();
  EXPECT_TRUE(std::is_sorted(rows.begin(), rows.end(),
                             [](const OpCalls& a, const OpCalls& b) { return a.seconds > b.seconds; }));
  EXPECT_GT(rows.front().seconds, 0);
}

DEVICE_TEST(Profile, CountsEachOpAndEachMomentOnce) {
  const GpuArray x = ones({64, 64});
  const auto start = std::chrono::steady_clock::now();
  const Profile profile;
  grad([](const GpuArray& at) { return sum(var(matmul(at, at))); }, x);
  jvp([](const GpuArray& at) { return exp(at); }, x, x);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  for (const char* op : {"matmul", "matmul backward", "exp", "exp jvp"})
    EXPECT_EQ(profile.calls(op, Route::kernel), 1) << profile;
  EXPECT_EQ(profile.calls("exp backward", Route::kernel), 0);
  double seconds = 0;
  for (const OpCalls& row : profile.rows()) seconds += row.seconds;
  EXPECT_LE(seconds, elapsed.count());
}

CPU_TEST(Scopes, EndInAnyOrder) {
  const nn::Linear layer(1, 1);
  const auto weight_of = [](float value) { return Fields{{"weight", full({1, 1}, value)}}; };
  std::optional<nn::Substitute> first, second;
  first.emplace(layer, weight_of(1));
  second.emplace(layer, weight_of(2));
  first.reset();
  EXPECT_TRUE(holds(layer.parameter("weight").value(), {1, 1}, {2}));

  std::optional<CheckFinite> strict, lenient;
  strict.emplace();
  lenient.emplace(CheckFiniteOptions{.allow_infinity = true});
  strict.reset();
  EXPECT_TRUE(holds(log(zeros({})), {}, {-inf}));
}

DEVICE_TEST(Profile, Nests) {
  const Profile outer;
  exp(ones({1}));
  {
    const Profile inner;
    exp(ones({1}));
    EXPECT_EQ(inner.calls("exp", Route::kernel), 1);
  }
  exp(ones({1}));
  EXPECT_EQ(outer.calls("exp", Route::kernel), 3);
}

DEVICE_TEST(Profile, AndComposedKeepToTheirThread) {
  const Composed scope;
  const Profile profile;
  std::thread([] {
    const Profile own;
    softmax(ones({2}));
    EXPECT_EQ(own.calls("softmax", Route::kernel), 1);
  }).join();
  EXPECT_TRUE(profile.rows().empty());
}

DEVICE_TEST(Profile, ListsNoOpOfABatchRule) {
  const GpuArray x = ones({2, 3}), index = zeros({2, 2}, DType::int64);
  const auto function = [](const Arrays& in) { return softmax(gather(in[0], in[1])); };
  const Arrays one_slice{select(x, 0, 0), select(index, 0, 0)};
  const auto calls_of = [](const auto& work) {
    const Profile profile;
    work();
    std::map<std::string, Index> calls;
    for (const OpCalls& row : profile.rows()) calls[row.op] += row.calls;
    return calls;
  };
  EXPECT_EQ(calls_of([&] { vmap(function, {x, index}); }), calls_of([&] { function(one_slice); }));
}

}  // namespace
}  // namespace weft::test
