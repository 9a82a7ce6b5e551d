// Fails each allocation of a piece of work in turn. The work must then have changed nothing, leak nothing, and give
// the right result when it is done again.
#include <future>
#include <memory>

#include "allocation/heap.hpp"
#include "allocation/training.hpp"
#include "autodiff/op_call.hpp"
#include "emulator/counters.hpp"
#include "kernels/pool_failure.hpp"
#include "support/test.hpp"
#include "support/threads.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"

namespace weft::test {
namespace {

using kernels::fail_pool_allocation;
using Fail = bool(Index number);

struct Work {
  std::function<void()> run;
  // All that `run` may change. It is on the host, since arrays that a test held would not be written in place.
  std::function<std::vector<Values>()> state;
};

std::vector<Values> values_of(const std::vector<Fields>& states) {
  std::vector<Values> all;
  for (const Fields& state : states) {
    for (const auto& entry : state) all.push_back(values(entry.second));
  }
  return all;
}

std::array<Index, 3> memory_in_use() {
  release_cached_memory(default_device());
  const bool runs_nvidia_code = on_gpu() && !emulator::is_loaded();  // which keeps heap blocks of its own
  return {runs_nvidia_code ? 0 : heap_blocks(), memory_stats(Device::cpu()).live_bytes,
          memory_stats(default_device()).live_bytes};
}

struct Outcome {
  bool reached = false, threw = false;
};

Outcome run_failing(const Work& work, Fail* fail, Index number) {
  bool threw = true;
  seed(2);
  fail(number);
  try {
    work.run();
    threw = false;
  } catch (const std::bad_alloc&) {
    EXPECT_EQ(fail, &fail_heap_allocation);
  } catch (const OutOfMemory&) {
    EXPECT_TRUE(fail == &fail_pool_allocation || on_gpu());  // cuDNN uses the heap too
  }
  return {.reached = !fail(0), .threw = threw};
}

// Returns the number of failures that reached the caller.
Index fail_each_allocation(Fail* fail, const std::function<Work()>& prepare) {
  const auto fresh_work = [&] {
    seed(1);
    return prepare();
  };
  const Work undisturbed = fresh_work();
  const std::vector<Values> before = undisturbed.state();
  run_failing(undisturbed, fail, 0);
  const std::vector<Values> after = undisturbed.state();
  EXPECT_NE(before, after);

  const auto trial = [&](const Work& work, Index number) {
    const Outcome outcome = run_failing(work, fail, number);
    EXPECT_EQ(recording_tapes(), 0);
    EXPECT_EQ(OpCall::current(), nullptr);
    if (outcome.threw) {
      EXPECT_TRUE(work.state() == before) << "the work was left half done";
      run_failing(work, fail, 0);
    }
    EXPECT_TRUE(work.state() == after) << "the result is wrong";
    return outcome;
  };
  // On a new thread, whose own state has yet to be allocated and must go with it.
  const auto on_new_thread = [&](Index number) {
    return std::async(std::launch::async, trial, fresh_work(), number).get();
  };
  on_new_thread(0);
  const auto in_use = memory_in_use();
  for (Index number = 1, errors = 0;; ++number) {
    const Outcome outcome = on_new_thread(number);
    errors += outcome.threw;
    if (!testing::Test::HasFailure()) {  // whose record would count too
      EXPECT_EQ(memory_in_use(), in_use) << "blocks of the heap, and bytes of the two pools";
    }
    if (testing::Test::HasFailure()) ADD_FAILURE() << "after the failure of allocation " << number;
    if (testing::Test::HasFailure() || !outcome.reached) return errors;
  }
}

std::function<Work()> training_step(Index nodes, int earlier_steps) {
  return [=] {
    const auto training = std::make_shared<Training>(nodes);
    for (int step = 0; step < earlier_steps; ++step) training->step();
    return Work{[=] { training->step(); },
                [=] {
                  return values_of({training->model.state(), training->adam.state()});
                }};
  };
}

// The first step also indexes the graph and makes the moments.
DEVICE_TEST(FailingEachArray, SparesTheFirstStep) {
  EXPECT_GT(fail_each_allocation(fail_pool_allocation, training_step(4, 0)), 60);
}

DEVICE_TEST(FailingEachArray, SparesALaterStep) {
  EXPECT_GT(fail_each_allocation(fail_pool_allocation, training_step(4, 1)), 30);
}

CPU_TEST(FailingEachArray, SparesAStepOnSeveralThreads) {
  const OnThreads threads(2);
  EXPECT_GT(fail_each_allocation(fail_pool_allocation, training_step(2500, 0)), 60);
}

DEVICE_TEST(FailingEachNew, SparesTheFirstStep) {
  if (on_gpu() && !emulator::is_loaded()) GTEST_SKIP() << "the driver's own allocations would fail too";
  EXPECT_GT(fail_each_allocation(fail_heap_allocation, training_step(4, 0)), 300);
}

CPU_TEST(FailingEachNew, SparesALaterStep) {
  EXPECT_GT(fail_each_allocation(fail_heap_allocation, training_step(4, 1)), 200);
}

// Two kernels, each of which wakes the threads for its second parameter.
CPU_TEST(FailingEachNew, SparesAnOptimiserOnSeveralThreads) {
  const OnThreads threads(2);
  const auto adam_step = [] {
    Parameters parameters;
    Arrays gradients;
    for (const DType dtype : float_dtypes) {
      for (const Index size : {3, 20'000}) {
        parameters.emplace_back(randn({size}, dtype));
        gradients.push_back(randn({size}, dtype));
      }
    }
    const auto adam = std::make_shared<nn::Adam>(parameters);
    const auto state = [=] {
      std::vector<Values> all = values_of({adam->state()});
      for (const Parameter& parameter : parameters) all.push_back(values(parameter.value()[Range(0, 3)]));
      return all;
    };
    return Work{[=] { adam->step(Gradients(parameters, gradients)); }, state};
  };
  EXPECT_GT(fail_each_allocation(fail_heap_allocation, adam_step), 20);
}

// The state is what `read` found in each batch of the last whole pass.
template <class Loader, class Read>
Work pass_over(const Loader& loader, const Read& read) {
  const auto found = std::make_shared<std::vector<Values>>();
  const auto run = [=] {
    std::vector<Values> batches;
    for (const auto& batch : Loader(loader)) batches.push_back(read(batch).template to_vector<double>());
    *found = std::move(batches);
  };
  return {run, [=] { return *found; }};
}

CPU_TEST(FailingEachNew, ReachesTheLoopFromAPrefetchingThread) {
  const auto long_pass = [] { return pass_over(batch_seeds(arange(20), {.batch_size = 1}).prefetch(), contiguous); };
  EXPECT_GT(fail_each_allocation(fail_heap_allocation, long_pass), 100);
}

CPU_TEST(FailingEachNew, SparesANeighborLoader) {
  const auto sampled_pass = [] {
    const Training data(8);
    const FeatureStore store(FeaturedGraph(data.graph, {{"x", data.x}}));
    const NeighborLoader loader(data.graph, arange(8), store,
                                {.fanouts = {2}, .batch_size = 4, .node_features = {"x"}});
    return pass_over(loader, [](const MiniBatch& batch) { return batch.node_features.at("x"); });
  };
  EXPECT_GT(fail_each_allocation(fail_heap_allocation, sampled_pass), 100);
}

}  // namespace
}  // namespace weft::test
