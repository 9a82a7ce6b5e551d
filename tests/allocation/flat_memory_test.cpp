// Memory after 1,000 training steps, and after 10,000 more.
#include <malloc.h>

#include <iostream>

#include "allocation/heap.hpp"
#include "allocation/training.hpp"
#include "emulator/counters.hpp"
#include "support/programs.hpp"
#include "support/test.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"

namespace weft::test {
namespace {

constexpr Index warm_up_steps = 1'000, steps = 10'000;

struct Footprint {
  MemoryStats pool;
  Index blocks, heap_bytes;
};

// malloc counts as used the few freed blocks of each small size that it keeps for a thread. Once full, that is steady.
void fill_cache_of_malloc() {
  std::vector<std::vector<char>> blocks;
  for (std::size_t bytes = 1; bytes <= 1040; ++bytes) blocks.emplace_back(bytes);
}

// It empties the caches, to see the heap without them. malloc's own count covers the libraries that Weft calls.
Footprint footprint() {
  const MemoryStats pool = memory_stats(default_device());
  for (const Device device : {Device::cpu(), default_device()}) release_cached_memory(device);
  fill_cache_of_malloc();
  const auto heap = mallinfo2();
  return {pool, heap_blocks(), static_cast<Index>(heap.uordblks + heap.hblkhd)};
}

// `cache_growth` is the factor by which a longer run may fill the pool's cache further.
void expect_flat(const std::function<void(Index steps)>& train, double cache_growth) {
  footprint();
  train(warm_up_steps);
  const Footprint early = footprint();
  train(steps);
  const Footprint late = footprint();
  EXPECT_EQ(late.pool.live_bytes, early.pool.live_bytes);
  EXPECT_LE(late.pool.cached_bytes, cache_growth * early.pool.cached_bytes);
  if (!on_gpu() || emulator::is_loaded()) {                // NVIDIA's code has a heap of its own
    EXPECT_LE(late.blocks - early.blocks, 8);              // the pool's list for a size that came late
    EXPECT_LT(late.heap_bytes - early.heap_bytes, steps);  // under a byte for each step
  }
  std::cout << "In " << steps << " steps the heap went from " << early.heap_bytes << " to " << late.heap_bytes
            << " bytes, and the pool's cache from " << early.pool.cached_bytes << " to " << late.pool.cached_bytes
            << std::endl;
}

DEVICE_TEST(FlatMemory, OnOneGraph) {
  if (on_gpu()) SKIP_UNLESS_SLOW_TESTS();
  Training training(6);
  const auto train = [&](Index count) {
    for (Index step = 0; step < count; ++step) training.step();
  };
  training.step();
  expect_flat(train, 1);
}

// Each batch has other shapes and a new graph, and each epoch a new thread.
DEVICE_TEST(FlatMemory, OnSampledBatches) {
  if (on_gpu()) SKIP_UNLESS_SLOW_TESTS();
  Training training(300);
  const FeatureStore store(FeaturedGraph(training.graph, {{"x", training.x}, {"y", training.labels}}));
  NeighborLoader loader(
      training.graph, arange(298), store,
      {.fanouts = {4}, .batch_size = 6, .shuffle = true, .node_features = {"x"}, .seed_features = {"y"}});
  const auto train = [&](Index count) {
    for (Index epoch = 0; epoch < count / loader.size(); ++epoch) {
      for (const MiniBatch& batch : loader) {
        Tape tape;
        const GpuArray logits = training.model(batch.blocks[0].graph, batch.node_features.at("x"));
        training.adam.step(tape.gradients(nn::cross_entropy(logits, batch.seed_features.at("y"))));
      }
    }
  };
  ASSERT_EQ(steps % loader.size(), 0);
  expect_flat(train, 1.5);
}

}  // namespace
}  // namespace weft::test
