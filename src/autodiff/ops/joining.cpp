#include "weft/autodiff/ops/joining.hpp"

#include <algorithm>
#include <numeric>

#include "autodiff/fusion/lowering.hpp"
#include "autodiff/primitive.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "kernels/copies.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

void check_some(const char* op, const Arrays& parts) {
  if (parts.empty()) fail<ValueError>("{}: there must be at least one array", op);
}

Shape joined_shape(const char* op, const Arrays& parts, int axis) {
  const Shape& first = raw::shape(parts.front());
  Index length = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Shape& shape = raw::shape(parts[i]);
    raw::check_same_device(op, parts.front(), parts[i]);
    if (shape.ndim() != first.ndim()) {
      fail<ShapeError>("{}: array 0 has rank {} (shape {}), but array {} has rank {} (shape {})", op, first.ndim(),
                       first, i, shape.ndim(), shape);
    }
    if (shape.with(axis, first[axis]) != first) {
      fail<ShapeError>("{}: shapes may differ on axis {} alone, but array 0 has shape {} and array {} has shape {}", op,
                       axis, first, i, shape);
    }
    if (__builtin_add_overflow(length, shape[axis], &length)) fail<ShapeError>("{}: the joined length overflows", op);
  }
  return first.with(axis, length);
}

std::optional<raw::Bounds> joined_bounds(Inputs parts) {
  std::optional<raw::Bounds> all;
  for (const GpuArray& part : parts) {
    if (part.size() == 0) continue;
    const auto known = raw::bounds(part);
    if (!known) return std::nullopt;
    all = all ? raw::Bounds{std::min(all->low, known->low), std::max(all->high, known->high)} : *known;
  }
  return all;
}

// The parts that have elements, as the kernel takes them, unless one of them is too irregular a view.
std::optional<std::vector<kernels::CatPart>> kernel_parts(Inputs parts, int axis) {
  std::vector<kernels::CatPart> slabs;
  for (const GpuArray& part : parts) {
    if (part.size() == 0) continue;
    const auto slab = raw::slab(part, axis);
    if (!slab) return std::nullopt;
    slabs.push_back({*slab, part.size(axis)});
  }
  return slabs;
}

// In this form, a stretch of `axis` is a stretch of columns.
GpuArray as_matrix(const GpuArray& x, int axis) {
  const auto [outer, length, inner] = raw::extents(x.shape(), axis);
  return raw::reshape(x, {outer, length * inner});
}

void cat_by_copies(Inputs parts, int axis, const GpuArray& out) {
  Index start = 0;
  for (const GpuArray& part : parts) {
    if (part.size() == 0) continue;
    const GpuArray place = raw::slice(out, {axis, std::exchange(start, start + part.size(axis)), part.size(axis)});
    // An irregular view would be copied once more to become a matrix.
    raw::has_slab(part, axis) ? raw::copy_into(as_matrix(place, axis), as_matrix(part, axis))
                              : raw::copy_into(place, part);
  }
}

Arrays split_by_copies(const GpuArray& x, const std::vector<Index>& sizes, int axis) {
  const GpuArray matrix = as_matrix(x, axis);
  const Index inner = raw::extents(x.shape(), axis).inner;
  Arrays parts;
  Index start = 0;
  for (const Index size : sizes) {
    const GpuArray columns = raw::dense(raw::slice(matrix, {1, start * inner, size * inner}));
    parts.push_back(raw::reshape(columns, x.shape().with(axis, size)));
    start += size;
  }
  return parts;
}

template <class Strided>
std::vector<Strided> parts_of(const Strided& whole, const std::vector<Index>& sizes, int axis) {
  std::vector<Strided> parts;
  parts.reserve(sizes.size());
  Index start = 0;
  for (const Index size : sizes) parts.push_back(raw::sliced(whole, {axis, std::exchange(start, start + size), size}));
  return parts;
}

Arrays split_by_views(const GpuArray& x, const std::vector<Index>& sizes, int axis) {
  Arrays parts;
  parts.reserve(sizes.size());
  for (const raw::Layout& layout : parts_of(raw::layout(x), sizes, axis)) parts.push_back(raw::view(x, layout));
  return parts;
}

struct Cat {
  int axis;
  std::vector<Index> sizes;
  static constexpr std::size_t checked_outputs = 0;
  static constexpr bool moves_elements = true;

