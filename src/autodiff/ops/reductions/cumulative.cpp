// Running sums and products. A product's derivatives are linear recurrences, which divide by nothing and so are right
// at zeros too.
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "kernels/linalg/linalg.hpp"
#include "kernels/reductions.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/statistics.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

struct Cumsum {
  int axis;
  static constexpr bool multilinear = true;

  static ArraySpec infer(Inputs in) { return {in[0].shape(), sum_dtype(in[0].dtype()), in[0].device()}; }
  GpuArray run(Inputs in) const {
    if (in[0].size() == 0) return infer(in).empty("cumsum");
    return in_memory_order(in[0], {"cumsum", in[0].shape(), {axis}}, [](const GpuArray& x, const ReducedAxes& over) {
      const GpuArray from = raw::dense(raw::cast(x, sum_dtype(x.dtype())));
      GpuArray y = raw::storage(from) == raw::storage(x) ? raw::empty_like(from) : from;
      raw::backend(y).reductions.cumsum(y.dtype(), raw::extents(y.shape(), over.axes.front()), raw::data(from),
                                        raw::data(y));
      raw::set_bounds(y, std::nullopt);
      return y;
    });
  }
  void vjp(Vjp& step) const { step.give(0, flip(cumsum(flip(step.take(), axis), axis), axis)); }
  GpuArray batch(const Batch& batch) const { return cumsum(batch.inputs[0], axis + 1); }
};

// `x` moved one place along the axis, or back, with `fill` in the place that opens.
GpuArray shifted(const GpuArray& x, int axis, int fill, bool is_back = false) {
  if (x.size() == 0) return x;
  const GpuArray edge = full(x.shape().with(axis, 1), fill, x.dtype(), x.device());
  return is_back ? cat({slice(x, axis, 1, {}), edge}, axis) : cat({edge, slice(x, axis, 0, -1)}, axis);
}

// Runs the kernel of a kernels::Chain on its links, and on its terms if there are any.
GpuArray run_chain(Inputs in, int axis, bool is_transposed) {
  GpuArray y = ArraySpec::of(in[0]).empty("cumprod");
  if (y.size() == 0) return y;
  const GpuArray links = raw::dense(in[0]), terms = in.size() > 1 ? raw::dense(in[1]) : GpuArray();
  raw::backend(y).linalg.follow(y.dtype(), {raw::extents(y.shape(), axis), is_transposed, raw::data(links),
                                            in.size() > 1 ? raw::data(terms) : nullptr, raw::data(y)});
  return y;
}

// A kernels::Chain, from links and terms of one shape.
struct LinearChain {
  int axis;
  bool is_transposed;

  GpuArray run(Inputs in) const { return run_chain(in, axis, is_transposed); }
  static Positions saves(Positions /*differentiated*/) { return input_at(0) | first_output; }
  void vjp(Vjp& step) const {
    const GpuArray &y = step.outputs[0],
                   d_terms = apply_op(LinearChain{axis, !is_transposed}, step.inputs[0], step.take());
    if (step.needs(0)) step.give(0, shifted(is_transposed ? d_terms : y, axis, 0) * (is_transposed ? y : d_terms));
    if (step.needs(1)) step.give(1, d_terms);
  }
  GpuArray jvp(const Jvp& step) const {
    const GpuArray& y = step.outputs[0];
    GpuArray terms = step.tangents[1].value_or(step.results[0].zeros());
    if (const auto& d_links = step.tangents[0])
      terms += is_transposed ? shifted(*d_links * y, axis, 0, true) : *d_links * shifted(y, axis, 0);
    return apply_op(*this, step.inputs[0], terms);
  }
  GpuArray batch(const Batch& batch) const {
    return apply_op(LinearChain{axis + 1, is_transposed}, batch.stacked(0), batch.stacked(1));
  }
};

struct Cumprod {
  int axis;

  GpuArray run(Inputs in) const { return run_chain(in, axis, false); }
  static Positions saves(Positions /*differentiated*/) { return all_inputs | first_output; }
  void vjp(Vjp& step) const {
    step.give(0, shifted(step.outputs[0], axis, 1) * apply_op(LinearChain{axis, true}, step.inputs[0], step.take()));
  }
  GpuArray jvp(const Jvp& step) const {
    return apply_op(LinearChain{axis, false}, step.inputs[0], shifted(step.outputs[0], axis, 1) * step.tangent(0));
  }
  GpuArray batch(const Batch& batch) const { return apply_op(Cumprod{axis + 1}, batch.inputs[0]); }
};

}  // namespace

GpuArray cumsum(const GpuArray& x, Axis axis) {
  const DType dtype = autocast(Precision::wide, x.dtype());
  const OpCall call("cumsum");
  return along_lines(converted(x, dtype), checked_axis("cumsum", axis, x.shape()),
                     [](const GpuArray& lines, int along) { return apply_op(Cumsum{along}, lines); });
}

GpuArray cumprod(const GpuArray& x, Axis axis) {
  const DType dtype = autocast(Precision::wide, sum_dtype(x.dtype()));
  const OpCall call("cumprod");
  return apply_op(Cumprod{checked_axis("cumprod", axis, x.shape())}, x.to(dtype));
}

}  // namespace weft
