// Loaders, stages and fields pass a gradient on, or the tape refuses it.
#include "support/test.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

Graph cycle_of_four() { return {4, array({0, 1, 2, 3}), array({1, 2, 3, 0})}; }

template <class Range, class Part>
GpuArray total_over(Range&& loader, const Part& part) {
  GpuArray total = zeros({});
  for (const auto& batch : loader) total += sum(part(batch).to(default_device()));
  return total;
}

DEVICE_TEST(LoaderGradients, PassThroughArraysGraphsAndSeeds) {
  const Parameter w(full({1}, 2, DType::float32, Device::cpu()));
  const GpuArray counts = array({1.0F, 2.0F, 3.0F, 4.0F}, Device::cpu());
  const auto expect_whole = [&](const auto& total_of) {
    Tape tape;
    EXPECT_TRUE(holds(tape.gradients(total_of(counts * w))[w], {1}, {10}));
  };
  for (const bool shuffle : {false, true}) {
    expect_whole([&](const GpuArray& x) {
      return total_over(ArrayLoader({x}, {.batch_size = 3, .shuffle = shuffle}), [](const Arrays& b) { return b[0]; });
    });
  }
  expect_whole([](const GpuArray& x) {
    return total_over(GraphLoader({FeaturedGraph(cycle_of_four(), {{"x", x}})}),
                      [](const GraphBatch& batch) { return batch.data.node("x"); });
  });
  expect_whole([](const GpuArray& x) {
    return total_over(batch_seeds(flip(x.to(default_device()), 0), {.batch_size = 3}), std::identity());
  });
  expect_whole([](const GpuArray& x) {
    return total_over(batch_seeds(EdgeSeeds{.sources = arange(4), .targets = arange(4), .fields = {{"r", x}}}),
                      [](const EdgeSeeds& batch) { return batch.fields.at("r"); });
  });
}

DEVICE_TEST(LoaderGradients, PassThroughStagesUnlessTheyArePrefetched) {
  const Parameter w(full({1}, 2)), table(ones({4}));
  for (const Index prefetch : {0, 2}) {
    Tape tape({.persistent = true});
    FeatureStore store;
    store.add(FeatureKey::node("x"), ones({4}) * w);
    NeighborLoader loader(cycle_of_four(), arange(4), store,
                          {.fanouts = {-1}, .node_features = {"x"}, .prefetch = prefetch});
    const auto features = [](const MiniBatch& batch) { return batch.node_features.at("x"); };
    const auto look_up = [&](const GpuArray& ids) { return gather(table, ids); };
    const GpuArray of_store = total_over(loader, features) * sum(w);
    const GpuArray of_stage =
        total_over(batch_seeds(arange(3)).then(look_up).prefetch(prefetch), std::identity()) * sum(w);
    const GpuArray constant = [&] {
      const NoTape untracked;
      return total_over(loader, features);
    }() * sum(w);
    EXPECT_TRUE(holds(tape.gradients(constant)[w], {1}, {8}));
    if (prefetch == 0) {
      EXPECT_TRUE(holds(tape.gradients(of_store)[w], {1}, {16}));
      EXPECT_TRUE(holds(tape.gradients(of_stage)[table], {4}, {2, 2, 2, 0}));
    } else {
      EXPECT_ERROR(TapeError, tape.gradients(of_store), "another thread");
      EXPECT_ERROR(TapeError, tape.gradients(of_stage)[table], "another thread");
    }
  }
}

DEVICE_TEST(LoaderGradients, AreRefusedForAParameterThatOnlyAStageReads) {
  const Parameter w(full({1}, 2)), table(ones({4}));
  for (const Index prefetch : {0, 2}) {
    const auto stage = [&](const GpuArray& ids) { return gather(table, ids) * w; };
    for (const GpuArray& batch : batch_seeds(arange(3)).then(stage).prefetch(prefetch)) {
      Tape tape;
      const Gradients gradients = tape.gradients(sum(batch * w));
      EXPECT_TRUE(holds(gradients[w], {1}, {6})) << "a batch is a constant to a model that the tape sees too";
      EXPECT_ERROR(TapeError, nn::SGD({table}).step(gradients), "stage");
    }
  }
}

