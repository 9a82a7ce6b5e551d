#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>

#include "array/raw.hpp"
#include "graph/readers/edge_columns.hpp"
#include "graph/readers/edges.hpp"
#include "io/text/labels.hpp"
#include "weft/array/creation.hpp"

namespace weft {
namespace {

using Ends = std::vector<std::deque<Index>*>;

template <class Visit>
void for_each_id(const Ends& ends, Visit visit) {
  for (std::deque<Index>* list : ends) std::for_each(list->begin(), list->end(), visit);
}

// These two replace each id by its rank, and give the ids in order.
std::vector<Index> rank_by_table(const Ends& ends, Index least, Index most) {
  std::vector<Index> ranks(most - least + 1), ids;
  for_each_id(ends, [&](Index id) { ranks[id - least] = 1; });
  for (Index i = 0; i < std::ssize(ranks); ++i) {
    if (ranks[i] == 0) continue;
    ranks[i] = std::ssize(ids);
    ids.push_back(least + i);
  }
  for_each_id(ends, [&](Index& id) { id = ranks[id - least]; });
  return ids;
}

std::vector<Index> rank_by_hashing(const Ends& ends) {
  std::unordered_map<Index, Index> ranks;
  std::vector<Index> ids;
  for_each_id(ends, [&](Index id) {
    if (ranks.try_emplace(id).second) ids.push_back(id);
  });
  std::sort(ids.begin(), ids.end());
  for (Index rank = 0; rank < std::ssize(ids); ++rank) ranks[ids[rank]] = rank;
  for_each_id(ends, [&](Index& id) { id = ranks[id]; });
  return ids;
}

struct Nodes {
  GpuArray ids;
  std::vector<std::string> names = {};
};

// Reads the ids of one kind of node, and in the end numbers them.
class NodeIds {
 public:
  NodeIds(bool are_text, bool are_kept, std::optional<Index> count)
      : are_text_(are_text), are_kept_(are_kept), count_(count) {}

  Index read(io::Rows& rows, Index column) {
    const io::Place place = rows.place(column);
    if (are_text_) {
      if (rows[column].empty()) place.fail("the value is missing");
      return labels_.add(rows[column]);
    }
    const Index id = rows.numbers().integer(
        rows[column], place, "set text_ids if ids are text, or add a line that is no edge to skip_lines");
    if (are_kept_ && id < 0) place.fail(fmt::format("the id {} is negative, so keep_ids cannot make it a node", id));
    if (count_ && id >= *count_) place.fail(fmt::format("the id {} is out of range for {} nodes", id, *count_));
    least_ = std::min(least_, id);
    if (id > most_) {
      most_ = id;
      line_of_most_ = place.line;
    }
    return id;
  }

  Nodes number(const Ends& ends, const io::Origin& origin, Device device) const {
    const Index edges = std::ssize(*ends.front());
    if (are_text_) {
      io::Labels::Sorted sorted = labels_.sorted();
      for_each_id(ends, [&](Index& id) { id = sorted.ranks[id]; });
      return {arange(labels_.size(), DType::int64, device), std::move(sorted.names)};
    }
    if (count_ || edges == 0) return {arange(count_.value_or(0), DType::int64, device)};
    if (are_kept_) {
      // One wrong digit must not fill the memory with nodes.
      if (most_ > (Index{1} << 24) + 16 * edges) {
        io::Place{origin, line_of_most_}.fail(fmt::format("the id {} is very large for {} edges", most_, edges),
                                              "give the number of nodes if it is right, or leave keep_ids out");
      }
      return {arange(most_ + 1, DType::int64, device)};
    }
    const bool is_dense = static_cast<std::uint64_t>(most_) - least_ <= static_cast<std::uint64_t>(2 * edges);
    return {array(is_dense ? rank_by_table(ends, least_, most_) : rank_by_hashing(ends), device)};
  }

