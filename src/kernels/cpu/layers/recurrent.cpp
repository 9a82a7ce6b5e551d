// The inputs of all steps go through one product, and so does each weight's gradient. Between them, a thread takes a
// group of sequences through all the steps, so threads never wait for each other in the loop over time.
#include "kernels/layers/recurrent.hpp"

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/matmul.hpp"
#include "kernels/reductions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/layers/recurrent.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/layers/gates-inl.hpp"
#include "kernels/cpu/packed_matrix-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// One direction keeps, for each step of each sequence: its gates, h before it, and GateRows::kept.
Index reserve_size(const RecurrentLayer& layer) {
  return layer.steps * layer.batch * layer.hidden * (gates_of(layer.cell) + (layer.cell >= Cell::gru ? 2 : 1));
}

template <class T>
class Direction {
 public:
  Direction(const RecurrentPass& pass, Index number)
      : pass_(pass),
        layer_(pass.layer),
        weights_(pass.weights[number]),
        number_(number),
        places_(layer_.steps * layer_.batch),
        hidden_(layer_.hidden),
        width_(gates_of(layer_.cell) * hidden_),
        gates_{static_cast<T*>(pass.reserve) + number * reserve_size(layer_), width_},
        h_before_{gates_[places_], hidden_},
        kept_{h_before_[places_], layer_.cell >= Cell::gru ? hidden_ : 0} {}

  void forward() const {
    multiply_places({static_cast<T*>(pass_.in.steps), layer_.inputs},
                    {static_cast<const T*>(weights_.input), layer_.inputs, width_, 1, layer_.inputs},
                    {static_cast<T*>(weights_.input_bias), 0}, gates_);
    const PackedMatrix<T> weights(static_cast<const T*>(weights_.hidden), hidden_, width_, 1, hidden_);
    const Rows<T> h = started(pass_.out.h, pass_.in.h), c = started(pass_.out.c, pass_.in.c), y = own_half(pass_.out);
    in_groups([&](Index first, Index count) {
      const Scratch<T> scratch(backend().pool, count * width_);
      const Rows<T> products{scratch.data(), width_};
      for (Index turn = 0; turn < layer_.steps; ++turn) {
        weights.multiply(count, h.from(first), {static_cast<T*>(weights_.hidden_bias), 0}, products);
        for (Index row = first, place = step_at(turn) * layer_.batch + row; row < first + count; ++row, ++place) {
          std::copy_n(h[row], hidden_, h_before_[place]);
          if (step_at(turn) < layer_.lengths[row]) {
            step_forward<T>(layer_.cell, {hidden_, gates_[place], products[row - first], kept_[place], h[row], c[row]});
          }
          std::copy_n(h[row], hidden_, y[place]);
        }
      }
    });
  }

  void backward(const RecurrentGradients& gradients) const {
    const bool is_gru = layer_.cell == Cell::gru;
    const Scratch<T> scratch(backend().pool, is_gru ? places_ * width_ : 0);
    const Rows<T> d_products{is_gru ? scratch.data() : gates_.data, width_};
    walk_back(gradients, d_products);
    if (gradients.in.steps != nullptr) give_input_gradient(static_cast<T*>(gradients.in.steps));
    const RecurrentWeights& d_weights = gradients.weights[number_];
    if (d_weights.input == nullptr) return;
    give_weight_gradient(gates_.data, pass_.in.steps, layer_.inputs, d_weights.input);
    give_weight_gradient(d_products.data, h_before_.data, hidden_, d_weights.hidden);
    add_rows(gates_, d_weights.input_bias);
    if (is_gru) return add_rows(d_products, d_weights.hidden_bias);
    std::copy_n(static_cast<const T*>(d_weights.input_bias), width_, static_cast<T*>(d_weights.hidden_bias));
  }

 private:
  void walk_back(const RecurrentGradients& gradients, Rows<T> d_products) const {
    const PackedMatrix<T> weights(static_cast<const T*>(weights_.hidden), width_, hidden_, hidden_, 1);
    const Rows<T> d_h = started(gradients.in.h, gradients.out.h), d_c = started(gradients.in.c, gradients.out.c);
    const Rows<T> d_y = own_half(gradients.out);
    in_groups([&](Index first, Index count) {
      for (Index turn = layer_.steps - 1; turn >= 0; --turn) {
        const Index first_place = step_at(turn) * layer_.batch + first;
        for (Index row = first, place = first_place; row < first + count; ++row, ++place) {
          if (step_at(turn) < layer_.lengths[row]) {
            step_backward<T>(layer_.cell, {hidden_, gates_[place], d_products[place], kept_[place], d_h[row], d_c[row]},
                             h_before_[place], d_y[place]);
          } else {
            for (T* gradient : {gates_[place], d_products[place]}) std::fill_n(gradient, width_, 0);
          }
        }
        weights.multiply(count, d_products.from(first_place), d_h.from(first), d_h.from(first));
      }
    });
  }

