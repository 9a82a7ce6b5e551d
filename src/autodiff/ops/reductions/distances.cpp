// The distances between two sets of points.
#include "autodiff/fusion/lazy.hpp"
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "kernels/linalg/linalg.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft {
namespace {

// Here and below, both sides are (batch, points, width). The rows of `b` lie side by side, so that the sums run along
// whole vectors, and are taken a stretch at a time.
GpuArray fused_distances(const GpuArray& a, const GpuArray& b, double p) {
  constexpr Index row_size = 4096, least_stretch = 64;
  const GpuArray left = unsqueeze(a, 3), right = unsqueeze(contiguous(transpose(b, {0, 2, 1})), 1);
  const Index stretch = std::max(row_size / std::max<Index>(a.size(2), 1), least_stretch);
  const auto distances = [&](const Arrays& /*none*/) {
    Arrays parts;
    for (Index first = 0; first == 0 || first < b.size(1); first += stretch)
      parts.push_back(norm(left - slice(right, 3, first, first + stretch), 2, false, p));
    return parts.size() == 1 ? parts.front() : cat(parts, 2);
  };
  return fuse(distances, {});
}

struct EuclideanDistances {
  // Fills the lengths, or with their cotangents, gives the gradient of `a`.
  static GpuArray measure(const GpuArray& a, const GpuArray& b, const GpuArray& lengths, const GpuArray* cotangents) {
    const GpuArray left = raw::dense(a), right = raw::dense(raw::transpose(b, {0, 2, 1})), all = raw::dense(lengths);
    kernels::Distances job{a.size(0),       a.size(1),        b.size(1),     a.size(2),
                           raw::data(left), raw::data(right), raw::data(all)};
    const GpuArray d_lengths = cotangents == nullptr ? GpuArray() : raw::dense(*cotangents);
    GpuArray result = cotangents == nullptr ? all : raw::empty_like(left);
    if (cotangents != nullptr) {
      job.d_lengths = raw::data(d_lengths);
      job.d_left = raw::data(result);
    }
    raw::backend(a).linalg.measure(a.dtype(), job);
    return result;
  }

  static ArraySpec infer(Inputs in) { return ArraySpec::like(in[0], in[0].shape().with(2, in[1].size(1))); }
  static GpuArray definition(const Arrays& in) { return fused_distances(in[0], in[1], 2); }
  static GpuArray run(Inputs in) { return measure(in[0], in[1], infer(in).empty("cdist"), nullptr); }
  static Positions saves(Positions /*differentiated*/) { return all_inputs | first_output; }
  static void backward(Vjp& step) {
    const GpuArray g = step.take(), &lengths = step.outputs[0];
    for (const int side : {0, 1}) {
      if (!step.needs(side)) continue;
      const Axes order{0, 1 + side, 2 - side};
      const GpuArray cotangents = raw::transpose(g, order);
      const GpuArray gradient =
          measure(step.inputs[side], step.inputs[1 - side], raw::transpose(lengths, order), &cotangents);
      check_result(gradient);
      step.give(side, gradient);
    }
  }
  static GpuArray batch(const Batch& batch) { return cdist(batch.stacked(0), batch.stacked(1)); }
};

}  // namespace

GpuArray cdist(const GpuArray& a, const GpuArray& b, double p) {
  const DType dtype = autocast(Precision::wide, floating(promote_types(a.dtype(), b.dtype())));
  const OpCall call("cdist", choose_route(p == 2 && a.size() > 0 && b.size() > 0 && !is_fusing()));
  raw::check_same_device("cdist", a, b);
  if (a.ndim() < 2 || b.ndim() < 2 || a.size(-1) != b.size(-1))
    fail<ShapeError>("cdist: the points must be rows of one width, but the shapes are {} and {}", a.shape(), b.shape());
  if (!(p >= 1)) fail<ValueError>("cdist: p must be at least 1, not {}", p);
  const Shape batch = broadcast_shapes("cdist", a.shape().part(0, a.ndim() - 2), b.shape().part(0, b.ndim() - 2));
  const Shape result = checked_splice("cdist", batch, batch.ndim(), 0, {a.size(-2), b.size(-2)});
  const auto items = [&](const GpuArray& x) {
    const Shape own = x.shape().part(x.ndim() - 2, x.ndim());
    const GpuArray all =
        broadcast_to(x.to(working_dtype(working_dtype(upcast(dtype), a.dtype()), b.dtype())), own.splice(0, 0, batch));
    return reshape(all, own.splice(0, 0, {size_of(batch)}));
  };
  const GpuArray lengths =
      call.uses_kernel() ? apply_op(EuclideanDistances{}, items(a), items(b)) : fused_distances(items(a), items(b), p);
  return reshape(converted(lengths, dtype), result);
}

}  // namespace weft
