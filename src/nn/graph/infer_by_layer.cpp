// Chain's inference over a whole graph, a layer and a batch at a time.
#include <algorithm>
#include <numeric>
#include <optional>

#include "array/random_stream.hpp"
#include "array/raw.hpp"
#include "autodiff/precision.hpp"
#include "base/fail.hpp"
#include "graph/host_edges.hpp"
#include "graph/sampling/in_neighbors.hpp"
#include "io/mapped_npy.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/unary.hpp"
#include "weft/autodiff/tape.hpp"
#include "weft/graph/loaders/neighbor_loader.hpp"
#include "weft/nn/chain.hpp"

namespace weft::nn {
namespace {

const char* const infer_op = "infer_by_layer";

// The first node of each batch, then the number of nodes. A graph without nodes has one empty batch.
std::vector<Index> cut_into_batches(const Graph& graph, Index batch_size) {
  const InNeighbors neighbors(infer_op, graph);
  std::vector<Index> starts{0};
  for (Index node = 0, filled = 0; node < graph.num_nodes(); ++node) {
    const Index size = 1 + std::ssize(neighbors.into(node));
    if (filled > 0 && filled + size > batch_size) {
      starts.push_back(node);
      filled = 0;
    }
    filled += size;
  }
  starts.push_back(graph.num_nodes());
  return starts;
}

Pipeline<GpuArray> node_batches(const std::vector<Index>& starts) {
  return detail::batch_positions(infer_op, std::ssize(starts) - 1, {.seed = 0})
      .then([starts](const std::vector<Index>& at) {
        std::vector<Index> nodes(starts[at[0] + 1] - starts[at[0]]);
        std::iota(nodes.begin(), nodes.end(), starts[at[0]]);
        return array(nodes, Device::cpu());
      });
}

// A few nodes from far apart, to be run once more as a batch of their own.
GpuArray probe_nodes(Index count) {
  std::vector<Index> nodes{0, count / 2, count - 1};
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return array(nodes, Device::cpu());
}

// The tolerance leaves room for matrix products that round differently at another batch size.
void check_same_rows(Index layer, const GpuArray& in_batches, const GpuArray& alone) {
  if (alone.shape() == in_batches.shape()) {
    const auto finite = [](const GpuArray& x) { return where(isfinite(x), x.to(DType::float64), 0); };
    const GpuArray expected = finite(in_batches), found = finite(alone.to(Device::cpu()));
    if (found.size() == 0) return;
    const double rounding = is_half(alone.dtype()) ? 2 * epsilon_of(alone.dtype()) : 1e-5;
    const GpuArray tolerance = 1e-4 + rounding * max(abs(expected)) + 1e-2 * (max(expected) - min(expected));
    if (allclose(found, expected, 0, tolerance.item<double>())) return;
  }
  fail<ValueError>(
      "{}: what layer {} gives for a node is random, or depends on the other nodes of its batch, as under a norm "
      "without running statistics; call the chain on the whole graph",
      infer_op, layer);
}

// Collects a layer's rows in order, in memory or in a file.
class LayerOutput {
 public:
  LayerOutput(Index nodes, const std::optional<std::string>& path) : nodes_(nodes) {
    if (path) file_.emplace(infer_op, *path);
  }

  void append(GpuArray output, Index count) {
    if (file_) output = upcast(std::move(output));  // halves in a .npy file cannot be mapped
    if (output.ndim() == 0 || output.size(0) != count || (first_ && !is_like_first(output))) {
      fail<ShapeError>("{}: every step must treat rows alike, but a batch of {} nodes gave shape {}", infer_op, count,
                       output.shape());
    }
    const GpuArray rows = raw::dense(raw::transfer(output, Device::cpu()));
    if (!first_) start(rows);
    if (file_) {
      file_->append(raw::data(rows), rows.size() * element_size(rows.dtype()));
    } else {
      raw::copy_into(raw::slice(in_memory_, {0, filled_, count}), rows);
    }
    filled_ += count;
  }

