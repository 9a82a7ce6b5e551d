#pragma once

#include <array>
#include <initializer_list>
#include <iosfwd>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/base/dtype.hpp"
#include "weft/base/scalar.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class T>
using IfAxis =
    std::enable_if_t<std::is_convertible_v<T, int> && !std::is_floating_point_v<T> && !std::is_same_v<T, bool>, int>;

// For the deleted overloads that keep a flag from being taken for a rate.
template <class T>
using IfBool = std::enable_if_t<std::is_same_v<T, bool>, int>;

}  // namespace detail

/// The most axes that an array can have.
inline constexpr int max_rank = 8;

/// A list of axes. A negative axis counts from the end.
using Axes = std::vector<int>;

/// One axis, as an op takes it. Only an integer makes one, so softmax(x, 0.5) and argmax(x, true) do not compile.
class Axis {
 public:
  /// A negative axis counts from the end.
  template <class T, detail::IfAxis<T> = 0>
  constexpr Axis(T axis) : axis_(static_cast<int>(axis)) {}
  /// The number that was given.
  constexpr operator int() const { return axis_; }

 private:
  int axis_;
};

/// One axis or several, as an op takes them: 1, {0, 2} or an Axes.
class AxisList {
 public:
  /// A bare {} does not compile: it would mean all axes in PyTorch, and none in NumPy. Axes() means none.
  AxisList() = delete;
  template <class T, detail::IfAxis<T> = 0>
  AxisList(T axis) : axes_{Axis(axis)} {}
  AxisList(std::initializer_list<Axis> axes) : axes_(axes.begin(), axes.end()) {}
  AxisList(Axes axes) : axes_(std::move(axes)) {}
  /// The axes in the order given.
  operator const Axes&() const { return axes_; }

 private:
  Axes axes_;
};

/// Any integer type, so that {v.size(), 2} is a shape.
struct Extent {
  /// ValueError for an unsigned integer beyond int64.
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Extent(T extent) : value(detail::widen<Index>(extent)) {}
  /// It may be negative: the op that gets the shape checks that.
  Index value;
};

/// Up to max_rank extents, held inline. Axes may be negative; one out of range is a ShapeError.
class Shape {
 public:
  /// The shape of a scalar.
  Shape() = default;
  // Only a named shape changes, since x.shape() = {3, 2} would do nothing.
  Shape(const Shape&) = default;
  Shape& operator=(const Shape&) & = default;
  ~Shape() = default;
  /// ShapeError for more than max_rank extents.
  Shape(std::initializer_list<Extent> extents);
  Shape(const std::vector<Index>& extents);
  /// The shape with one axis.
  static Shape vector(Index extent) noexcept {
    Shape shape;
    shape.extents_[shape.ndim_++] = extent;
    return shape;
  }

  /// The number of axes: 0 for a scalar.
  int ndim() const { return ndim_; }
  /// The extent of an axis. -1 is the last.
  Index operator[](int axis) const { return extents_[position(axis)]; }
  /// begin and end range over the extents, from axis 0. Name the shape first: each x.shape() is another copy.
  const Index* begin() const& { return extents_.data(); }
  const Index* end() const& { return extents_.data() + ndim_; }
  const Index* begin() const&& = delete;
  const Index* end() const&& = delete;

  /// This shape with another extent on `axis`.
  [[nodiscard]] Shape with(int axis, Index extent) const;
  /// The axes from `first` up to, but without, `last`.
  Shape part(int first, int last) const;
  /// This shape with the `count` axes from `first` replaced by all those of `other`.
  [[nodiscard]] Shape splice(int first, int count, const Shape& other) const;
  /// Adds a last axis.
  void push_back(Index extent) &;

  /// Equal in rank and in every extent, so (3) is not (1, 3).
  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.ndim_ != b.ndim_) return false;
    for (int axis = 0; axis < a.ndim_; ++axis) {
      if (a.extents_[axis] != b.extents_[axis]) return false;
    }
    return true;
  }
  friend bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }

 private:
  int position(int axis) const { return axis >= 0 && axis < ndim_ ? axis : position_from_end(axis); }
  int position_from_end(int axis) const;

  std::array<Index, max_rank> extents_ = {};
  int ndim_ = 0;
};

/// Prints as (3, 4, 5).
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace weft
#pragma GCC visibility pop
