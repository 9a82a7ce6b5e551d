#pragma once

#include <utility>

#include "autodiff/op_call.hpp"
#include "autodiff/pullback.hpp"
#include "autodiff/record.hpp"

namespace weft {

inline Arrays saved_if_needed(Arrays inputs) {
  return any_needs_record(inputs) ? saved(std::move(inputs)) : std::move(inputs);
}

// Records a fused op whose backward kernel, kernel(gradient, step), gives first derivatives alone. A backward pass that
// is itself recorded differentiates the composed `definition` instead. Profiles list either as `backward_op`.
// The op has run on `inputs`, which are `saved_if_needed`.
template <class Kernel>
void record_fused(const char* backward_op, const Arrays& inputs, const GpuArray& output, const Function& definition,
                  const Kernel& kernel) {
  if (!any_needs_record(inputs)) return;
  record(inputs, {&output, 1}, [backward_op, inputs, definition, kernel](Step& step) {
    GpuArray g = step.take();
    const OpCall call(backward_op, choose_route(!is_tracked(g) && !is_any_tracked(inputs)));
    if (call.uses_kernel()) return kernel(std::move(g), step);
    Arrays gradients = pullback_of(definition, inputs, g);
    for (std::size_t i = 0; i < inputs.size(); ++i) step.give(i, std::move(gradients[i]));
  });
}

}  // namespace weft
