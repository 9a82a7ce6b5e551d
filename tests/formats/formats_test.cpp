// Opens the files that earlier releases wrote. A change that fails here would lose users' data: mend the change, never
// the files or the values.
#include <cstdint>

#include "graph/edge_lists.hpp"
#include "io/files.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

std::string stored(const std::string& name) { return source_path("tests/formats/files/" + name); }

GpuArray floats(const Values& values) { return make(values, {values.size()}, DType::float32); }
GpuArray integer(Index value) { return full({}, value, DType::int64); }
GpuArray real(double value) { return full({}, value, DType::float64); }

// A state's counts and rates stay on the CPU.
void expect_state(Fields actual, const Fields& expected) {
  for (auto& entry : actual) entry.second = entry.second.to(default_device());
  expect_same_fields(actual, expected);
}

Fields of_every_dtype() {
  return {{"boolean", array({true, false, true})},
          {"uint8", array<std::uint8_t>({0, 255})},
          {"int32", array({-2147483647, 1, 2, 3}, {2, 1, 2})},
          {"int64", array<Index>({-1, 4611686018427387904})},
          {"float32", floats({0.1, -inf, not_a_number})},
          {"float64", array({0.1, 1e300})},
          {"größe/kg", real(2.5)},
          {"empty", zeros({0, 3})}};
}

DEVICE_TEST(StoredFormats, Arrays) {
  EXPECT_TRUE(same(load_npy(stored("array.npy")), array({1.5F, -2.0F, 3.0F, 0.0F, 5.0F, 6.25F}, {2, 3})));
  expect_same_fields(load_npz(stored("arrays.npz")), of_every_dtype());
  expect_same_fields(load_safetensors(stored("arrays.safetensors")), of_every_dtype());
  EXPECT_EQ(load_safetensors_metadata(stored("arrays.safetensors")), (Metadata{{"note", "grüße \"quoted\""}}));
}

// With each option that gives a layer further names.
struct EveryLayer : nn::Module {
  EveryLayer() {
    add("chain", nn::Chain(nn::Linear(1, 2), relu, nn::Embedding(3, 2), nn::LayerNorm(2), nn::BatchNorm(2)));
    add("conv1d", nn::Conv1d(1, 2, 3));
    add("conv2d", nn::Conv2d(1, 2, {3, 1}));
    add("attention", nn::MultiheadAttention(2, 1));
    add("cross_attention", nn::MultiheadAttention(2, 1, {.kdim = 1, .vdim = 3}));
    add("mlp", nn::MLP({1, 2, 3}, {.batch_norm = true}));
    add("rnn", nn::RNN(1, 2));
    add("gru", nn::GRU(1, 2));
    add("lstm", nn::LSTM(2, 1, {.layers = 2, .bidirectional = true}));
    add("rnn_cell", nn::RNNCell(1, 2));
    add("gru_cell", nn::GRUCell(1, 2));
    add("lstm_cell", nn::LSTMCell(2, 1));
    add("gcn", nn::GCNConv(1, 2));
    add("sage", nn::SAGEConv(1, 2, {.project = true}));
    add("gat", nn::GATConv(1, 2, {.edge_dim = 3, .residual = true}));
    add("bipartite_gat", nn::GATConv(1, 2, {.target_in = 3}));
    add("gatv2", nn::GATv2Conv(1, 2, {.edge_dim = 3, .residual = true}));
    add("transformer", nn::TransformerConv(1, 2, {.beta = true, .edge_dim = 3}));
    add("gin", nn::GINConv(nn::Linear(1, 2)));
    add("edge_conv", nn::EdgeConv(nn::Linear(2, 1)));
    add("gated", nn::GatedGraphConv(2, 1));
    add("rgcn", nn::RGCNConv(1, 2, 3, {.num_bases = 2}));
    add("block_rgcn", nn::RGCNConv(2, 4, 1, {.num_blocks = 2}));
    add("graph_gru", nn::GraphGRU(1, 2));
    add("network", nn::GraphNetwork(nn::Linear(1, 2), nn::Linear(2, 3), nn::Linear(3, 1)));
    add("hetero", nn::HeteroConv()).append({"author", "writes", "v1.paper"}, nn::SAGEConv(1, 2));
  }
};

DEVICE_TEST(StoredFormats, TheWeightsOfEveryLayer) {
  const Fields file = load_safetensors(stored("layers.safetensors"));
  EveryLayer model;
  model.load_state(file);
  const Fields state = model.state();
  // In the order of their names, the elements count from 0.
  double count = 0;
  for (const auto& [name, weight] : file) {
    Values expected(weight.size());
    for (double& value : expected) value = count++;
    EXPECT_TRUE(holds(state.at(name), weight.shape(), expected)) << name;
  }
  EXPECT_EQ(count, 512);
}

