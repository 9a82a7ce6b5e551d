// A stack of recurrent layers as one op. Its arguments have been checked.
#pragma once

#include <vector>

#include "autodiff/ops/dropout_mask.hpp"
#include "base/export.hpp"
#include "kernels/layers/recurrent.hpp"
#include "weft/array/gpu_array.hpp"
#include "weft/kernels/devices.hpp"

namespace weft {

struct Recurrence {
  const char* op;
  kernels::Cell cell;
  Index layers, directions;
  std::vector<Index> lengths;       // none if every sequence is whole
  std::vector<DropoutMask> masks;   // for the input of each layer
  bool allows_tf32 = allow_tf32();  // both passes must agree, since one reads the other's reserve

  // The places in the lists of inputs and outputs. All have one dtype and device.
  static constexpr std::size_t steps = 0;         // (steps, batch, width)
  static constexpr std::size_t h = 1;             // (layers * directions, batch, hidden)
  static constexpr std::size_t c = 2;             // the same for an LSTM; otherwise its last axis is empty
  static constexpr std::size_t first_weight = 3;  // inputs only: RecurrentWeights for each layer and direction

  static constexpr Index most_gpu_steps = 65535;  // cuDNN's limit for one call

  std::size_t weights_of(Index layer, Index direction) const {
    return first_weight + 4 * (layer * directions + direction);
  }
  // (count, batch, 1): whether each of the first `count` steps lies within its sequence.
  GpuArray steps_within(Index count, Device device) const;
};

// The definition, in simpler ops. Unless it is forced, what is too long for a GPU's kernels goes to them in pieces.
Arrays composed_recurrence(const Recurrence& recurrence, const Arrays& given);
WEFT_EXPORT Arrays recur(const Recurrence& recurrence, Arrays inputs);

}  // namespace weft
