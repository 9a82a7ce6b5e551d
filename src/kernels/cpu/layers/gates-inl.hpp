// The gates of each recurrent cell, for one sequence at one step.
#if defined(WEFT_GATES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_GATES_INL
#undef WEFT_GATES_INL
#else
#define WEFT_GATES_INL
#endif

#include "kernels/cpu/simd/math-inl.hpp"
#include "kernels/layers/recurrent.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

// Each is a vector of `hidden` values, or one such for each gate.
template <class T>
struct GateRows {
  Index hidden;
  T* gates;  // the input's product and bias; the forward pass leaves the gates there, the backward pass its gradient
  T* hidden_gates;  // the state's product with its bias, or the gradient of that
  T* kept;          // an LSTM's c before the step; the state's share of a GRU's candidate
  T* h;             // the state, or its gradient, which the step replaces
  T* c;
};

// One pack's worth of the units of such vectors.
template <class T>
struct Units {
  Index first, hidden;

  HWY_INLINE Wide<T> read(const T* vector, int gate = 0) const {
    return Wide<T>::load(vector + gate * hidden + first, hidden - first);
  }
  HWY_INLINE void write(Wide<T> value, T* vector, int gate = 0) const {
    value.store(vector + gate * hidden + first, hidden - first);
  }
};

template <class P>
HWY_INLINE P sigmoid(P x) {
  return 1 / (1 + exp(-x));
}

template <class T>
void step_forward(Cell cell, const GateRows<T>& at) {
  using P = Wide<T>;
  for (Units<T> units{0, at.hidden}; units.first < at.hidden; units.first += P::lanes) {
    const auto total = [&](int gate) { return units.read(at.gates, gate) + units.read(at.hidden_gates, gate); };
    const auto keep = [&](int gate, P value) {
      units.write(value, at.gates, gate);
      return value;
    };
    if (cell == Cell::lstm) {
      const P input = keep(0, sigmoid(total(0))), forget = keep(1, sigmoid(total(1)));
      const P candidate = keep(2, tanh(total(2))), output = keep(3, sigmoid(total(3)));
      const P before = units.read(at.c), c = forget * before + input * candidate;
      units.write(before, at.kept);
      units.write(c, at.c);
      units.write(output * tanh(c), at.h);
    } else if (cell == Cell::gru) {
      const P reset = keep(0, sigmoid(total(0))), update = keep(1, sigmoid(total(1)));
      const P share = units.read(at.hidden_gates, 2),
              candidate = keep(2, tanh(units.read(at.gates, 2) + reset * share));
      units.write(share, at.kept);
      units.write(candidate + update * (units.read(at.h) - candidate), at.h);
    } else {
      const P sum = total(0);
      units.write(keep(0, cell == Cell::tanh ? tanh(sum) : where(sum <= 0, 0, sum)), at.h);
    }
  }
}

// It leaves in `h` only the gradient that bypasses the state's product. Only a GRU's hidden_gates are not its gates.
template <class T>
void step_backward(Cell cell, const GateRows<T>& at, const T* h_before, const T* d_output) {
  using P = Wide<T>;
  for (Units<T> units{0, at.hidden}; units.first < at.hidden; units.first += P::lanes) {
    const auto gate = [&](int number) { return units.read(at.gates, number); };
    const P d_h = units.read(at.h) + units.read(d_output);
    P bypass = 0;
    if (cell == Cell::lstm) {
      const P input = gate(0), forget = gate(1), candidate = gate(2), output = gate(3);
      const P before = units.read(at.kept), squashed = tanh(forget * before + input * candidate);
      const P d_c = units.read(at.c) + d_h * output * (1 - squashed * squashed);
      units.write(d_c * candidate * input * (1 - input), at.gates, 0);
      units.write(d_c * before * forget * (1 - forget), at.gates, 1);
      units.write(d_c * input * (1 - candidate * candidate), at.gates, 2);
      units.write(d_h * squashed * output * (1 - output), at.gates, 3);
      units.write(d_c * forget, at.c);
    } else if (cell == Cell::gru) {
      const P reset = gate(0), update = gate(1), candidate = gate(2);
      const P d_candidate = d_h * (1 - update) * (1 - candidate * candidate);
      for (T* gradient : {at.gates, at.hidden_gates}) {
        units.write(d_candidate * units.read(at.kept) * reset * (1 - reset), gradient, 0);
        units.write(d_h * (units.read(h_before) - candidate) * update * (1 - update), gradient, 1);
      }
      units.write(d_candidate, at.gates, 2);
      units.write(d_candidate * reset, at.hidden_gates, 2);
      bypass = d_h * update;
    } else {
      const P h = gate(0);
      units.write(cell == Cell::tanh ? d_h * (1 - h * h) : where(h <= 0, 0, d_h), at.gates);
    }
    units.write(bypass, at.h);
  }
}

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