  // The file never gets a name, so nobody can rewrite it. It lives on for as long as it is mapped.
  GpuArray rows() const { return file_ ? io::MappedNpy(infer_op, file_->temporary()).whole() : in_memory_; }

 private:
  Shape whole_shape(const GpuArray& rows) const { return rows.shape().splice(0, 1, {nodes_}); }
  bool is_like_first(const GpuArray& rows) const {
    return rows.dtype() == first_->dtype() && whole_shape(rows) == whole_shape(*first_);
  }

  void start(const GpuArray& rows) {
    first_ = rows;
    if (file_) {
      const std::string header = io::npy_header(rows.dtype(), whole_shape(rows));
      file_->append(header.data(), std::ssize(header));
    } else {
      in_memory_ = raw::empty(infer_op, whole_shape(rows), rows.dtype(), Device::cpu());
    }
  }

  Index nodes_, filled_ = 0;
  std::optional<GpuArray> first_;
  std::optional<io::AtomicFile> file_;
  GpuArray in_memory_;
};

void save_rows(const std::string& path, const GpuArray& rows) {
  io::AtomicFile file(infer_op, path);
  const std::string header = io::npy_header(rows.dtype(), rows.shape());
  file.append(header.data(), std::ssize(header));
  file.append(raw::data(rows), rows.size() * element_size(rows.dtype()));
  file.commit();
}

}  // namespace

GpuArray Chain::infer_by_layer(const Graph& graph, const GpuArray& x, const InferenceOptions& options) const {
  if (options.edge_feature) {
    fail<ValueError>("{}: the edge_feature '{}' must come from a store; pass a FeatureStore that holds it and x",
                     infer_op, *options.edge_feature);
  }
  FeatureStore store;
  store.add(FeatureKey::node("x"), x);
  return infer_by_layer(graph, store, "x", options);
}

GpuArray Chain::infer_by_layer(const Graph& graph, const FeatureStore& store, const std::string& x,
                               const InferenceOptions& options) const {
  if (options.batch_size < 1)
    fail<ValueError>("{}: the batch size must be at least 1, not {}", infer_op, options.batch_size);
  refuse_bipartite(infer_op, graph);
  const Evaluating evaluating;
  const NoTape untracked;
  FetchOptions fetch{.node_features = {x}, .pinned_for = options.device};
  if (options.edge_feature) fetch.edge_features = {*options.edge_feature};
  FeatureFetcher fetcher(graph, store, fetch);
  const Index layers = count_layers();
  const NeighborSampler sampler(graph, {.fanouts = {layers > 0 ? -1 : 0}});
  const auto blocks = node_batches(cut_into_batches(graph, options.batch_size)).then(sampler);

  for (Index layer = 0;; ++layer) {
    const auto run = [&](const MiniBatch& batch) {
      return run_layer(layer, batch.blocks[0], batch.node_features.at(x), options.edge_feature);
    };
    LayerOutput output(graph.num_nodes(), options.file);
    for (const MiniBatch& batch : blocks.then(fetcher).then(CopyTo{options.device}).prefetch(1)) {
      output.append(run(batch), batch.seeds.size());
    }
    GpuArray rows = output.rows();
    if (blocks.size() > 1) {
      const RandomReplay own_stream(random_stream());  // sampling must leave the caller's stream as it is
      const GpuArray nodes = probe_nodes(graph.num_nodes());
      check_same_rows(layer, gather(rows, nodes), run(fetcher(sampler(nodes)).to(options.device)));
    }
    if (layer + 1 >= layers) {
      if (options.file) save_rows(*options.file, rows);
      return rows;
    }
    FeatureStore next = store;
    next.add(FeatureKey::node(x), rows);
    fetcher = FeatureFetcher(graph, next, fetch);
  }
}

}  // namespace weft::nn
