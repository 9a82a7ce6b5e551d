// A checkpoint is one node. Its inputs are whatever tracked arrays and parameters its function was seen to read.
#include <algorithm>
#include <unordered_set>

#include "array/random_stream.hpp"
#include "autodiff/op_call.hpp"
#include "autodiff/recording.hpp"
#include "autodiff/surroundings.hpp"
#include "base/fail.hpp"
#include "weft/autodiff/transforms.hpp"

namespace weft {
namespace {

using detail::Slot;
using detail::TapeAccess;

struct Checkpoint {
  MultiFunction function;
  Arrays arguments;
  kernels::RandomKey stream = random_stream();
  ReadLog log = {};
  std::vector<Shape> output_shapes = {};
  // The node's inputs, in this order. The last only pass their marks on.
  std::vector<raw::Identity> arrays = {};
  Parameters parameters = {};
  std::vector<std::shared_ptr<const detail::Marks>> marks = {};

  // Runs the function behind a probe, which hides it from the tapes but notes what they would have tracked.
  Arrays run_unrecorded() {
    const auto traces = detail::visible_traces();
    const NoTape unseen;
    Tape probe;
    TapeAccess::use_for_transform(probe);
    detail::Trace& trace = TapeAccess::trace(probe);
    trace.hidden = traces;
    const SurroundingScope logging(Logging{&log});
    Arrays outputs = function(arguments);
    for (GpuArray& output : outputs) {
      trace.slot_of(raw::identity(output));  // it may be a tracked array itself
      marks.push_back(raw::provenance(output).marks);
      output = raw::detached(std::move(output));
      output_shapes.push_back(output.shape());
    }
    arrays = trace.sightings;
    std::sort(arrays.begin(), arrays.end());
    arrays.erase(std::unique(arrays.begin(), arrays.end()), arrays.end());
    return outputs;
  }

  // Shows the parameters that were read to the tapes, and returns all the node's inputs.
  std::vector<raw::Provenance> list_inputs() {
    std::vector<raw::Provenance> inputs;
    for (const raw::Identity identity : arrays) inputs.push_back({identity});
    std::unordered_set<detail::Identity> seen;
    for (const ParameterRead& read : log.parameters) {
      if (read.substituted || !seen.insert(detail::key_of(read.parameter)).second) continue;
      const GpuArray value = raw::detached(read.value);
      record_read(read.parameter, value);
      parameters.push_back(read.parameter);
      inputs.push_back(raw::provenance(value));
    }
    for (const auto& of_output : marks) inputs.push_back({.marks = of_output});
    return inputs;
  }

  Arrays replay() const {
    const RandomReplay same_numbers(stream);
    const SurroundingScope replaying(Replaying{&log});
    Arrays outputs = function(arguments);
    const auto has_shape = [](const GpuArray& output, const Shape& shape) { return output.shape() == shape; };
    if (!std::equal(outputs.begin(), outputs.end(), output_shapes.begin(), output_shapes.end(), has_shape))
      fail_replay();
    return outputs;
  }

  void operator()(Step& step) const {
    // The arrays keep their identities, so the new tape takes slot i for arrays[i], wherever the function finds it.
    Tape tape;
    detail::Trace& trace = TapeAccess::trace(tape);
    for (const raw::Identity identity : arrays) trace.tracked.add(identity, trace.slots++);
    const Arrays outputs = replay();
    TapeAccess::stop(tape);
    check_all_were_read(trace, outputs);

    std::vector<std::size_t> inputs;
    std::vector<Slot> slots;
    for (std::size_t input = 0; input < arrays.size() + parameters.size(); ++input) {
      const Slot slot =
          input < arrays.size() ? static_cast<Slot>(input) : slot_of(trace, parameters[input - arrays.size()]);
      if (slot == detail::untracked || !step.needs(input)) continue;
      inputs.push_back(input);
      slots.push_back(slot);
    }
    Arrays reached, cotangents;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!step.reached(i)) continue;
      reached.push_back(outputs[i]);
      cotangents.push_back(step.take(i));
    }
    auto gradients = detail::walk_backward(trace, reached, cotangents, slots, true);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (auto& gradient = gradients[i]) step.give(inputs[i], std::move(*gradient));
    }
  }

  static Slot slot_of(const detail::Trace& trace, const Parameter& parameter) {
    const auto found = trace.source_slots.find(detail::key_of(parameter));
    return found == trace.source_slots.end() ? detail::untracked : found->second;
  }

  // Catches a captured variable that was assigned since the forward pass, whose gradient would silently be lost.
  void check_all_were_read(detail::Trace& trace, const Arrays& outputs) const {
    std::unordered_set<Slot> read(trace.input_slots.begin(), trace.input_slots.end());
    for (const GpuArray& output : outputs) read.insert(trace.slot_of(raw::identity(output)));
    for (Slot slot = 0; slot < std::ssize(arrays); ++slot) {
      if (!read.contains(slot)) fail_replay();
    }
  }
};

}  // namespace

Arrays checkpoint(const MultiFunction& function, const Arrays& inputs) {
  if (!function) fail<ValueError>("checkpoint: the function is empty");
  if (recording_tapes() == 0) {
    Arrays outputs = function(inputs);
    std::transform(outputs.begin(), outputs.end(), outputs.begin(), passed_through);
    return outputs;
  }
  const OpCall call("checkpoint", Route::composed);
  Checkpoint node{function, inputs};
  // Under names of their own, arguments cannot stand in for a captured variable that holds the same array.
  std::transform(inputs.begin(), inputs.end(), node.arguments.begin(), renamed);
  node.arguments = saved(std::move(node.arguments));
  Arrays outputs = node.run_unrecorded();
  const auto read = node.list_inputs();
  record(read, outputs, std::move(node));
  return outputs;
}

GpuArray checkpoint(const Function& function, const Arrays& inputs) {
  if (!function) fail<ValueError>("checkpoint: the function is empty");
  return checkpoint(MultiFunction([function](const Arrays& at) { return Arrays{function(at)}; }), inputs).front();
}

}  // namespace weft
