// The .npy and .npz files of the real data, against the counts that come with them.
#include <string>

#include "support/test.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/sparse_matrix.hpp"

namespace weft::test {
namespace {

Index count_of(const GpuArray& mask) { return sum(mask).item<Index>(); }

void expect_graph(const Fields& data, Index nodes, Index edges, Index classes) {
  EXPECT_EQ(data.at("edge_index").shape(), Shape({2, edges}));
  EXPECT_LT(max(data.at("edge_index")).item<Index>(), nodes);
  EXPECT_EQ(data.at("y").shape(), Shape({nodes}));
  EXPECT_EQ(max(data.at("y")).item<Index>(), classes - 1);
}

void expect_split(const Fields& data, Index train) {
  EXPECT_EQ(count_of(data.at("train_mask")), train);
  EXPECT_EQ(count_of(data.at("val_mask")), 500);
  EXPECT_EQ(count_of(data.at("test_mask")), 1000);
}

CPU_TEST(RealArrays, Planetoid) {
  SKIP_WITHOUT_DATA();
  const Fields cora = load_npz(data_path("planetoid/cora.npz"));
  expect_graph(cora, 2708, 10556, 7);
  expect_split(cora, 140);
  EXPECT_EQ(cora.at("x").shape(), Shape({2708, 1433}));
  EXPECT_EQ(count_of(cora.at("x")), 49216);

  const Fields citeseer = load_npz(data_path("planetoid/citeseer.npz"));
  expect_graph(citeseer, 3327, 9104, 6);
  expect_split(citeseer, 120);
  EXPECT_EQ(citeseer.at("x").shape(), Shape({3327, 3703}));
  EXPECT_EQ(count_of(sum(citeseer.at("x"), 1) == 0), 15);
  EXPECT_EQ(count_of(scatter(ones({2, 9104}), citeseer.at("edge_index"), 3327) == 0), 48);
}

CPU_TEST(RealArrays, CoraMLAndPubMed) {
  SKIP_WITHOUT_DATA();
  const Fields cora = load_npz(data_path("citation/cora-ml.npz"));
  expect_graph(cora, 2995, 8416, 7);
  EXPECT_EQ(cora.at("x").shape(), Shape({2995, 2879}));
  expect_split(load_npz(data_path("citation/cora-ml-split.npz")), 140);

  const Fields pubmed = load_npz(data_path("citation/pubmed-partial.npz"));
  expect_graph(pubmed, 19717, 88648, 3);
  expect_split(pubmed, 60);
  EXPECT_EQ(pubmed.at("x_known").shape(), Shape({1060, 500}));
  EXPECT_EQ(pubmed.at("x_known_index").size(), 1060);
}

CPU_TEST(RealArrays, Acm) {
  SKIP_WITHOUT_DATA();
  const GpuArray features = to_dense(load_sparse_npz(data_path("acm-hetero/p_feat.npz")));
  EXPECT_EQ(features.shape(), Shape({4019, 1902}));
  EXPECT_TRUE(near(sum(features, 1), ones({4019}), 1e-6));
  const auto load = [](const std::string& name) { return load_npy(data_path("acm-hetero/" + name + ".npy")); };
  EXPECT_EQ(load("labels").shape(), Shape({4019}));
  EXPECT_EQ(max(load("labels")).item<double>(), 2);
  EXPECT_EQ(load("train_20").size(), 60);
  EXPECT_EQ(load("val_20").size(), 1000);
  EXPECT_EQ(load("test_20").size(), 1000);
}

}  // namespace
}  // namespace weft::test
