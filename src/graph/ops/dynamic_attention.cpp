#include "graph/ops/dynamic_attention.hpp"

#include "array/alignment.hpp"
#include "autodiff/ops/dropout_mask.hpp"
#include "autodiff/transforms/derivatives.hpp"
#include "graph/ops/aggregation.hpp"
#include "graph/ops/edge_pass.hpp"
#include "kernels/graph/dynamic_attention.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/unary.hpp"
#include "weft/autodiff/ops/views.hpp"
#include "weft/graph/ops/sparse_ops.hpp"

namespace weft {
namespace {

enum Position : std::size_t { of_sources, of_targets, of_vector, of_edge_features, of_projection };

Arrays dynamic_list(const DynamicInputs& in) {
  if (!in.edges) return {in.sources, in.targets, in.vector};
  return {in.sources, in.targets, in.vector, in.edges->features, in.edges->projection};
}

DynamicInputs dynamic_inputs(std::span<const GpuArray> list) {
  DynamicInputs in{list[of_sources], list[of_targets], list[of_vector], std::nullopt};
  if (list.size() > of_edge_features) in.edges = {list[of_edge_features], list[of_projection]};
  return in;
}

// (edges, heads, width). On the kernel route it is the only array of that size, and no tape keeps it.
std::optional<GpuArray> project_edges(const DynamicInputs& in) {
  if (!in.edges) return std::nullopt;
  const GpuArray& features = in.edges->features;
  return reshape(matmul(features, transpose(in.edges->projection)), in.vector.shape().with(0, features.size(0)));
}

GpuArray composed_scores(const Graph& graph, const DynamicInputs& in, double negative_slope) {
  GpuArray sums = rows_at(graph, End::source, in.sources) + rows_at(graph, End::target, in.targets);
  if (const auto projected = project_edges(in)) sums = std::move(sums) + *projected;
  return sum(leaky_relu(std::move(sums), negative_slope) * in.vector, 2);
}

GpuArray fused_scores(const Graph& graph, const DynamicInputs& in, double negative_slope) {
  const NoTape unseen;
  return sum_heads(kernels::HeadSum::scores, graph,
                   {.end = End::target,
                    .neighbour = in.sources,
                    .own = in.targets,
                    .extra = project_edges(in),
                    .weights = in.vector,
                    .negative_slope = negative_slope});
}

// leaky_relu(z) is z times its slope. So with each edge's slopes times its gradient, summed for each of the three terms
// of z, that term's gradient is the sum times the vector, and the vector's is the sum times the term.
void scores_backward(const Graph& graph, const DynamicInputs& in, double negative_slope, const GpuArray& g, Vjp& step) {
  const std::optional<GpuArray> edge_terms = project_edges(in);
  GpuArray d_vector = zeros_like(in.vector);
  for (const End end : {End::source, End::target}) {
    const bool by_target = end == End::target;
    const GpuArray& own = by_target ? in.targets : in.sources;
    GpuArray slopes = fold_rows(kernels::RowFold::slopes, graph,
                                {.end = end,
                                 .neighbour = by_target ? in.sources : in.targets,
                                 .own = own,
                                 .extra = edge_terms,
                                 .weights = g,
                                 .negative_slope = negative_slope,
                                 .overwrites_extra = by_target && edge_terms});
    d_vector = std::move(d_vector) + sum(slopes * own, 0);
    step.give(by_target ? of_targets : of_sources, std::move(slopes) * in.vector);
  }
  if (in.edges && edge_terms) {
    const auto& [features, projection] = *in.edges;
    const GpuArray slopes = flatten(*edge_terms, 1), column = reshape(in.vector, {-1, 1});
    const GpuArray of_features = matmul(transpose(slopes), features);
    d_vector = std::move(d_vector) + reshape(sum(of_features * projection, 1), in.vector.shape());
    step.give(of_projection, of_features * column);
    if (step.needs(of_edge_features)) step.give(of_edge_features, matmul(slopes, projection * column));
  }
  step.give(of_vector, std::move(d_vector));
}

struct DynamicScores {
  Graph graph;
  double negative_slope;

  GpuArray definition(const Arrays& in) const { return composed_scores(graph, dynamic_inputs(in), negative_slope); }
  ArraySpec infer(Inputs in) const { return ArraySpec::like(in[0], {graph.num_edges(), in[0].size(1)}); }
  GpuArray run(Inputs in) const { return fused_scores(graph, dynamic_inputs(in), negative_slope); }
  void backward(Vjp& step) const {
    scores_backward(graph, dynamic_inputs(step.inputs), negative_slope, step.take(), step);
  }
};

// (edges, heads)
GpuArray dynamic_scores(const Graph& graph, const DynamicInputs& in, double negative_slope) {
  const OpCall call("dynamic_scores", choose_route(has_edge_kernels(graph, in.sources)));
  Arrays list = dynamic_list(in);
  return call.uses_kernel() ? apply_to(DynamicScores{graph, negative_slope}, list)
                            : composed_scores(graph, in, negative_slope);
}

// The attention as one op, which saves only its inputs. Its rule computes the weights again.
struct DynamicAttention {
  Graph graph;
  DynamicSettings settings;

