#include "graph/aggregation.hpp"

#include "autodiff/fused.hpp"
#include "graph/edge_pass.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

using kernels::HeadSum;
using kernels::RowFold;
using Weights = std::optional<GpuArray>;

RowFold fold_of(Reduce reduce) {
  return reduce == Reduce::sum ? RowFold::sum : reduce == Reduce::max ? RowFold::max : RowFold::min;
}

GpuArray ids_at(const Graph& graph, End end, Device device) {
  const Endpoints& ids = topology_of(graph).endpoints(device);
  return end == End::source ? ids.sources : ids.targets;
}

GpuArray scatter_to(const Graph& graph, End end, Reduce reduce, const GpuArray& values) {
  const Index nodes = end == End::source ? graph.num_sources() : graph.num_targets();
  return scatter(values, ids_at(graph, end, values.device()), nodes, reduce);
}

// The definition. It forms the messages, which is what the kernels are there to avoid.
GpuArray composed_messages(const Graph& graph, End end, Reduce reduce, const GpuArray& x, const Weights& weights) {
  const GpuArray sent = rows_at(graph, opposite(end), x);
  return scatter_to(graph, end, reduce, weights ? sent * unsqueeze(*weights, 2) : sent);
}

Arrays as_list(const GpuArray& x, const Weights& weights) { return weights ? Arrays{x, *weights} : Arrays{x}; }

}  // namespace

GpuArray rows_at(const Graph& graph, End end, const GpuArray& x) { return gather(x, ids_at(graph, end, x.device())); }

GpuArray sum_messages(const Graph& graph, End end, const GpuArray& x, const Weights& weights) {
  const OpCall call("aggregate", choose_route(has_edge_kernels(graph, x)));
  if (!call.uses_kernel()) return composed_messages(graph, end, Reduce::sum, x, weights);

  GpuArray y = fold_rows(RowFold::sum, graph, {.end = end, .neighbour = x, .weights = weights});
  const GpuArray saved = weights && is_tracked(*weights) ? x : GpuArray();
  record(as_list(x, weights), {&y, 1}, [graph, end, saved, weights](Step& step) {
    const GpuArray g = step.take();
    if (step.needs(0)) step.give(0, sum_messages(graph, opposite(end), g, weights));
    if (weights && step.needs(1))
      step.give(1, end == End::target ? dot_ends(graph, saved, g) : dot_ends(graph, g, saved));
  });
  return y;
}

GpuArray dot_ends(const Graph& graph, const GpuArray& of_sources, const GpuArray& of_targets) {
  const OpCall call("edge_dot", choose_route(has_edge_kernels(graph, of_sources)));
  if (!call.uses_kernel())
    return sum(rows_at(graph, End::source, of_sources) * rows_at(graph, End::target, of_targets), 2);

  GpuArray y = sum_heads(HeadSum::products, graph, {.end = End::target, .neighbour = of_sources, .own = of_targets});
  record(Arrays{of_sources, of_targets}, {&y, 1}, [graph, of_sources, of_targets](Step& step) {
    const GpuArray g = step.take();
    if (step.needs(0)) step.give(0, sum_messages(graph, End::source, of_targets, g));
    if (step.needs(1)) step.give(1, sum_messages(graph, End::target, of_sources, g));
  });
  return y;
}

GpuArray extreme_messages(const Graph& graph, Reduce extreme, const GpuArray& x, const Weights& weights) {
  const OpCall call("aggregate", choose_route(has_edge_kernels(graph, x)));
  const auto definition = [graph, extreme](const Arrays& at) {
    return composed_messages(graph, End::target, extreme, at[0], at.size() > 1 ? Weights(at[1]) : std::nullopt);
  };
  if (!call.uses_kernel()) return definition(as_list(x, weights));

  GpuArray y = fold_rows(fold_of(extreme), graph, {.end = End::target, .neighbour = x, .weights = weights});
  // The winners are found again by comparing each message with the result, so ties need no more memory.
  record_fused("aggregate_backward", as_list(x, weights), y, definition,
               [graph, x, weights, y = raw::detached(y)](GpuArray g, Step& step) {
                 const EdgePass by_target{.end = End::target, .neighbour = x, .own = y, .weights = weights};
                 const GpuArray shares = std::move(g) / maximum(fold_rows(RowFold::winners, graph, by_target), 1);
                 const EdgePass by_source{
                     .end = End::source, .neighbour = y, .own = x, .extra = shares, .weights = weights};
                 if (step.needs(0)) step.give(0, fold_rows(RowFold::winner_gradients, graph, by_source));
                 if (weights && step.needs(1)) step.give(1, sum_heads(HeadSum::winner_gradients, graph, by_source));
               });
  return y;
}

GpuArray reduce_edges(const Graph& graph, Reduce reduce, const GpuArray& values) {
  const OpCall call("aggregate_edges", choose_route(has_edge_kernels(graph, values)));
  if (!call.uses_kernel()) return scatter_to(graph, End::target, reduce, values);

  const GpuArray y =
      fold_rows(fold_of(reduce), graph, {.end = End::target, .neighbour = values, .neighbour_is_edge = true});
  if (reduce == Reduce::sum)
    return recorded(values, y, [graph](const GpuArray& g) { return rows_at(graph, End::target, g); });
  return recorded(values, y, [graph, values, extremes = raw::detached(y)](const GpuArray& g) {
    const GpuArray winners = ((values == rows_at(graph, End::target, extremes)) + isnan(values)).to(g.dtype());
    return winners * rows_at(graph, End::target, g / maximum(reduce_edges(graph, Reduce::sum, winners), 1));
  });
}

}  // namespace weft
