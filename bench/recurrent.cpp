#include <memory>

#include "workload.hpp"

namespace weft::bench {
namespace {

template <class Layer, Index in, Index hidden, Index layers, Index steps, Index batch>
Step sequences() {
  const auto layer = std::make_shared<Layer>(in, hidden, nn::RNNOptions{.layers = layers});
  return forward_and_backward({randn({steps, batch, in})}, {steps, batch, hidden},
                              [layer](const Arrays& inputs) { return (*layer)(inputs[0]).output; });
}

[[maybe_unused]] const bool recurrent_added = add_workload("lstm_large", sequences<nn::LSTM, 256, 256, 2, 100, 64>) &&
                                              add_workload("gru_large", sequences<nn::GRU, 256, 256, 2, 100, 64>) &&
                                              add_workload("lstm_small", sequences<nn::LSTM, 16, 32, 1, 200, 8>);

}  // namespace
}  // namespace weft::bench
