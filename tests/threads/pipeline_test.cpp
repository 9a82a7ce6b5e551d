// The loaders' threads. ThreadSanitizer runs these too.
#include <atomic>
#include <future>
#include <thread>

#include "graph/batches.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"

namespace weft::test {
namespace {

// The numbers below `count`, one in each batch.
Pipeline<Index> numbers(Index count) {
  return batch_seeds(arange(count), {.batch_size = 1, .seed = 1}).then([](const GpuArray& one) { return ids(one)[0]; });
}

template <class Item>
std::vector<Item> all_of(Pipeline<Item> pipeline) {
  return {pipeline.begin(), pipeline.end()};
}

CPU_TEST(Pipeline, RunsTheStagesBeforeAPrefetchOnAThreadOfTheirOwn) {
  using Threads = std::vector<std::thread::id>;
  const auto sign = [](Threads threads) {
    threads.push_back(std::this_thread::get_id());
    return threads;
  };
  const auto first = numbers(1).then([](Index) { return Threads(); }).then(sign);
  const Threads threads = all_of(first.prefetch().then(sign).prefetch(0).then(sign).prefetch().then(sign)).at(0);
  EXPECT_NE(threads[0], threads[1]);
  EXPECT_EQ(threads[1], threads[2]);
  EXPECT_NE(threads[2], threads[3]);
  EXPECT_EQ(threads[3], std::this_thread::get_id());
}

CPU_TEST(Pipeline, WorksAheadByItsDepthAndNoFurther) {
  std::atomic<Index> made = 0;
  std::promise<void> got_ahead;
  const std::future<void> is_ahead = got_ahead.get_future();
  auto ahead = numbers(100)
                   .then([&](Index number) {
                     if (++made == 4) got_ahead.set_value();
                     return number;
                   })
                   .prefetch(3);
  {
    const auto first = ahead.begin();
    EXPECT_EQ(is_ahead.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // time in which to overshoot
  }
  EXPECT_EQ(made, 4);
}

struct OwnError {
  Index number;
};

CPU_TEST(Pipeline, ThrowsAStagesOwnErrorInItsTurnAndCanGoOn) {
  const auto failing = numbers(4).then([](Index number) { return number == 2 ? throw OwnError{number} : number; });
  for (Pipeline<Index> pipeline : {failing, failing.prefetch(), failing.prefetch(9).prefetch(1)}) {
    auto batch = pipeline.begin();
    EXPECT_EQ(*batch, 0);
    EXPECT_EQ(*++batch, 1);
    EXPECT_THROW(++batch, OwnError);
    EXPECT_EQ(*++batch, 3);
    EXPECT_TRUE(++batch == pipeline.end());
  }
}

CPU_TEST(Pipeline, LetsGoOfItsBatchesWhereverItIsLeft) {
  const auto token = std::make_shared<int>();
  auto pipeline = numbers(6).then([&](Index) { return std::shared_ptr(token); }).prefetch().prefetch(1);
  for (int round = 0; round < 60; ++round) {
    int left = round % 6;
    for (const auto& batch : pipeline) {
      if (batch != token || left-- == 0) break;
    }
    ASSERT_EQ(token.use_count(), 1);
  }
}

CPU_TEST(Pipeline, MayBeMovedAndDestroyedDuringAPass) {
  auto move_only = [step = std::make_unique<Index>(10)](Index number) {
    return std::make_unique<Index>(number * *step);
  };
  auto original = std::make_optional(numbers(3).then(std::move(move_only)).prefetch(1));
  auto batch = original->begin();
  auto moved = std::make_optional(std::move(*original));
  original.reset();
  EXPECT_EQ(**++batch, 10);
  EXPECT_EQ(*moved->begin()->get(), 0);
  EXPECT_EQ(moved->epoch(), 2);
  moved.reset();
  EXPECT_EQ(**++batch, 20);
}

CPU_TEST(Pipeline, GivesEachBatchARandomStreamAndLeavesTheCallersAlone) {
  const auto noise = [](double sum) { return sum + rand({}).item<double>(); };
  auto once = numbers(2).then([](Index) { return 0.0; }).then(noise);
  seed(4);
  const double expected = noise(0);
  seed(4);
  const Values first = all_of(once), twice = all_of(once.then(noise));
  EXPECT_EQ(noise(0), expected);
  EXPECT_NE(first[1], first[0]);
  EXPECT_NE(twice[0], 2 * first[0]);
  once.set_epoch(0);
  EXPECT_EQ(all_of(once.prefetch().then(noise)), twice);
}

CPU_TEST(Pipeline, IsSeenByTheCallersTapes) {
  Tape tape;
  const GpuArray x = tape.watch(ones({}));
  const GpuArray batch = all_of(numbers(1).then([&](Index) { return x * 5; })).at(0);
  EXPECT_TRUE(holds(tape.gradients(batch + x)[x], {}, {6}));
}

CPU_TEST(NeighborLoaderThreads, GiveTheSameBatchesAtAnyThreadCount) {
  const Index nodes = 12'000, before = num_threads();  // enough for every pass over a block to be shared
  const FeaturedGraph data(random_multigraph(nodes, 5 * nodes), {{"x", randn({nodes, 8})}}, {{"w", rand({5 * nodes})}});
  NeighborLoaderOptions options{
      .fanouts = {3}, .batch_size = 10'000, .shuffle = true, .node_features = {"x"}, .seed = 1};
  const NeighborLoader from_nodes(data.graph(), arange(nodes), FeatureStore(data), options);
  options.edge_weights = "w";
  const NeighborLoader from_edges(data.graph(), EdgeSeeds{arange(3000), arange(3000) + 1, 1}, FeatureStore(data),
                                  options);
  for (const NeighborLoader& loader : {from_nodes, from_edges}) {
    set_num_threads(1);
    const auto expected = next_epoch(NeighborLoader(loader));
    set_num_threads(3);
    auto beside = std::async(std::launch::async, [&] { return next_epoch(NeighborLoader(loader)); });
    EXPECT_TRUE(next_epoch(NeighborLoader(loader)) == expected);
    EXPECT_TRUE(beside.get() == expected);
  }
  set_num_threads(static_cast<int>(before));
}

DEVICE_TEST(NeighborLoaderThreads, ShareAFreshGraphAndAStoreWithTheCaller) {
  const FeaturedGraph data(random_multigraph(20, 60), {{"x", randn({20, 2})}});
  const FeatureStore store(data);
  const auto total = [&] {
    double found = 0;
    for (const MiniBatch& batch : NeighborLoader(
             data.graph(), arange(20), store, {.fanouts = {2}, .batch_size = 5, .node_features = {"x"}, .seed = 1})) {
      found += sum(gather(batch.node_features.at("x"), batch.blocks[0].graph.sources())).item<double>();
    }
    return found;
  };
  auto beside = std::async(std::launch::async, total);
  EXPECT_EQ(total(), beside.get());
}

}  // namespace
}  // namespace weft::test
