#pragma once

#include "weft/base/dtype.hpp"

namespace weft::nn {

/// A kernel size, stride, padding or dilation in two dimensions: one number for both, or {height, width}.
struct Size2d {
  constexpr Size2d(Index both) : height(both), width(both) {}
  constexpr Size2d(Index rows, Index columns) : height(rows), width(columns) {}
  Index height, width;
};

}  // namespace weft::nn
