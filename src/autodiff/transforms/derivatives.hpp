// Derivatives of functions of several arrays, for the library's own use. Outer tapes see all of their ops.
#pragma once

#include "autodiff/primitive.hpp"
#include "weft/autodiff/tape.hpp"

namespace weft {

// The inputs, with those of a float dtype watched by `tape`, which from then on ignores parameters.
Arrays watch_floats(Tape& tape, const Arrays& inputs);

// The gradient of sum(function(inputs) * cotangent) in each float input. The other inputs get zeros.
Arrays pullback_of(const Function& function, const Arrays& inputs, const GpuArray& cotangent);

}  // namespace weft