  GpuArray definition(const Arrays& in) const {
    return sum_messages(graph, End::target, in[of_sources], dynamic_weights(graph, dynamic_inputs(in), settings));
  }
  ArraySpec infer(Inputs in) const { return ArraySpec::like(in[0], in[0].shape().with(0, graph.num_targets())); }
  GpuArray run(Inputs in) const {
    const NoTape as_one_op;
    return definition({in.begin(), in.end()});
  }
  void vjp(Vjp& step) const {
    const GpuArray g = step.take();
    GpuArray weights;
    const auto weigh = [&](const Arrays& at) { return weights = dynamic_weights(graph, dynamic_inputs(at), settings); };
    Arrays gradients =
        pullback_of(weigh, {step.inputs.begin(), step.inputs.end()}, dot_ends(graph, step.inputs[of_sources], g));
    for (std::size_t i = 0; i < gradients.size(); ++i) step.give(i, std::move(gradients[i]));
    if (step.needs(of_sources)) step.give(of_sources, sum_messages(graph, End::source, g, weights));
  }
};

// DynamicAttention, where the back end has kernels for the whole of it. It too saves only its inputs.
struct FusedDynamicAttention {
  DynamicAttention op;

  GpuArray definition(const Arrays& in) const { return op.definition(in); }
  ArraySpec infer(Inputs in) const { return op.infer(in); }
  GpuArray run(Inputs in) const { return Forward(op, in).out; }

  void backward(Vjp& step) const {
    const Forward call(op, step.inputs);
    const GpuArray d_out = aligned(step.take());
    Arrays gradients;
    for (const Position input : {of_sources, of_targets, of_vector})
      gradients.push_back(raw::empty_like(step.inputs[input]));
    call.kernels.backward(d_out.dtype(), call.operands,
                          {call.adjacencies->by_source.view(), raw::data(d_out), raw::data(gradients[of_sources]),
                           raw::data(gradients[of_targets]), raw::data(gradients[of_vector])});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      check_result(gradients[i]);
      step.give(i, std::move(gradients[i]));
    }
    if (!call.edge_terms) return;
    const GpuArray d_terms = flatten(*call.edge_terms, 1);
    if (step.needs(of_projection)) step.give(of_projection, matmul(transpose(d_terms), step.inputs[of_edge_features]));
    if (step.needs(of_edge_features)) step.give(of_edge_features, matmul(d_terms, step.inputs[of_projection]));
  }

 private:
  static GpuArray aligned(const GpuArray& x) { return aligned_to(kernels::DynamicAttentionKernels::alignment, x); }

  // A forward pass: the kernels' operands, and the arrays that they point into.
  struct Forward {
    Forward(const DynamicAttention& op, Inputs in)
        : kernels(*raw::backend(in[0]).dynamic_attention),
          adjacencies(topology_of(op.graph).adjacencies(in[0].device())),
          dense{aligned(in[of_sources]), aligned(in[of_targets]), aligned(in[of_vector])},
          out(op.infer(in).empty("dynamic_attention")),
          norms(ArraySpec::like(out, out.shape().with(2, 2)).empty("dynamic_attention")) {
      const NoTape unseen;
      edge_terms = project_edges(dynamic_inputs(in));
      if (edge_terms) raw::make_writable(*edge_terms);
      operands = {.by_target = adjacencies->by_target.view(),
                  .edge_ids = raw::data<kernels::Id>(adjacencies->edge_ids),
                  .heads = {in[0].size(1), in[0].size(2)},
                  .sources = raw::data(dense[of_sources]),
                  .targets = raw::data(dense[of_targets]),
                  .vector = raw::data(dense[of_vector]),
                  .edge_terms = edge_terms ? raw::data(*edge_terms) : nullptr,
                  .negative_slope = op.settings.negative_slope,
                  .dropout = op.settings.dropout,
                  .out = raw::data(out),
                  .norms = raw::data(norms)};
      kernels.forward(out.dtype(), operands);
    }

    const kernels::DynamicAttentionKernels& kernels;
    std::shared_ptr<const Adjacencies> adjacencies;
    Arrays dense;
    GpuArray out, norms;
    std::optional<GpuArray> edge_terms;
    kernels::DynamicOperands operands = {};
  };
};

}  // namespace

GpuArray dynamic_weights(const Graph& graph, const DynamicInputs& inputs, const DynamicSettings& settings) {
  return apply_dropout_mask(edge_softmax(graph, dynamic_scores(graph, inputs, settings.negative_slope)),
                            settings.dropout);
}

GpuArray dynamic_attention(const Graph& graph, const DynamicInputs& inputs, const DynamicSettings& settings) {
  const OpCall call("dynamic_attention",
                    choose_route(has_edge_kernels(graph, inputs.sources) && !settings.dropout.varies_by_slice));
  const DynamicAttention op{graph, settings};
  Arrays list = dynamic_list(inputs);
  if (!call.uses_kernel()) return op.definition(list);
  const auto* fused = raw::backend(inputs.sources).dynamic_attention;
  if (fused == nullptr || !fused->takes(upcast(inputs.sources.dtype()), inputs.sources.size(2)))
    return apply_to(op, list);
  return apply_to(FusedDynamicAttention{op}, list);
}

}  // namespace weft
