#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/graph/sampling/block.hpp"
#include "weft/kernels/devices.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft {
class FeatureStore;
}

namespace weft::nn {

/// How Chain::infer_by_layer batches the nodes, and where it keeps the layers' outputs.
struct InferenceOptions {
  /// The most targets plus edges in a batch. A node with more edges than that is a batch by itself.
  Index batch_size = 100'000;
  /// The edge feature in the store that the steps are handed.
  std::optional<std::string> edge_feature = {};
  /// A .npy file to write the result to. Each layer's output, the result included, is then mapped from a temporary file
  /// beside it, so that none is ever held in memory.
  std::optional<std::string> file = {};
  /// Where the model is.
  Device device = default_device();
};

/// Runs steps in order: modules, or functions of one array. Only the node array passes between them.
///
/// A step that can be called with (Graph, GpuArray) is a graph layer, and is handed the graph. One that can be called
/// with edge values too is handed the caller's. It may narrow that with takes_edge_features(), for any array, and
/// takes_edge_weights(), for a vector of floats. Edge values that no step takes are a ValueError. A module is
/// registered under its position, as in PyTorch's Sequential. A class that derives from Chain and defines a call of its
/// own is one step, like any other module.
class Chain : public Module {
 public:
  /// Appends each step in turn, as in Chain{GATConv(16, 8), elu, GATConv(8, 3)}. With braces, every compiler builds the
  /// steps in that order, so a seed gives the same weights.
  template <class... Steps>
  explicit Chain(Steps... steps) {
    (append(std::move(steps)), ...);
  }

  /// Adds a last step, which the chain then owns: pass a module as a temporary or by std::move.
  template <class Step>
  void append(Step step) {
    append(std::to_string(appended_), std::move(step));
  }
  /// The same, with a name for the step in place of its position.
  template <class Step>
  void append(const std::string& name, Step step) {
    static_assert(!is_module_reference(static_cast<Step*>(nullptr)),
                  "a chain trains and saves only the modules that it owns: pass std::move(module)");
    Step* kept = nullptr;
    if constexpr (std::is_base_of_v<Module, Step>) {
      kept = &add(name, std::move(step));
    } else {
      kept = static_cast<Step*>(functions_.emplace_back(std::make_shared<Step>(std::move(step))).get());
    }
    if constexpr (is_plain_chain<Step>) {
      append_steps_of(name, *kept);
    } else {
      steps_.push_back(calls_of(name, std::ref(*kept), wants_features(*kept, 0), wants_weights(*kept, 0)));
    }
    ++appended_;
  }

  /// ValueError if a step is a graph layer.
  GpuArray operator()(const GpuArray& x) const;
  /// Gives every graph layer the same graph, and the edge features to those that take them.
  GpuArray operator()(const Graph& graph, const GpuArray& x) const;
  GpuArray operator()(const Graph& graph, const GpuArray& x, const GpuArray& edge_features) const;
  /// Gives each graph layer, also of a nested chain, the next block. `x` has a row for each source of the first block,
  /// and the result one for each target of the last.
  GpuArray operator()(const std::vector<Block>& blocks, const GpuArray& x) const;
  /// The same, with each block's edge feature of this name.
  GpuArray operator()(const std::vector<Block>& blocks, const GpuArray& x, const std::string& edge_feature) const;

  /// What (graph, x) gives in evaluation mode, as an untracked array on the CPU. It runs one graph layer at a time on
  /// batches of nodes with all their edges, so the device holds a batch or two and the host two layers' outputs.
  /// It is a ValueError if a step draws random numbers or mixes rows, as a norm over its batch does, or if a graph
  /// layer takes no blocks.
  GpuArray infer_by_layer(const Graph& graph, const GpuArray& x, const InferenceOptions& options = {}) const;
  /// The same, with `x` as the name of a node feature.
  GpuArray infer_by_layer(const Graph& graph, const FeatureStore& store, const std::string& x,
                          const InferenceOptions& options = {}) const;

  /// takes_edge_features and takes_edge_weights hold if they do for any step.
  bool takes_edge_features() const;
  bool takes_edge_weights() const;

 private:
  // A step's overloads. Those that the step lacks are empty.
  struct Calls {
    std::string name;
    std::function<GpuArray(GpuArray)> alone;
    std::function<GpuArray(const Graph&, const GpuArray&)> with_graph;
    std::function<GpuArray(const Graph&, const GpuArray&, const GpuArray&)> with_edges;
    bool takes_features = false;  // otherwise with_edges is for weights alone

