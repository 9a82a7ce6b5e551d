// A recurrent layer through cuDNN's v8 RNN API.
#include "kernels/layers/recurrent.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "kernels/copies.hpp"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/layers/cudnn.hpp"

namespace weft::kernels::cuda {
namespace {

using DropoutDescriptor =
    Descriptor<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor>;
using NetworkDescriptor = Descriptor<cudnnRNNDescriptor_t, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor>;

class StepsDescriptor
    : public Descriptor<cudnnRNNDataDescriptor_t, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor> {
 public:
  // Only the padded layouts take lengths in any order. With equal lengths, the packed one is the same memory.
  StepsDescriptor(const RecurrentLayer& layer, Index width, bool padded) {
    double zero = 0;  // in any dtype
    check(cudnnSetRNNDataDescriptor(
              *this, cudnn_type(layer.dtype),
              padded ? CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED : CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
              static_cast<int>(layer.steps), static_cast<int>(layer.batch), static_cast<int>(width),
              layer.lengths.data(), &zero),
          "describe sequences");
  }
};

cudnnRNNMode_t mode_of(Cell cell) {
  return std::array{CUDNN_RNN_RELU, CUDNN_RNN_TANH, CUDNN_GRU, CUDNN_LSTM}[static_cast<int>(cell)];
}

// This algorithm keeps the weights on the chip from step to step, which cuDNN's manual recommends for small batches.
// PERSIST_STATIC is left out, since PyTorch has found it slow or failing on many GPUs.
constexpr cudnnRNNAlgo_t persistent = CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H;

bool may_persist(const RecurrentLayer& layer) {
  constexpr Index largest_batch = 32;
  return layer.dtype != DType::float64 && layer.batch <= largest_batch && layer.steps > 1 &&
         layer.hidden <= (gates_of(layer.cell) == 1 ? 256 : 128) &&
         std::ranges::count(layer.lengths, layer.steps) == layer.batch;
}

// A declined trial is no Error, for which Context::submit would empty the cache and try again.
struct Declined : std::exception {};

// A run of elements that lies in one of the caller's arrays, and also in cuDNN's space of all the weights.
struct Run {
  std::byte *own, *packed;
  Index bytes;
};

// A layer as cuDNN sees it. The reserve holds the packed weights, then the lengths, then cuDNN's own reserve.
class Network {
 public:
  Network(Context& context, const Cudnn& cudnn, const CopyKernels& copies, const RecurrentLayer& layer,
          cudnnRNNAlgo_t algorithm, bool is_trial = false)
      : context_(context),
        cudnn_(cudnn),
        copies_(copies),
        layer_(layer),
        is_trial_(is_trial),
        mode_(layer.for_backward ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE),
        x_(layer, layer.inputs, algorithm == CUDNN_RNN_ALGO_STANDARD),
        y_(layer, layer.directions * layer.hidden, algorithm == CUDNN_RNN_ALGO_STANDARD),
        state_(layer.dtype, {layer.directions, layer.batch, layer.hidden}) {
    cudnn_.submit([&](cudnnHandle_t handle) {
      check(cudnnSetDropoutDescriptor(none_, handle, 0, nullptr, 0, 0), "do without dropout");
    });
    const auto hidden = static_cast<int>(layer.hidden);
    const cudnnDataType_t type = cudnn_type(layer.dtype);
    const cudnnMathType_t maths = cudnn_maths(layer.dtype, layer.allows_tf32);
    // A projection as wide as the state means none.
    check(cudnnSetRNNDescriptor_v8(
              network_, algorithm, mode_of(layer.cell), CUDNN_RNN_DOUBLE_BIAS,
              layer.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, type,
              cudnn_compute_type(layer.dtype), maths, static_cast<int>(layer.inputs), hidden, hidden, 1, none_,
              algorithm == CUDNN_RNN_ALGO_STANDARD ? CUDNN_RNN_PADDED_IO_ENABLED : CUDNN_RNN_PADDED_IO_DISABLED),
          "describe a recurrent layer");
    cudnn_.submit([&](cudnnHandle_t handle) {
      check(cudnnGetRNNWeightSpaceSize(handle, network_, &weight_bytes_), "size a recurrent layer's weights");
      check(cudnnGetRNNTempSpaceSizes(handle, network_, mode_, x_, &work_bytes_, &own_reserve_bytes_),
            "size a recurrent layer's temporaries");
    });
  }

