#include "graph/edge_lists.hpp"
#include "support/heap_bytes.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

std::array<Index, 2> bytes_on_host_and_device() {
  return {memory_stats(Device::cpu()).live_bytes, memory_stats(default_device()).live_bytes};
}

DEVICE_TEST(GraphCaches, AreFreedAndRebuilt) {
  const Graph graph = random_edges(20, 20, 60);
  const GpuArray x = randn({20, 3}), types = randint(0, 2, {60});
  const nn::GATConv gat(3, 3);
  const nn::GCNConv gcn(3, 3);
  const nn::RGCNConv rgcn(3, 3, 2);
  const auto run = [&](bool releases) {
    Tape tape;
    const GpuArray weights = tape.watch(ones({60}));
    const GpuArray y = rgcn(graph, gcn(graph, gcn(graph, gat(graph, x * mean(weights))), weights), types);
    const NeighborSampler sampler(graph, {{-1}});
    if (releases) release_cached_memory(default_device());
    return std::pair(values(tape.gradients(sum(square(y)))[weights]), ids(sampler(arange(20)).blocks[0].edge_ids));
  };
  const auto expected = run(false);
  const auto with_caches = bytes_on_host_and_device();
  release_cached_memory(default_device());
  const auto without = bytes_on_host_and_device();
  EXPECT_LT(without[0], with_caches[0]);
  EXPECT_LT(without[1], with_caches[1]);
  EXPECT_EQ(run(false), expected);
  EXPECT_EQ(bytes_on_host_and_device(), with_caches);
  EXPECT_EQ(run(true), expected);
}

CPU_TEST(GraphCaches, AreCountedWithTheirHeaders) {
  const nn::GATConv layer(3, 3);
  const GpuArray x = randn({20, 3});
  std::vector<Graph> graphs;
  for (int i = 0; i < 100; ++i) graphs.push_back(random_edges(20, 20, 60));
  layer(random_edges(20, 20, 60), x);
  release_cached_memory(Device::cpu());
  const Index heap_before = heap_bytes();
  const MemoryMeter meter;
  for (const Graph& graph : graphs) layer(graph, x);
  const Index held = heap_bytes() - heap_before;
  EXPECT_GT(meter.live_bytes(), held * 3 / 4);
  release_cached_memory(Device::cpu());
  EXPECT_EQ(meter.live_bytes(), 0);
  EXPECT_LE(heap_bytes() - heap_before, held / 10);
}

}  // namespace
}  // namespace weft::test