    bool is_graph_layer() const { return with_graph || with_edges; }
    bool takes(const GpuArray& edge_values) const;
    GpuArray operator()(const Graph* graph, GpuArray x, const GpuArray* edge_values) const;
  };

  static constexpr bool is_module_reference(const void* /*step*/) { return false; }
  template <class Target>
  static constexpr bool is_module_reference(const std::reference_wrapper<Target>* /*step*/) {
    return std::is_base_of_v<Module, Target>;
  }

  template <class Step>
  static constexpr bool runs_alone = std::is_invocable_r_v<GpuArray, Step&, GpuArray>;
  template <class Step>
  static constexpr bool runs_with_graph = std::is_invocable_r_v<GpuArray, Step&, const Graph&, const GpuArray&>;
  template <class Step>
  static constexpr bool runs_with_edges =
      std::is_invocable_r_v<GpuArray, Step&, const Graph&, const GpuArray&, const GpuArray&>;

  // Whether a class's call with these arguments is Chain's own.
  template <class... Arguments>
  struct Call {
    template <class Owner>
    static std::is_same<Owner, Chain> is_chains(GpuArray (Owner::*)(const Arguments&...) const);
    template <class Owner>
    static std::false_type is_chains(GpuArray (Owner::*)(const Arguments&...));
    template <class Step>
    static decltype(is_chains(&Step::operator())) is_inherited(int preferred);
    template <class Step>
    static std::false_type is_inherited(long fallback);
  };
  template <class Step, class... Each>
  using Inherits = std::conjunction<std::is_base_of<Chain, Step>, decltype(Each::template is_inherited<Step>(0))...>;
  // Whether a nested chain can be flattened into its steps. Flattening would skip a call that a derived class defines.
  template <class Step>
  static constexpr bool is_plain_chain =
      Inherits<Step, Call<GpuArray>, Call<Graph, GpuArray>, Call<Graph, GpuArray, GpuArray>,
               Call<std::vector<Block>, GpuArray>, Call<std::vector<Block>, GpuArray, std::string>>::value;

  template <class Step>
  static auto wants_features(const Step& step, int /*preferred*/) -> decltype(step.takes_edge_features()) {
    return step.takes_edge_features();
  }
  template <class Step>
  static auto wants_features(const Step& step, long /*second*/) -> decltype(step.takes_edge_weights()) {
    return !runs_with_graph<Step>;
  }
  template <class Step>
  static bool wants_features(const Step& /*step*/, ...) {
    return true;
  }
  template <class Step>
  static auto wants_weights(const Step& step, int /*preferred*/) -> decltype(step.takes_edge_weights()) {
    return step.takes_edge_weights();
  }
  template <class Step>
  static bool wants_weights(const Step& /*step*/, long /*fallback*/) {
    return false;
  }

  template <class Step>
  static Calls calls_of(const std::string& name, const Step& step, [[maybe_unused]] bool features,
                        [[maybe_unused]] bool weights) {
    static_assert(runs_alone<Step> || runs_with_graph<Step> || runs_with_edges<Step>,
                  "a step takes (x), (graph, x) or (graph, x, edge_features), and returns a GpuArray");
    Calls calls;
    calls.name = name;
    if constexpr (runs_alone<Step>) calls.alone = step;
    if constexpr (runs_with_graph<Step>) calls.with_graph = step;
    if constexpr (runs_with_edges<Step>) {
      if (features || weights) calls.with_edges = step;
      calls.takes_features = features;
    }
    return calls;
  }

  void append_steps_of(const std::string& name, const Chain& nested);
  void check_taken(const GpuArray& edge_values) const;
  GpuArray run(const Graph* graph, GpuArray x, const GpuArray* edge_features) const;

  // Layer k is graph layer k and the steps up to the next. Layer 0 also has the steps before it.
  Index count_layers() const;
  GpuArray run_layer(Index layer, const Block& block, GpuArray x, const std::optional<std::string>& edge_feature) const;
  GpuArray run(const std::vector<Block>& blocks, GpuArray x, const std::optional<std::string>& edge_feature) const;

  std::vector<Calls> steps_;  // with those of nested chains in their place
  Index appended_ = 0;
  std::vector<std::shared_ptr<void>> functions_;  // the steps that are not modules
};

}  // namespace weft::nn
#pragma GCC visibility pop
