// Recurrent layers and their cells, with PyTorch's formulas, weight names and initial values. None keeps a state.
#pragma once

#include <optional>
#include <vector>

#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// Of a plain RNN. The gated layers have no choice.
enum class Nonlinearity { tanh, relu };

/// For RNN, GRU and LSTM. The defaults are PyTorch's.
struct RNNOptions {
  /// How many are stacked, each reading the output of the one before.
  Index layers = 1;
  /// Give each layer a second direction, from the last step to the first. The output is then twice as wide.
  bool bidirectional = false;
  /// The input and the output are (batch, steps, ...) rather than (steps, batch, ...). A state is not affected.
  bool batch_first = false;
  /// The probability of dropping a value between two layers while training.
  double dropout = 0.0;
  /// Without it there is no bias_ih and no bias_hh.
  bool bias = true;
  /// Any but tanh is a ValueError for a GRU or an LSTM.
  Nonlinearity nonlinearity = Nonlinearity::tanh;
};

/// Each is (layers * directions, batch, hidden), or (batch, hidden) for a cell. Only an LSTM has a c.
struct RNNState {
  /// The hidden state, and an LSTM's cell state.
  GpuArray h = {}, c = {};
};

/// What a recurrent layer may be given besides `x`.
struct RNNInput {
  /// Zeros if none is given. A batch of 1 serves every sequence.
  std::optional<RNNState> state = {};
  /// Each sequence's number of steps, in any order, or none if all are whole. What lies beyond is never read.
  std::vector<Index> lengths = {};
};

/// What a recurrent layer returns. To go on with a sequence, pass its state to the next call.
struct RNNOutput {
  /// The last layer's h at each step, the two directions side by side. Beyond a sequence's length it is zero.
  GpuArray output;
  /// After each sequence's own last step, which for the backward direction is step 0.
  RNNState state;
};

/// What RNN, GRU and LSTM share. The parameters of layer k are weight_ih_lk, weight_hh_lk, bias_ih_lk and bias_hh_lk,
/// and those of its backward direction end in _reverse.
class Recurrent : public Module {
 public:
  /// `x` is (steps, batch, in).
  RNNOutput operator()(const GpuArray& x, const RNNInput& input = {}) const;

 protected:
  /// Which formulas a layer uses. Like the rest of this section, it is for Weft's own layers alone.
  enum class Kind { plain, gru, lstm };
  /// A cell is one layer whose weights' names have no ending.
  Recurrent(Kind kind, Index in, Index hidden, const RNNOptions& options, bool is_cell = false);
  /// One step of a cell, whose arrays lack the first axis.
  RNNState step(const GpuArray& x, const std::optional<RNNState>& state) const;

 private:
  const char* name() const;
  RNNState initial_state(const std::optional<RNNState>& given, const GpuArray& x) const;
  RNNOutput run(const GpuArray& x, const RNNInput& input) const;

  Kind kind_;
  Index in_, hidden_;
  RNNOptions options_;
  bool is_cell_;
  Parameters weights_;
};

/// h' = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with relu (Elman, 1990).
struct RNN : Recurrent {
  /// `in` is the width of a step's input, and `hidden` that of h.
  RNN(Index in, Index hidden, const RNNOptions& options = {}) : Recurrent(Kind::plain, in, hidden, options) {}
};

/// Gated recurrent units (Cho et al., 2014). The weights stack the reset gate, the update gate and the candidate.
struct GRU : Recurrent {
  /// `in` is the width of a step's input, and `hidden` that of h.
  GRU(Index in, Index hidden, const RNNOptions& options = {}) : Recurrent(Kind::gru, in, hidden, options) {}
};

/// Long short-term memory (Hochreiter and Schmidhuber, 1997). The weights stack the input gate, the forget gate, the
/// candidate and the output gate.
struct LSTM : Recurrent {
  /// `in` is the width of a step's input, and `hidden` that of h and of c.
  LSTM(Index in, Index hidden, const RNNOptions& options = {}) : Recurrent(Kind::lstm, in, hidden, options) {}
};

/// For RNNCell, GRUCell and LSTMCell.
struct CellOptions {
  /// bias and nonlinearity are as in RNNOptions.
  bool bias = true;
  Nonlinearity nonlinearity = Nonlinearity::tanh;
};

/// One step of an RNN: from x of (batch, in) and h of (batch, hidden), or zeros, to the next h.
/// The parameters of every cell are weight_ih, weight_hh, bias_ih and bias_hh.
struct RNNCell : Recurrent {
  /// `in` is the width of x, and `hidden` that of h.
  RNNCell(Index in, Index hidden, const CellOptions& options = {});
  /// The next h, from the given one or from zeros.
  GpuArray operator()(const GpuArray& x) const { return step(x, {}).h; }
  GpuArray operator()(const GpuArray& x, const GpuArray& h) const { return step(x, RNNState{h}).h; }
};

/// One step of a GRU.
struct GRUCell : Recurrent {
  /// `in` is the width of x, and `hidden` that of h.
  GRUCell(Index in, Index hidden, const CellOptions& options = {});
  /// The next h, from the given one or from zeros.
  GpuArray operator()(const GpuArray& x) const { return step(x, {}).h; }
  GpuArray operator()(const GpuArray& x, const GpuArray& h) const { return step(x, RNNState{h}).h; }
};

/// One step of an LSTM.
struct LSTMCell : Recurrent {
  /// `in` is the width of x, and `hidden` that of h and of c.
  LSTMCell(Index in, Index hidden, const CellOptions& options = {});
  /// The next h and c, from the given ones or from zeros.
  RNNState operator()(const GpuArray& x, const std::optional<RNNState>& state = {}) const { return step(x, state); }
};

}  // namespace weft::nn
#pragma GCC visibility pop