DEVICE_TEST(StoredFormats, ACheckpointThatTrainsOn) {
  // After one step of Adam at a rate of 0.5 on gradients of 2 and -4, and seed(42). The optimiser's order is free.
  nn::Linear layer(1, 1);
  nn::Adam adam({layer.parameter("bias"), layer.parameter("weight")});
  const Fields extra = nn::load_checkpoint(stored("adam.checkpoint"), layer, adam);
  expect_same_fields(extra, {{"epoch", array({7})}});
  EXPECT_TRUE(holds(layer.parameter("weight"), {1, 1}, {0.5}, 1e-6));
  const GpuArray next = rand({2});
  seed(42);
  EXPECT_TRUE(same(next, rand({2})));
  adam.step({layer.parameters(), {full({1, 1}, 2), full({1}, -4)}});
  EXPECT_TRUE(holds(layer(array({10.0F}, {1, 1})), {1, 1}, {2}, 1e-5));
}

// Each optimiser took one step, from (1, 2) with a gradient of (2, -4). `idle` had no gradient.
struct Run : nn::Module {
  Parameter a = add_parameter("a", zeros({2})), b = add_parameter("b", zeros({2}));
  Parameter c = add_parameter("c", zeros({2})), d = add_parameter("d", zeros({2}));
  Parameter idle = add_parameter("idle", zeros({2})), tied = add_parameter("tied", a);
  nn::Buffer calls = add_buffer("calls", integer(0));
  nn::SGD sgd{{a}, {.momentum = 0.5}};
  nn::Adam adam{{b}, {.beta1 = 0.5, .beta2 = 0.75, .eps = 0}};
  nn::AdamW adamw{{c}, {.beta1 = 0.5, .beta2 = 0.75, .eps = 0, .weight_decay = 0.5}};
  nn::RMSprop rmsprop{{d}, {.alpha = 0.5, .eps = 0, .momentum = 0.5, .centered = true}};

  Run() { adamw.add_group({idle}); }
};

Fields weights_after_the_step() {
  return {{"a", floats({0, 4})},    {"b", floats({0.5, 2.5})}, {"c", floats({0.25, 2})}, {"d", floats({0, 3})},
          {"idle", floats({1, 2})}, {"tied", floats({0, 4})},  {"calls", integer(3)}};
}

// With the first parameter's step, and a rate of 0.5 unless `state` has another.
Fields after_one_step(Fields state) {
  state.insert({{"lr", array({0.5})}, {"lr_factor", real(1)}, {"0.step", integer(1)}});
  return state;
}

void expect_every_optimizer(const std::string& path) {
  Run run;
  const Fields extra = nn::load_checkpoint(path, run, {&run.sgd, &run.adam, &run.adamw, &run.rmsprop});
  expect_state(run.state(), weights_after_the_step());
  expect_state(run.sgd.state(), after_one_step({{"0.momentum_buffer", floats({2, -4})}}));
  Fields moments{{"0.exp_avg", floats({1, -2})}, {"0.exp_avg_sq", floats({1, 4})}};
  expect_state(run.adam.state(), after_one_step(moments));
  moments.insert({{"lr", array({1.0, 0.125})}, {"lr_factor", real(0.5)}, {"1.step", integer(0)}});
  expect_state(run.adamw.state(), after_one_step(moments));
  expect_state(run.rmsprop.state(), after_one_step({{"0.square_avg", floats({2, 8})},
                                                    {"0.grad_avg", floats({1, -2})},
                                                    {"0.momentum_buffer", floats({2, -2})}}));
  // What the run that saved it drew next.
  EXPECT_TRUE(holds(randint(0, 1'000'000, {3}), {3}, {997165, 650944, 714984}));

  // Early stopping had seen the scores 0.75, 0.25 and 0.5, all after that step.
  EXPECT_EQ(extra.size(), 11);
  EXPECT_TRUE(same(extra.at("epoch"), integer(3)));
  nn::EarlyStopping stopping({.patience = 3});
  stopping.load_state(extra);
  EXPECT_EQ(stopping.best_score(), 0.25);
  EXPECT_EQ(stopping.best_epoch(), 1);
  Run best;
  stopping.restore(best);
  expect_state(best.state(), weights_after_the_step());
  EXPECT_FALSE(stopping.should_stop(1, run));
  EXPECT_TRUE(stopping.should_stop(1, run));
}

