#include "weft/base/shape.hpp"

#include <algorithm>
#include <ostream>

#include "base/fail.hpp"
#include "base/shapes.hpp"

namespace weft {
namespace {

void check_rank(std::size_t rank) {
  if (rank > max_rank) fail<ShapeError>("a shape has at most {} axes, not {}", max_rank, rank);
}

}  // namespace

Shape::Shape(std::initializer_list<Extent> extents) {
  check_rank(extents.size());
  for (const Extent extent : extents) extents_[ndim_++] = extent.value;
}

Shape::Shape(const std::vector<Index>& extents) {
  check_rank(extents.size());
  for (const Index extent : extents) extents_[ndim_++] = extent;
}

int Shape::position_from_end(int axis) const { return checked_axis("shape", axis, *this); }

Shape Shape::with(int axis, Index extent) const {
  Shape changed = *this;
  changed.extents_[position(axis)] = extent;
  return changed;
}

Shape Shape::part(int first, int last) const {
  if (first < 0) first = position(first);
  if (last < 0) last = position(last);
  Shape part;
  for (int axis = first; axis < last; ++axis) part.push_back((*this)[axis]);
  return part;
}

Shape Shape::splice(int first, int count, const Shape& other) const {
  first = checked_axis("splice", first, *this, count == 0 ? 1 : 0);
  if (count < 0 || count > ndim_ - first) fail<ShapeError>("splice: no {} axes from {} in {}", count, first, *this);
  Shape spliced = part(0, first);
  for (const Index extent : other) spliced.push_back(extent);
  for (const Index extent : part(first + count, ndim_)) spliced.push_back(extent);
  return spliced;
}

void Shape::push_back(Index extent) & {
  check_rank(ndim_ + 1);
  extents_[ndim_++] = extent;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  std::string text;
  for (const Index extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return out << '(' + text + ')';
}

Index checked_size(const char* op, const Shape& shape) {
  // Zero extents are skipped, so that the strides of an empty array cannot overflow either.
  Index bytes = element_size(DType::float64);
  for (const Index extent : shape) {
    if (extent < 0) fail<ShapeError>("{}: shape {} has a negative extent", op, shape);
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes)) {
      fail<ShapeError>("{}: shape {} has too many elements for 64-bit sizes", op, shape);
    }
  }
  return size_of(shape);
}

int checked_axis(const char* op, int axis, const Shape& shape, int added) {
  const int rank = shape.ndim() + added;
  if (rank == 0) fail<ShapeError>("{}: axis {} is out of range for shape (), which has no axes", op, axis);
  if (axis < -rank || axis >= rank) {
    fail<ShapeError>("{}: axis {} is out of range for shape {}, which allows {} to {}", op, axis, shape, -rank,
                     rank - 1);
  }
  return axis < 0 ? axis + rank : axis;
}

Shape checked_splice(const char* op, const Shape& shape, int first, int count, const Shape& other) {
  if (const int rank = shape.ndim() - count + other.ndim(); rank > max_rank) {
    fail<ShapeError>("{}: the result for shape {} would have {} axes, but the most is {}", op, shape, rank, max_rank);
  }
  return shape.splice(first, count, other);
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape both;
  for (int back = std::max(a.ndim(), b.ndim()); back > 0; --back) {
    const Index from_a = back <= a.ndim() ? a[a.ndim() - back] : 1;
    const Index from_b = back <= b.ndim() ? b[b.ndim() - back] : 1;
    if (from_a != from_b && from_a != 1 && from_b != 1) {
      fail<ShapeError>("{}: shapes {} and {} do not broadcast: {} against {} on axis {}", op, a, b, from_a, from_b,
                       -back);
    }
    both.push_back(from_a == 1 ? from_b : from_a);
  }
  checked_size(op, both);
  return both;
}

std::string coordinates_of(Index position, const Shape& shape) {
  std::string text;
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    text.insert(0, (axis > 0 ? ", " : "") + std::to_string(position % shape[axis]));
    position /= shape[axis];
  }
  return '[' + text + ']';
}

}  // namespace weft
