// One recurrent layer, in one or both directions, for floats. The formulas and the order of the gates are
// PyTorch's, which are cuDNN's too.
#pragma once

#include <cstdint>
#include <span>

#include "weft/base/dtype.hpp"

namespace weft::kernels {

enum class Cell { relu, tanh, gru, lstm };

constexpr Index gates_of(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

struct RecurrentLayer {
  Cell cell;
  DType dtype;
  Index steps, batch, inputs, hidden, directions;
  std::span<const std::int32_t> lengths;  // on the host: one for each sequence, from 1 to `steps`
  bool for_backward;                      // whether the reserve must serve a backward pass
  bool allows_tf32;
};

// The inputs or the outputs, or their gradients. Beyond a sequence's length, the steps that a kernel reads are zeros,
// and those that it writes may be anything.
struct Sequences {
  void* steps;  // (steps, batch, inputs), or (steps, batch, directions * hidden)
  void* h;      // (directions, batch, hidden): the state at the start, or at the end
  void* c;      // like h for an LSTM, else null
};

// One direction's weights, or their gradients.
struct RecurrentWeights {
  void* input;        // (gates * hidden, inputs)
  void* hidden;       // (gates * hidden, hidden)
  void* input_bias;   // (gates * hidden)
  void* hidden_bias;  // (gates * hidden)
};

struct RecurrentPass {
  RecurrentLayer layer;
  Sequences in, out;
  RecurrentWeights weights[2];
  void* reserve;  // what the forward pass leaves for the backward pass, which uses it up
};

struct RecurrentGradients {
  Sequences in, out;            // in.steps is null if it is not wanted
  RecurrentWeights weights[2];  // all null if they are not wanted
};

class RecurrentKernels {
 public:
  virtual ~RecurrentKernels() = default;
  // Whether the other three take this half, beside float32 and float64.
  virtual bool takes(DType /*half*/) const { return false; }
  virtual Index reserve_bytes(const RecurrentLayer& layer) const = 0;
  // Writes pass.out and the reserve.
  virtual void forward(const RecurrentPass& pass) const = 0;
  // Given gradients.out, writes the others.
  virtual void backward(const RecurrentPass& pass, const RecurrentGradients& gradients) const = 0;
};

}  // namespace weft::kernels
