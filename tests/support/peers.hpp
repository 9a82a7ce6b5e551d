// Comparing with what PyTorch and PyG computed, as the scripts in tests/fixtures recorded it.
#pragma once

#include <functional>
#include <string>

#include "support/arrays.hpp"
#include "weft/nn/module.hpp"

namespace weft::test {

// All of tests/fixtures/TOPIC.npz.
Fields fixture(const std::string& topic);
// The entries named PREFIX.*, without the prefix. Finding none is an error.
Fields under(const std::string& prefix, const Fields& entries);
// The same of a fixture that is read once, on the default device.
Fields peer_case(const std::string& topic, const std::string& prefix);

// A layer is some dozens of roundings deep.
inline double tolerance_of(DType dtype) { return 10 * rounding(dtype); }

// Loads the case's state.* into the module and runs `forward` on its input.*, of which the floats are watched. Checks
// the output, and the gradient of every input and weight, on both routes and in both dtypes.
void check_against_peer(const Fields& peer, nn::Module& module, const std::function<GpuArray(const Fields&)>& forward);

}  // namespace weft::test