 private:
  bool are_text_, are_kept_;
  std::optional<Index> count_;
  io::Labels labels_;
  Index least_ = INT64_MAX, most_ = INT64_MIN, line_of_most_ = 0;
};

void check(const EdgeListOptions& options) {
  if (options.columns.size() == 1 || options.columns.size() > 3) {
    fail<ValueError>("read_edge_list: columns must give the sources, the targets and perhaps the weights, but has {}",
                     options.columns.size());
  }
  if (options.keep_ids && options.text_ids)
    fail<ValueError>("read_edge_list: keep_ids and text_ids exclude each other");
  if (options.num_targets && !options.bipartite) fail<ValueError>("read_edge_list: num_targets needs bipartite");
  for (const auto count : {options.num_nodes, options.num_targets}) {
    if (count && !options.keep_ids) fail<ValueError>("read_edge_list: a number of nodes needs keep_ids");
    if (count && *count < 0) fail<ValueError>("read_edge_list: the number of nodes must be at least 0, not {}", *count);
  }
}

// Its line of sizes would pass for an edge.
void check_not_a_matrix(const io::Rows& rows) {
  const auto& comments = rows.survey().comments;
  if (!comments.empty() && comments.front().text.starts_with("MatrixMarket ")) {
    io::Place{rows.origin(), comments.front().line}.fail("it is a Matrix Market file, which read_matrix_market reads");
  }
}

// SNAP's lists say "# Nodes: 7115 Edges: 103689". Some list each such edge both ways, so only too few are wrong.
void check_count(const io::Rows& rows, Index edges) {
  io::Cells words(io::spaces, false);
  for (const io::Comment& comment : rows.survey().comments) {
    words.split(comment.text);
    if (words.size() != 4 || words[0] != "Nodes:" || words[2] != "Edges:") continue;
    if (const Index promised = io::plain_integer(words[3]).value_or(0); promised > edges) {
      const io::Place place{rows.origin(), comment.line};
      place.fail(fmt::format("the comment counts {} edges, but the file ends after {}", promised, edges),
                 place.skipping("out of date"));
    }
  }
}

}  // namespace

EdgeList read_edge_list(const std::string& path, const EdgeListOptions& options) {
  check(options);
  io::Rows rows("read_edge_list", path, options.format, io::Form::list);
  check_not_a_matrix(rows);
  const EdgeColumns columns = find_edge_columns(rows, options);
  NodeIds sources(columns.text_sources, options.keep_ids, options.num_nodes);
  NodeIds other_side(columns.text_targets, options.keep_ids, options.num_targets);
  NodeIds& targets = options.bipartite ? other_side : sources;
  ReadEdges edges;
  io::ArrayBuilder weights(options.dtype.value_or(DType::float64));
  bool needs_float64 = false;
  while (rows.next()) {
    const Index source = sources.read(rows, columns.source);
    edges.add(source, targets.read(rows, columns.target));
    if (!columns.weight) continue;
    const io::Place place = rows.place(*columns.weight);
    const io::Number weight = rows.numbers().read(rows[*columns.weight], place);
    weights.add(weight, place);
    needs_float64 |= std::isfinite(weight.real) && std::abs(weight.real) > 0x1p24;
  }
  check_count(rows, edges.size());

  EdgeList list;
  if (columns.weight) {
    const DType dtype = options.dtype.value_or(needs_float64 ? DType::float64 : DType::float32);
    list.weights = raw::transfer(raw::cast(weights.finish({edges.size()}, Device::cpu()), dtype), options.device);
  }
  const Ends first_side = options.bipartite ? Ends{&edges.sources} : Ends{&edges.sources, &edges.targets};
  Nodes nodes = sources.number(first_side, rows.origin(), options.device);
  list.node_ids = nodes.ids;
  list.node_names = std::move(nodes.names);
  if (options.bipartite) {
    nodes = targets.number({&edges.targets}, rows.origin(), options.device);
    list.target_ids = nodes.ids;
    list.target_names = std::move(nodes.names);
    list.graph = edges.take_bipartite(list.node_ids.size(), list.target_ids.size(), options.device);
  } else {
    list.graph = edges.take_graph(list.node_ids.size(), options.device);
  }
  return list;
}

}  // namespace weft
