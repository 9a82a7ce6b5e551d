#include "weft/graph/transforms/splits.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "graph/host_edges.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/random.hpp"

namespace weft {
namespace {

enum Stage { train, validation, test };

// Lets 0.29 of 100 be 29, though the product of the doubles is a little less.
constexpr double slack = 1 + 1e-15;
constexpr double most_negatives = 0x1p60;

Index share(double fraction, Index count) { return static_cast<Index>(fraction * static_cast<double>(count) * slack); }

struct Fractions {
  Fractions(const char* op, double for_validation, double for_test) : validation(for_validation), test(for_test) {
    if (!(validation >= 0 && test >= 0 && validation + test <= slack)) {
      fail<ValueError>("{}: validation and test must be at least 0 and add up to at most 1, but are {} and {}", op,
                       validation, test);
    }
  }

  // The stage of the item that comes at `place` among `count`.
  Stage stage(Index place, Index count) const {
    if (place < share(test, count)) return Stage::test;
    return place < share(test, count) + share(validation, count) ? Stage::validation : Stage::train;
  }

  double validation, test;
};

// Each stage's negatives, in proportion to its positives. One draw serves all three, so no two stages share a pair.
std::array<Graph, 3> negatives_for(const Graph& graph, const std::array<Ids, 3>& positives,
                                   const EdgeSplitOptions& options) {
  std::array<Index, 4> offsets = {};
  for (const Stage stage : {train, validation, test}) {
    const auto links = std::ssize(positives[stage]);
    const double ratio = std::min(options.negative_ratio, most_negatives / static_cast<double>(links + 1));
    offsets[stage + 1] = offsets[stage] + share(ratio, links);
  }
  const Graph drawn = negative_edges(graph, offsets.back(), {.undirected = options.undirected}).to(Device::cpu());
  const HostEdges all(drawn);
  const auto end_of = [&](int stages) {
    return all.size() == 0 ? 0 : static_cast<Index>(__int128_t{offsets[stages]} * all.size() / offsets.back());
  };
  std::array<Graph, 3> negatives;
  for (const Stage stage : {train, validation, test}) {
    const auto part = [&](std::span<const Index> ends) {
      return Ids(ends.begin() + end_of(stage), ends.begin() + end_of(stage + 1));
    };
    negatives[stage] = graph_like(graph, part(all.sources), part(all.targets));
  }
  return negatives;
}

}  // namespace

NodeSplit split_nodes(const Graph& graph, const NodeSplitOptions& options) {
  const Fractions fractions("split_nodes", options.validation, options.test);
  const Index count = graph.num_sources();
  const Grouping classes = group_by_label("split_nodes", "labels", options.labels, count);
  const Ids class_of = group_of_each(classes);
  const Ids order = random_order(count);
  // A class's quota is the share of all the classes so far, less the earlier quotas, so rounding does not accumulate.
  const Index tests = share(fractions.test, count), validations = share(fractions.validation, count);
  const auto due = [](Index total, Index part, Index whole) {
    return whole == 0 ? 0 : static_cast<Index>(__int128_t{total} * part / whole);
  };
  Index seen = 0, tested = 0, validated = 0;
  std::vector<std::optional<std::array<Index, 2>>> quotas(classes.size());
  std::vector<Stage> stages(count);
  for (const Index node : order) {
    auto& quota = quotas[class_of[node]];
    if (!quota) {
      seen += std::ssize(classes[class_of[node]]);
      const Index to_test = due(tests, seen, count) - tested;
      tested += to_test;
      quota = {to_test, due(validations, seen - tested, count - tests) - validated};
      validated += (*quota)[1];
    }
    auto& [to_test, to_validate] = *quota;
    stages[node] = to_test-- > 0 ? test : to_validate-- > 0 ? validation : train;
  }
  const auto nodes_of = [&](Stage stage) {
    return array(ids_where(count, [&](Index node) { return stages[node] == stage; }), graph.device());
  };
  return {nodes_of(train), nodes_of(validation), nodes_of(test)};
}

EdgeSplit split_edges(const FeaturedGraph& data, const EdgeSplitOptions& options) {
  const Fractions fractions("split_edges", options.validation, options.test);
  if (!(options.negative_ratio >= 0 && std::isfinite(options.negative_ratio)))
    fail<ValueError>("split_edges: negative_ratio must be finite and at least 0, not {}", options.negative_ratio);
  const Grouping links = group_by_pair(data.graph(), options.undirected);
  const Ids places = random_order(links.size());
  // A fixed choice, such as the lower id first, would tell positives from negatives.
  const auto choices = randint(0, INT64_MAX, {links.size()}, Device::cpu()).to_vector<Index>();

  std::vector<Stage> stage_of_edge(data.graph().num_edges());
  std::array<Ids, 3> positives;
  for (Index link = 0; link < links.size(); ++link) {
    const Stage stage = fractions.stage(places[link], links.size());
    for (const Index edge : links[link]) stage_of_edge[edge] = stage;
    positives[stage].push_back(links[link][choices[link] % std::ssize(links[link])]);
  }
  const auto edges_up_to = [&](Stage last) {
    return keep_edges(data,
                      ids_where(std::ssize(stage_of_edge), [&](Index edge) { return stage_of_edge[edge] <= last; }));
  };
  const Subgraph training_edges = edges_up_to(train);
  const std::array<Graph, 3> negatives = negatives_for(data.graph(), positives, options);
  return {{training_edges, keep_edges(data, positives[train]), negatives[train]},
          {training_edges, keep_edges(data, positives[validation]), negatives[validation]},
          {edges_up_to(validation), keep_edges(data, positives[test]), negatives[test]}};
}

}  // namespace weft
