// Graphs for node classification, with the node fields x, y, train_mask, val_mask and test_mask.
#pragma once

#include <weft/weft.hpp>

#include <string>

// From an .npz file that holds those fields and an edge_index of shape (2, edges).
inline weft::FeaturedGraph read_graph(const std::string& path) {
  using namespace weft;
  const Fields file = load_npz(path);
  const auto read = [&](const std::string& name) {
    if (file.count(name) == 0) throw KeyError(path + " has no array '" + name + "'");
    return file.at(name);
  };
  Fields nodes{{"x", read("x").to(DType::float32)}, {"y", read("y")}};
  for (const std::string mask : {"train_mask", "val_mask", "test_mask"}) {
    nodes[mask] = read(mask);
    if (nonzero(nodes[mask]).size() == 0) throw ValueError(path + ": '" + mask + "' selects no node");
  }
  return {Graph::from_edge_index(nodes["x"].size(0), read("edge_index")), nodes};
}

// Scales each row so that its magnitudes add up to 1. A row of zeros stays as it is.
inline weft::GpuArray normalized_rows(const weft::GpuArray& x) {
  const weft::GpuArray totals = sum(abs(x), 1, true);
  return x / where(totals > 0, totals, 1);
}

// Most edges stay within a community. A node's features only hint at its community, so a model must use its neighbours.
inline weft::FeaturedGraph planted_communities(weft::Index communities = 5, weft::Index members = 400) {
  using namespace weft;
  const Index nodes = communities * members, links = 4 * nodes, words = 100;
  const GpuArray labels = reshape(broadcast_to(arange(communities), {members, communities}), {nodes});

  const GpuArray from = randint(0, nodes, {links});
  const GpuArray fellow = randint(0, members, {links}) * communities + gather(labels, from);
  const GpuArray to = where(rand({links}) < 0.7, fellow, randint(0, nodes, {links}));

  const GpuArray word_rates = where(rand({communities, words}) < 0.2, 0.12, 0.04);
  const GpuArray x = (rand({nodes, words}) < gather(word_rates, labels)).to(DType::float32);

  const GpuArray id = arange(nodes);
  return {Graph(nodes, vcat({from, to}), vcat({to, from})),
          {{"x", x},
           {"y", labels},
           {"train_mask", id < nodes / 10},
           {"val_mask", (id >= nodes / 10) * (id < nodes / 2)},
           {"test_mask", id >= nodes / 2}}};
}