  Index reserve_bytes() const { return own_reserve_offset() + static_cast<Index>(own_reserve_bytes_); }

  void forward(const RecurrentPass& pass) const {
    for (const Run& run : runs_of(pass.weights, pass.reserve)) copy(run.own, run.packed, run.bytes);
    write_lengths(lengths(pass));
    const Scratch<std::byte> work(context_.pool(), static_cast<Index>(work_bytes_));
    cudnn_.submit([&](cudnnHandle_t handle) { run_forward(handle, pass, work.data()); });
  }

  // The weights' call reads what the data's call leaves in both spaces, so that one always runs, and runs first.
  void backward(const RecurrentPass& pass, const RecurrentGradients& d) const {
    const bool wants_weights = d.weights[0].input != nullptr;
    const Scratch<std::byte> work(context_.pool(), static_cast<Index>(work_bytes_));
    const Index x_bytes = layer_.steps * layer_.batch * layer_.inputs * element_size(layer_.dtype);
    const Scratch<std::byte> unwanted(context_.pool(), d.in.steps == nullptr ? x_bytes : 0);
    const Scratch<std::byte> packed(context_.pool(), wants_weights ? static_cast<Index>(weight_bytes_) : 0);
    bool is_retry = false;
    cudnn_.submit([&](cudnnHandle_t handle) {
      if (std::exchange(is_retry, true)) run_forward(handle, pass, work.data());  // the first try used the reserve up
      check(cudnnRNNBackwardData_v8(handle, network_, lengths(pass), y_, pass.out.steps, d.out.steps, x_,
                                    d.in.steps == nullptr ? unwanted.data() : d.in.steps, state_, pass.in.h, d.out.h,
                                    d.in.h, state_, pass.in.c, d.out.c, d.in.c, weight_bytes_, pass.reserve,
                                    work_bytes_, work.data(), own_reserve_bytes_, own_reserve(pass)),
            "differentiate a recurrent layer in its inputs");
      if (!wants_weights) return;
      fill(packed.data(), static_cast<Index>(weight_bytes_), 0);
      check(cudnnRNNBackwardWeights_v8(handle, network_, CUDNN_WGRAD_MODE_ADD, lengths(pass), x_, pass.in.steps, state_,
                                       pass.in.h, y_, pass.out.steps, weight_bytes_, packed.data(), work_bytes_,
                                       work.data(), own_reserve_bytes_, own_reserve(pass)),
            "differentiate a recurrent layer in its weights");
    });
    if (!wants_weights) return;
    for (const Run& run : runs_of(d.weights, packed.data())) copy(run.packed, run.own, run.bytes);
  }

  // Runs the layer's passes on zeros, and throws away their results.
  void try_out() const {
    const Index size = element_size(layer_.dtype), outputs = layer_.directions * layer_.hidden;
    const Index rows = std::max(layer_.steps * layer_.batch, gates_of(layer_.cell) * layer_.hidden);
    const Index bytes = aligned(rows * std::max(layer_.inputs, outputs) * size);  // enough for any of the arrays
    const Index state_bytes = aligned(layer_.batch * outputs * size);
    Pool& pool = context_.pool();
    const Scratch<std::byte> zeros(pool, bytes), y(pool, bytes), gradients(pool, bytes), states(pool, 2 * state_bytes);
    const Scratch<std::byte> reserve(pool, reserve_bytes());
    fill(zeros.data(), bytes, 0);
    const bool has_c = layer_.cell == Cell::lstm;
    const Sequences read{zeros.data(), zeros.data(), has_c ? zeros.data() : nullptr};
    const auto written = [&](void* steps) {
      return Sequences{steps, states.data(), has_c ? states.data() + state_bytes : nullptr};
    };
    const auto weights = [](void* all) { return RecurrentWeights{all, all, all, all}; };
    const RecurrentPass pass{
        layer_, read, written(y.data()), {weights(zeros.data()), weights(zeros.data())}, reserve.data()};
    forward(pass);
    if (layer_.for_backward)
      backward(pass, {written(gradients.data()), read, {weights(gradients.data()), weights(gradients.data())}});
  }