  ArraySpec infer(Inputs parts) const {
    return ArraySpec::like(parts[0], parts[0].shape().with(axis, std::reduce(sizes.begin(), sizes.end())));
  }
  GpuArray run(Inputs parts) const {
    GpuArray y = infer(parts).empty("cat");
    if (const auto slabs = kernel_parts(parts, axis); !slabs || composed_is_forced()) {
      cat_by_copies(parts, axis, y);
    } else if (y.size() > 0) {
      raw::backend(y).copies.cat(element_size(y.dtype()), *slabs, raw::extents(y.shape(), axis), raw::data(y));
    }
    raw::set_bounds(y, joined_bounds(parts));
    return y;
  }
  void vjp(Vjp& step) const {
    Arrays gradients = split(step.take(), sizes, axis);
    for (std::size_t i = 0; i < gradients.size(); ++i) step.give(i, std::move(gradients[i]));
  }
  GpuArray jvp(const Jvp& step) const {
    const GpuArray zeros = step.results[0].zeros();
    Arrays parts;
    for (const auto& tangent : step.tangents)
      parts.push_back(tangent ? *tangent : slice(zeros, axis, 0, sizes[parts.size()]));
    return cat(parts, axis);
  }
  GpuArray batch(const Batch& batch) const { return cat(batch.all_stacked(), axis + 1); }
  RowForm rows(Inputs parts) const {
    return behind_rows(RowForm::Kind::rows, parts[0].shape(), sizes.size() == 1 ? max_rank : axis);
  }
  void lower(Lower& step) const {
    if (sizes.size() == 1) return step.give({Instruction::Kind::copy, step.inputs});
    step.give(step.to.local(step.shape(), step.specs[0].dtype));
    const std::vector<View> places = parts_of(step.outputs[0], sizes, axis);
    for (std::size_t i = 0; i < places.size(); ++i) step.to.copy(places[i], step.inputs[i]);
  }
};

struct Split {
  int axis;
  std::vector<Index> sizes;
  static constexpr bool multilinear = true;
  static constexpr std::size_t checked_outputs = 0;
  static constexpr bool moves_elements = true;

  Specs infer(Inputs in) const {
    Specs parts;
    for (const Index size : sizes) parts.push_back(ArraySpec::like(in[0], in[0].shape().with(axis, size)));
    return parts;
  }
  Arrays run(Inputs in) const { return (composed_is_forced() ? split_by_copies : split_by_views)(in[0], sizes, axis); }
  void vjp(Vjp& step) const {
    Arrays gradients(sizes.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) gradients[i] = step.take(i);
    step.give(0, cat(gradients, axis));
  }
  Arrays batch(const Batch& batch) const { return split(batch.inputs[0], sizes, axis + 1); }
  RowForm rows(Inputs in) const {
    return behind_rows(RowForm::Kind::view, in[0].shape(), sizes.size() == 1 ? max_rank : axis);
  }
  void lower(Lower& step) const {
    step.outputs = sizes.size() == 1 ? step.inputs : parts_of(step.inputs[0], sizes, axis);
  }
};

// `op` names the caller in errors.
GpuArray join(const char* op, Arrays parts, int axis) {
  check_some(op, parts);
  axis = checked_axis(op, axis, parts.front().shape());
  checked_size(op, joined_shape(op, parts, axis));
  DType dtype = DType::boolean;
  for (const GpuArray& part : parts) dtype = promote_types(dtype, part.dtype());
  for (GpuArray& part : parts) {
    if (part.dtype() != dtype) part = part.to(dtype);
  }

  const auto suits_kernel = [&](const GpuArray& part) { return part.size() == 0 || raw::has_slab(part, axis); };
  const OpCall call("cat", choose_route(std::ranges::all_of(parts, suits_kernel)));
  Cat cat{axis, std::vector<Index>(parts.size())};
  std::ranges::transform(parts, cat.sizes.begin(), [&](const GpuArray& part) { return part.size(axis); });
  return apply_to(cat, parts);
}

}  // namespace

GpuArray cat(const Arrays& parts, Axis axis) { return join("cat", parts, axis); }

GpuArray vcat(const Arrays& parts) { return join("vcat", parts, 0); }

GpuArray hcat(const Arrays& parts) {
  Arrays columns = parts;
  for (GpuArray& part : columns) {
    if (part.ndim() == 1) part = reshape(part, {part.size(), 1});
  }
  return join("hcat", std::move(columns), 1);
}

GpuArray stack(const Arrays& parts, Axis axis) {
  check_some("stack", parts);
  const Shape shape = parts.front().shape();
  axis = checked_axis("stack", axis, shape, 1);
  const Shape layer = checked_splice("stack", shape, axis, 0, {1});
  Arrays layers;
  for (const GpuArray& part : parts) {
    if (part.shape() != shape) {
      fail<ShapeError>("stack: array 0 has shape {}, but array {} has shape {}", shape, layers.size(), part.shape());
    }
    layers.push_back(reshape(part, layer));
  }
  return join("stack", std::move(layers), axis);
}

Arrays split(const GpuArray& x, const std::vector<Index>& sizes, Axis axis) {
  const OpCall call("split", choose_route());
  axis = checked_axis("split", axis, x.shape());
  Index total = 0;
  for (const Index size : sizes) {
    if (size < 0) fail<ShapeError>("split: the size {} is negative", size);
    if (__builtin_add_overflow(total, size, &total)) fail<ShapeError>("split: the sum of the sizes overflows");
  }
  if (total != x.size(axis)) {
    fail<ShapeError>("split: the sizes add up to {}, but axis {} of shape {} has size {}", total, axis, x.shape(),
                     x.size(axis));
  }
  return apply_op(Split{axis, sizes}, x);
}

}  // namespace weft
