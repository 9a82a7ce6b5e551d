#pragma once

#include <vector>

#include "array/raw.hpp"
#include "weft/autodiff/subscripts.hpp"

namespace weft {

// A slice of each of some axes.
using Box = std::vector<raw::Slice>;

GpuArray take_box(GpuArray x, const Box& box);

// What checked subscripts name: a box, seen in another shape, of which index arrays may then pick rows.
struct Selection {
  Selection(const char* caller, const Shape& shape, const Subscripts& subscripts);

  // From the box to the form whose axis `place` the positions index, and back.
  GpuArray as_rows(GpuArray box_of_x) const;
  GpuArray from_rows(GpuArray rows, const Shape& box_shape) const;
  // There must be an index.
  GpuArray positions(Device device) const;

  const char* op;
  Box box;
  Shape view;      // without the axes of integers, with new axes, and with those of each mask as one
  Arrays indices;  // of which masks are flat
  Axes order;      // of the view's axes, which brings the indexed ones together
  Shape grouped;   // the view in that order
  int place = 0;   // where the indexed axes start in it
};

}  // namespace weft