  // The second direction adds to what the first wrote.
  void give_input_gradient(T* d_x) const {
    const Rows<T> rows{d_x, layer_.inputs};
    multiply_places(gates_, {static_cast<const T*>(weights_.input), width_, layer_.inputs, layer_.inputs, 1},
                    number_ == 0 ? Rows<T>{nullptr, 0} : rows, rows);
  }

  // As its transpose, for which the libraries pack the narrower side across its rows.
  void give_weight_gradient(const T* d_gates, const void* inputs, Index columns, void* d_weight) const {
    const Scratch<T> transposed(backend().pool, columns * width_);
    backend().matmul.multiply(layer_.dtype,
                              {1, columns, places_, width_, {inputs, true, columns, 0}, {d_gates, false, width_, 0}},
                              transposed.data());
    copy_tile(sizeof(T), {d_weight, columns, 1}, {transposed.data(), 1, width_}, width_, columns);
  }

  // out = start + left * weights, for all the places.
  void multiply_places(Rows<T> left, const PackedMatrix<T>& weights, Rows<T> start, Rows<T> out) const {
    constexpr Index block = 8 * block_rows, multiplies_per_work = 8;
    parallel_for(
        ceil_div(places_, block), block * width_ * layer_.inputs / multiplies_per_work, [&](Index begin, Index end) {
          for (Index first = begin * block; first < end * block; first += block)
            weights.multiply(std::min(block, places_ - first), left.from(first), start.from(first), out.from(first));
        });
  }

  // Calls body(first sequence, count). A large group makes the most of each read of the weights.
  template <class Body>
  void in_groups(const Body& body) const {
    constexpr Index smallest = 4, largest = 48, multiplies_per_work = 8;
    const Index rounds = ceil_div(layer_.batch, largest * num_threads());
    const Index size = std::max(smallest, ceil_div(layer_.batch, rounds * num_threads()));
    const Index work = size * layer_.steps * width_ * (1 + hidden_ / multiplies_per_work);
    parallel_for(ceil_div(layer_.batch, size), work, [&](Index begin, Index end) {
      for (Index group = begin; group < end; ++group) body(group * size, std::min(size, layer_.batch - group * size));
    });
  }

  Index step_at(Index turn) const { return number_ == 0 ? turn : layer_.steps - 1 - turn; }

  // This direction's part of a state, as a copy of its part of `start`.
  Rows<T> started(void* state, const void* start) const {
    if (state == nullptr) return {nullptr, 0};
    const Index size = layer_.batch * hidden_;
    std::copy_n(static_cast<const T*>(start) + number_ * size, size, static_cast<T*>(state) + number_ * size);
    return {static_cast<T*>(state) + number_ * size, hidden_};
  }

  Rows<T> own_half(const Sequences& out) const {
    return {static_cast<T*>(out.steps) + number_ * hidden_, layer_.directions * hidden_};
  }

  void add_rows(Rows<T> rows, void* out) const {
    backend().reductions.sum({}, layer_.dtype, {1, places_, width_}, rows.data, layer_.dtype, out);
  }

  const RecurrentPass& pass_;
  const RecurrentLayer& layer_;
  const RecurrentWeights& weights_;
  Index number_, places_, hidden_, width_;
  Rows<T> gates_, h_before_, kept_;  // each has a row for each place: a step of a sequence
};

class Recurrent final : public RecurrentKernels {
 public:
  Index reserve_bytes(const RecurrentLayer& layer) const override {
    return layer.directions * reserve_size(layer) * element_size(layer.dtype);
  }

  void forward(const RecurrentPass& pass) const override {
    for (Index number = 0; number < pass.layer.directions; ++number) {
      visit_float(pass.layer.dtype, [&]<class T>() { Direction<T>(pass, number).forward(); });
    }
  }

  void backward(const RecurrentPass& pass, const RecurrentGradients& gradients) const override {
    for (Index number = 0; number < pass.layer.directions; ++number) {
      visit_float(pass.layer.dtype, [&]<class T>() { Direction<T>(pass, number).backward(gradients); });
    }
  }
};

const RecurrentKernels* make() { return new Recurrent; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const RecurrentKernels* make_recurrent() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
