#include "graph/aggregation.hpp"

#include <bit>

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

// A mean shrinks its terms by a power of two, which is exact, so that their sum cannot overflow.
double shrink_for(const Graph& graph) {
  return 1 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(graph.num_edges())));
}

GpuArray over_degrees(const Graph& graph, GpuArray sums, double shrink = 1) {
  const GpuArray counts = maximum(topology_of(graph).degrees(End::target, sums.device()), 1).to(sums.dtype());
  return std::move(sums) / reshape(counts * shrink, {counts.size(), 1, 1});
}

Arrays as_list(const GpuArray& x, const Weights& weights) { return weights ? Arrays{x, *weights} : Arrays{x}; }

}  // namespace

GpuArray rows_at(const Graph& graph, End end, const GpuArray& x) { return gather(x, ids_at(graph, end, x.device())); }

GpuArray sum_messages(const Graph& graph, End end, const GpuArray& x, const Weights& weights, double uniform_weight) {
  const OpCall call("aggregate", choose_route(has_edge_kernels(graph, x)));
  if (!call.uses_kernel())
    return composed_messages(graph, end, Reduce::sum, uniform_weight == 1 ? x : x * uniform_weight, weights);

  GpuArray y = fold_rows(RowFold::sum, graph,
                         {.end = end, .neighbour = x, .weights = weights, .uniform_weight = uniform_weight});
  const Arrays inputs = as_list(x, weights);
  if (!any_needs_record(inputs)) return y;
  const GpuArray rows = weights && needs_record(*weights) ? saved(x) : GpuArray();
  record(inputs, {&y, 1},
         [graph, end, rows, weights = weights ? Weights(saved(*weights)) : weights, uniform_weight](Step& step) {
           const GpuArray g = step.take();
           if (step.needs(0)) step.give(0, sum_messages(graph, opposite(end), g, weights, uniform_weight));
           if (weights && step.needs(1))
             step.give(1, end == End::target ? dot_ends(graph, rows, g) : dot_ends(graph, g, rows));
         });
  return y;
}

GpuArray mean_messages(const Graph& graph, const GpuArray& x, const Weights& weights) {
  const double shrink = shrink_for(graph);
  GpuArray sums = weights ? sum_messages(graph, End::target, x, *weights * shrink)
                          : sum_messages(graph, End::target, x, std::nullopt, shrink);
  return over_degrees(graph, std::move(sums), shrink);
}

GpuArray dot_ends(const Graph& graph, const GpuArray& of_sources, const GpuArray& of_targets) {
  const OpCall call("edge_dot", choose_route(has_edge_kernels(graph, of_sources)));
  if (!call.uses_kernel())
    return sum(rows_at(graph, End::source, of_sources) * rows_at(graph, End::target, of_targets), 2);

  GpuArray y = sum_heads(HeadSum::products, graph, {.end = End::target, .neighbour = of_sources, .own = of_targets});
  const Arrays ends = saved_if_needed({of_sources, of_targets});
  record(ends, {&y, 1}, [graph, ends](Step& step) {
    const GpuArray g = step.take();
    if (step.needs(0)) step.give(0, sum_messages(graph, End::source, ends[1], g));
    if (step.needs(1)) step.give(1, sum_messages(graph, End::target, ends[0], g));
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
  const Arrays inputs = saved_if_needed(as_list(x, weights));
  // The winners are found again by comparing each message with the result, so ties need no more memory.
  record_fused("aggregate_backward", inputs, y, definition,
               [graph, x = inputs.front(), weights = weights ? Weights(inputs.back()) : weights, y = raw::detached(y)](
                   GpuArray g, Step& step) {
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

  if (reduce == Reduce::mean) {
    const double shrink = shrink_for(graph);
    const EdgePass pass{.end = End::target, .neighbour = values, .uniform_weight = shrink, .neighbour_is_edge = true};
    return recorded(values, over_degrees(graph, fold_rows(RowFold::sum, graph, pass), shrink),
                    [graph](GpuArray g) { return rows_at(graph, End::target, over_degrees(graph, std::move(g))); });
  }
  GpuArray y = fold_rows(fold_of(reduce), graph, {.end = End::target, .neighbour = values, .neighbour_is_edge = true});
  if (!needs_record(values)) return y;
  if (reduce == Reduce::sum)
    return recorded(values, y, [graph](const GpuArray& g) { return rows_at(graph, End::target, g); });
  return recorded(values, y, [graph, values = saved(values), extremes = raw::detached(y)](const GpuArray& g) {
    const GpuArray winners = ((values == rows_at(graph, End::target, extremes)) + isnan(values)).to(g.dtype());
    return winners * rows_at(graph, End::target, g / maximum(reduce_edges(graph, Reduce::sum, winners), 1));
  });
}

}  // namespace weft