 private:
  // In a trial, every failure but a lack of memory rules the algorithm out.
  void check(cudnnStatus_t status, const char* action) const {
    try {
      cuda::check(status, action);
    } catch (const DeviceError&) {
      if (!is_trial_) throw;
      forget_error();
      throw Declined();
    }
  }

  void run_forward(cudnnHandle_t handle, const RecurrentPass& pass, void* work) const {
    check(cudnnRNNForward(handle, network_, mode_, lengths(pass), x_, pass.in.steps, y_, pass.out.steps, state_,
                          pass.in.h, pass.out.h, state_, pass.in.c, pass.out.c, weight_bytes_, pass.reserve,
                          work_bytes_, work, own_reserve_bytes_, own_reserve(pass)),
          "run a recurrent layer");
  }

  // A large upload waits for the GPU, so equal lengths are written there.
  void write_lengths(std::int32_t* to) const {
    const std::span<const std::int32_t> all = layer_.lengths;
    const auto bytes = static_cast<Index>(all.size_bytes());
    if (std::count(all.begin(), all.end(), all[0]) == layer_.batch) return fill(to, bytes, all[0]);
    context_.upload(to, all.data(), bytes);
  }

  static Index aligned(std::size_t bytes) { return ceil_div(static_cast<Index>(bytes), 256) * 256; }
  Index own_reserve_offset() const { return aligned(weight_bytes_) + aligned(layer_.lengths.size_bytes()); }

  std::int32_t* lengths(const RecurrentPass& pass) const {
    return reinterpret_cast<std::int32_t*>(static_cast<std::byte*>(pass.reserve) + aligned(weight_bytes_));
  }
  void* own_reserve(const RecurrentPass& pass) const {
    return own_reserve_bytes_ == 0 ? nullptr : static_cast<std::byte*>(pass.reserve) + own_reserve_offset();
  }

  // cuDNN places each gate's matrix and bias on its own. Those that it places side by side make one run.
  std::vector<Run> runs_of(const RecurrentWeights* weights, void* space) const {
    const auto gates = static_cast<int>(gates_of(layer_.cell));
    const Index bias_bytes = layer_.hidden * element_size(layer_.dtype);
    const TensorDescriptor matrix_shape, bias_shape;
    std::vector<Run> matrices, biases;
    for (int direction = 0; direction < layer_.directions; ++direction) {
      const RecurrentWeights& own = weights[direction];
      for (int id = 0; id < 2 * gates; ++id) {
        void *matrix = nullptr, *bias = nullptr;
        cudnn_.submit([&](cudnnHandle_t handle) {
          check(cudnnGetRNNWeightParams(handle, network_, direction, weight_bytes_, space, id, matrix_shape, &matrix,
                                        bias_shape, &bias),
                "find a recurrent layer's weights");
        });
        const bool of_input = id < gates;
        add_gate(matrices, id % gates, of_input ? own.input : own.hidden, matrix,
                 bias_bytes * (of_input ? layer_.inputs : layer_.hidden));
        add_gate(biases, id % gates, of_input ? own.input_bias : own.hidden_bias, bias, bias_bytes);
      }
    }
    matrices.insert(matrices.end(), biases.begin(), biases.end());
    return matrices;
  }