DEVICE_TEST(ParameterFields, AreRefusedByALaterTape) {
  const Parameter rows(ones({4})), scale(full({}, 3));
  const Graph graph = cycle_of_four();
  const FeaturedGraph data(graph, {{"x", rows}});
  const EdgeType link{"a", "to", "a"};
  const HeteroGraph typed({{"a", {4, {{"x", rows}}}}}, {{link, {graph}}}, {{"g", rows}});
  const EdgeSeeds seeds{.sources = arange(4), .targets = arange(4), .fields = {{"r", rows}}};
  EXPECT_ERROR(ValueError, batch_seeds(seeds), "batch_seeds", "Parameter");
  EXPECT_ERROR(ValueError, batch_seeds(rows), "batch_seeds", "Parameter");
  for (const GpuArray& field :
       {data.node("x"), data.with_edge("e", rows).edge("e"), subgraph(data, arange(4)).data.node("x"),
        typed.node("x", {"a"}), typed.graph_field("g"), typed.with_edge("e", link, rows).edge("e", link),
        NeighborSampler(graph, {{1}})(seeds).links.fields.at("r")}) {
    Tape tape;
    const Gradients gradients = tape.gradients(sum(field * scale));
    EXPECT_TRUE(holds(gradients[scale], {}, {4}));
    EXPECT_ERROR(TapeError, gradients[rows], "field", "Parameter");
    Tape with_penalty;
    EXPECT_ERROR(TapeError, with_penalty.gradients(sum(field) + sum(rows)), "field", "Parameter");
  }
}

DEVICE_TEST(ParameterFields, TrainUnderTheirTapeAndMayBeSnapshots) {
  const Parameter rows(ones({4}));
  const auto forward = [&] { return sum(FeaturedGraph(cycle_of_four(), {{"x", rows}}).node("x")); };
  EXPECT_TRUE(holds(forward(), {}, {4}));
  const FeaturedGraph snapshot(cycle_of_four(), {{"x", rows.value()}});
  Tape tape;
  EXPECT_TRUE(holds(tape.gradients(forward() + sum(snapshot.node("x")))[rows], {4}, {1, 1, 1, 1}));
}

DEVICE_TEST(LoadersUnderVmap, RefuseToGiveEverySliceTheSameDraw) {
  const Graph graph = cycle_of_four();
  const auto in_vmap = [](const std::function<GpuArray()>& draw) {
    return vmap([&](const Arrays& /*slices*/) { return draw(); }, {zeros({3})});
  };
  const auto sampled = [&](Index fanout) {
    return (*NeighborLoader(graph, arange(4), {}, {.fanouts = {fanout}}).begin()).blocks[0].edge_ids;
  };
  const auto first_rows = [](bool shuffle) { return (*ArrayLoader({arange(2)}, {.shuffle = shuffle}).begin())[0]; };
  const auto negatives = [&] { return NeighborSampler(graph, {{-1}})(EdgeSeeds{arange(1), arange(1), 1}).seeds; };
  EXPECT_ERROR(TapeError, in_vmap([&] { return sampled(1); }), "NeighborSampler", "vmap");
  EXPECT_ERROR(TapeError, in_vmap(negatives), "NeighborSampler", "vmap");
  EXPECT_ERROR(TapeError, in_vmap([&] { return first_rows(true); }), "ArrayLoader", "vmap");
  EXPECT_EQ(in_vmap([&] { return sampled(-1); }).shape(), (Shape{3, 4}));
  EXPECT_TRUE(holds(in_vmap([&] { return first_rows(false); }), {3, 2}, {0, 1, 0, 1, 0, 1}));
}

}  // namespace
}  // namespace weft::test
