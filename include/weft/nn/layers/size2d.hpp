#pragma once

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

// What only a list such as {1, 1} converts to, for overloads that refuse it.
struct TwoNumbers {
  TwoNumbers(Index /*first*/, Index /*second*/) {}
};

}  // namespace weft::detail

namespace weft::nn {

/// A kernel size, stride, padding or dilation in two dimensions: one number for both, or {height, width}.
struct Size2d {
  /// Implicit, so that 3 and {3, 5} are both sizes.
  constexpr Size2d(Index both) : height(both), width(both) {}
  constexpr Size2d(Index rows, Index columns) : height(rows), width(columns) {}
  /// Along the last axis but one, and along the last.
  Index height, width;
};

}  // namespace weft::nn
#pragma GCC visibility pop