  static void add_gate(std::vector<Run>& runs, int gate, void* own, void* packed, Index bytes) {
    if (gate > 0 && runs.back().packed + runs.back().bytes == packed) {
      runs.back().bytes += bytes;
    } else {
      runs.push_back({static_cast<std::byte*>(own) + gate * bytes, static_cast<std::byte*>(packed), bytes});
    }
  }

  void copy(const void* from, void* to, Index bytes) const {
    const int size = element_size(layer_.dtype);
    copies_.copy(size, {bytes / size}, {.data = from, .strides = {1}, .dense = true}, to, {1});
  }
  void fill(void* to, Index bytes, std::uint32_t value) const {
    const int word = bytes % 4 == 0 ? 4 : 2;  // only zeros fill halves
    copies_.copy(word, {bytes / word}, {.constant = value}, to, {1});
  }

  Context& context_;
  const Cudnn& cudnn_;
  const CopyKernels& copies_;
  const RecurrentLayer& layer_;
  bool is_trial_;
  cudnnForwardMode_t mode_;
  DropoutDescriptor none_;
  NetworkDescriptor network_;
  StepsDescriptor x_, y_;
  TensorDescriptor state_;
  std::size_t weight_bytes_ = 0, work_bytes_ = 0, own_reserve_bytes_ = 0;
};

class Recurrent final : public RecurrentKernels {
 public:
  Recurrent(Context& context, const Cudnn& cudnn, const CopyKernels& copies)
      : context_(context), cudnn_(cudnn), copies_(copies) {}

  // Recurrent layers in bfloat16 came with cuDNN 9.13.
  bool takes(DType half) const override {
    return context_.has_tensor_cores(half) && (half == DType::float16 || cudnnGetVersion() >= 91300);
  }
  Index reserve_bytes(const RecurrentLayer& layer) const override { return network(layer).reserve_bytes(); }
  void forward(const RecurrentPass& pass) const override { network(pass.layer).forward(pass); }
  void backward(const RecurrentPass& pass, const RecurrentGradients& gradients) const override {
    network(pass.layer).backward(pass, gradients);
  }

 private:
  using Sizes = std::tuple<Cell, DType, Index, Index, Index, Index, Index, bool, bool>;

  Network network(const RecurrentLayer& layer) const {
    return {context_, cudnn_, copies_, layer, algorithm_for(layer)};
  }

  // Both passes must use one algorithm, but cuDNN may decline it as late as the last call. So the first layer of each
  // size tries it out, and all later ones follow.
  cudnnRNNAlgo_t algorithm_for(const RecurrentLayer& layer) const {
    if (!may_persist(layer)) return CUDNN_RNN_ALGO_STANDARD;
    const Sizes sizes{layer.cell,   layer.dtype,      layer.steps,        layer.batch,      layer.inputs,
                      layer.hidden, layer.directions, layer.for_backward, layer.allows_tf32};
    const std::lock_guard lock(mutex_);
    if (const auto known = chosen_.find(sizes); known != chosen_.end()) return known->second;
    return chosen_[sizes] = persists(layer) ? persistent : CUDNN_RNN_ALGO_STANDARD;
  }

  bool persists(const RecurrentLayer& layer) const {
    try {
      Network(context_, cudnn_, copies_, layer, persistent, true).try_out();
      return true;
    } catch (const Declined&) {
      return false;
    }
  }

  Context& context_;
  const Cudnn& cudnn_;
  const CopyKernels& copies_;
  mutable std::mutex mutex_;
  mutable std::map<Sizes, cudnnRNNAlgo_t> chosen_;
};

}  // namespace

const RecurrentKernels& make_recurrent(Context& context, const Cudnn& cudnn, const CopyKernels& copies) {
  return *new Recurrent(context, cudnn, copies);
}

}  // namespace weft::kernels::cuda
