// What goes between the brackets of NumPy-style indexing:
//
//   x[2]                             x[2]
//   x[1:-1, ::2]                     x[{Range(1, -1), Range({}, {}, 2)}]
//   x[:, index]                      x[{Range(), index}]
//   x[..., None]                     x[{ellipsis, new_axis}]
//   x[x > 0]                         x[x > 0]
//
// Integers and ranges give views, and may be negative. Index arrays follow NumPy's rules, but may not be negative.
#pragma once

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Python's start:stop:step. An empty bound is the end of the axis.
struct Range {
  /// The whole axis.
  Range() = default;
  /// Negative bounds count from the end, and bounds beyond an end are clamped.
  Range(std::optional<Index> start, std::optional<Index> stop, Index step = 1) : start(start), stop(stop), step(step) {}
  /// The first position, and the one before which to stop.
  std::optional<Index> start, stop;
  /// Negative to go backwards. 0 is a ValueError when the range is used.
  Index step = 1;
};

// With its braces forgotten, x[Range(), 0] would be x[0].
template <class T>
void operator,(const Range&, const T&) = delete;

/// As many whole axes as the other subscripts leave.
struct Ellipsis {};
/// NumPy's `...`.
inline constexpr Ellipsis ellipsis;
/// Adds an axis of extent 1.
struct NewAxis {};
/// NumPy's None.
inline constexpr NewAxis new_axis;

/// One item between the brackets.
struct Subscript {
  /// One position, whose axis is dropped; or a Range, which keeps its axis.
  template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
  Subscript(T position) : value(Extent(position).value) {}
  Subscript(const Range& range);
  /// An int32 or int64 index, or a boolean mask over as many axes as it has. It may be on any device.
  Subscript(const GpuArray& array);
  // Write array({0, 1}) for NumPy's [0, 1]. Bare braces would be taken for single positions.
  Subscript(std::initializer_list<Index>) = delete;
  /// From `ellipsis` and `new_axis`.
  Subscript(Ellipsis all);
  Subscript(NewAxis added);
  /// Whichever was given.
  std::variant<Index, Range, GpuArray, Ellipsis, NewAxis> value;
};

/// All that is between the brackets. Axes that it does not reach are taken whole.
struct Subscripts {
  /// From one subscript, a braced list, or a list that was built at run time.
  template <class T, std::enable_if_t<std::is_convertible_v<const T&, Subscript>, int> = 0>
  Subscripts(const T& only) : Subscripts{Subscript(only)} {}
  Subscripts(std::initializer_list<Subscript> subscripts);
  Subscripts(std::vector<Subscript> subscripts);
  /// From left to right.
  std::vector<Subscript> list;
};

}  // namespace weft
#pragma GCC visibility pop
