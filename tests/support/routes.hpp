#pragma once

#include "support/test.hpp"
#include "weft/core.hpp"

namespace weft::test {

// The result, then the inputs' gradients for a cotangent that depends on the result's shape alone.
inline Arrays result_and_gradients(const Function& function, const Arrays& inputs) {
  Tape tape;
  Arrays watched;
  for (const GpuArray& input : inputs) watched.push_back(tape.watch(input));
  seed(7);
  Arrays all{function(watched)};
  const Gradients gradients = tape.pullback(all, {reshape(cos(arange(all[0].size(), DType::float64)), all[0].shape())});
  for (const GpuArray& input : watched) all.push_back(gradients[input]);
  return all;
}

// Compares the kernels on float32 inputs with the composed route in float64.
inline void expect_as_composed(const Function& function, const Arrays& inputs, double tolerance) {
  const Arrays actual = result_and_gradients(function, inputs);
  Arrays wide;
  for (const GpuArray& input : inputs) wide.push_back(input.to(DType::float64));
  const Composed composed;
  const Arrays expected = result_and_gradients(function, wide);
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << "array " << i;
}

}  // namespace weft::test
