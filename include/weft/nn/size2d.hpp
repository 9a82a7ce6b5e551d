#pragma once

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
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
