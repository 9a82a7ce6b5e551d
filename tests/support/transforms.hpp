// What every op and layer owes to the transforms. The functions take float64 data.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "weft/autodiff/tape.hpp"
#include "weft/autodiff/transforms.hpp"
#include "weft/nn/module.hpp"

namespace weft::test {

// Compares vmap with a loop over `slices`: its values, its gradients, and the gradients of each slice. Only the inputs
// that `varies` names are mapped, and the others are those of the first slice.
void check_vmap(const Function& function, std::vector<Arrays> slices, const std::vector<bool>& varies);

// Compares jvp, and jacobian by columns, with reverse mode. Each call of the function starts from the same seed.
void check_forward_mode(const Function& function, const Arrays& inputs);

// Both, with the layer's parameters as further inputs. vmap runs in evaluation mode, which draws and writes nothing.
void check_layer_transforms(const nn::Module& layer, const Function& function, std::vector<Arrays> slices);

// How many nodes of an op the tape has.
Index count_nodes(const Tape& tape, const std::string& op);

}  // namespace weft::test