DEVICE_TEST(StoredFormats, ACheckpointOfEveryOptimizer) { expect_every_optimizer(stored("optimizers.checkpoint")); }

DEVICE_TEST(StoredFormats, ACheckpointThatNamesItsOptimizers) {
  const std::string path = stored("named_optimizers.checkpoint");
  expect_every_optimizer(path);
  Run run;
  nn::AdamW decoupled({run.b});
  EXPECT_ERROR(KeyError, nn::load_checkpoint(path, run, {&run.sgd, &decoupled, &run.adamw, &run.rmsprop}),
               "optimiser 1 is 'Adam'");
}

DEVICE_TEST(StoredFormats, AGraph) {
  const FeaturedGraph expected(Graph::bipartite(3, 2, array({2, 0, 0, 2}), array({1, 0, 1, 1})),
                               {{"x", array({1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}, {3, 2})}, {"y", array({0, 1, 1})}},
                               {{"länge/km", array({0.5, 1.5, 2.5, 3.5})}}, {{"planar", array({true})}});
  expect_same_graph(load_graph(stored("graph.npz")), expected);
}

DEVICE_TEST(StoredFormats, AGraphOfVersion2) {
  expect_same_graph(load_graph(stored("graph_v2.npz")), Graph::bipartite(2, 2, array({0, 1}), array({1, 1})));
}

DEVICE_TEST(StoredFormats, ACheckpointWithAChecksumAndOptions) {
  nn::Linear model(2, 1, {.bias = false});
  nn::SGD sgd(model.parameters(), {.lr = 1, .momentum = 0.5}), other(model.parameters(), {.lr = 1, .momentum = 0.25});
  EXPECT_ERROR(ValueError, nn::load_checkpoint(stored("checksum.checkpoint"), model, other), "momentum=0.5");
  nn::load_checkpoint(stored("checksum.checkpoint"), model, sgd);
  EXPECT_TRUE(holds(model.parameter("weight"), {1, 2}, {3, -4}));
  EXPECT_EQ(sgd.lr(), 0.125);
}

DEVICE_TEST(StoredFormats, AHeterogeneousGraph) {
  const EdgeSet owns{Graph::bipartite(2, 3, array({1, 0}), array({2, 2})), {{"since", array({1999, 2004})}}};
  const HeteroGraph expected(
      {{"user", {2, {{"x", floats({0.5, -0.5})}}}}, {"old item", {3}}, {"shop", {0}}},
      {{{"user", "owns", "old item"}, owns}, {{"user", "follows", "user"}, {Graph(2, array({0}), array({1}))}}},
      {{"year", integer(2020)}});
  expect_same_hetero(load_hetero_graph(stored("hetero_graph.npz")), expected);
}

std::filesystem::path only_entry(const std::string& folder) { return *std::filesystem::directory_iterator(folder); }

CPU_TEST(StoredFormats, ACachedPartition) {
  const std::filesystem::path original = only_entry(stored("partitions"));
  const GpuArray label = array<Index>({1,
                                       50100,
                                       2,
                                       7,
                                       0,
                                       7,
                                       -8349460182466845028,
                                       3071812311,
                                       14,
                                       1406703227936959284,
                                       3835299142,
                                       14,
                                       -8290072399400432491,
                                       3754607660,
                                       6,
                                       7249851284617512021,
                                       106442308,
                                       6,
                                       832839613845829604,
                                       1282597300});
  expect_same_fields(load_npz(original), {{"part", array({0, 0, 0, 1, 1, 1})}, {"label", label}});

  // Two triangles, joined by one edge.
  const Graph graph(6, array({0, 1, 2, 3, 4, 5, 2}), array({1, 2, 0, 4, 5, 3, 3}));
  const Scratch fresh, cache;
  partition(graph, 2, {.seed = 7, .cache_dir = fresh.path("")});
  const Fields own = load_npz(only_entry(fresh.path("")));
  if (!same(own.at("label")[1], label[1]) || own.at("part").dtype() != DType::int32) {
    GTEST_SKIP() << "an entry serves only the METIS that made it: 5.1.0 with 32-bit indices";
  }
  const std::string copy = cache.path(original.filename());
  std::filesystem::copy_file(original, copy);
  std::filesystem::create_hard_link(copy, fresh.path("link"));
  EXPECT_TRUE(holds(partition(graph, 2, {.seed = 7, .cache_dir = cache.path("")}).part, {6}, {0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(cache.file_count(), 1) << "the entry was not found";
  EXPECT_EQ(std::filesystem::hard_link_count(copy), 2) << "the entry was replaced";
}

}  // namespace
}  // namespace weft::test
