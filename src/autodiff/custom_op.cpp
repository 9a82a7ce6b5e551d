// Ops with a user's own rule.
#include "autodiff/marks.hpp"
#include "autodiff/op_call.hpp"
#include "autodiff/recording.hpp"
#include "base/fail.hpp"
#include "weft/array/creation.hpp"
#include "weft/autodiff/transforms.hpp"

namespace weft {
namespace {

Arrays detached(Arrays arrays) {
  for (GpuArray& x : arrays) x = raw::detached(std::move(x));
  return arrays;
}

Arrays moved(Arrays arrays, Device device) {
  for (GpuArray& x : arrays) x = x.to(device);
  return arrays;
}

using Provenances = std::vector<raw::Provenance>;

Provenances with_arrays(Provenances list, const Arrays& arrays) {
  for (const GpuArray& x : arrays) list.push_back(raw::provenance(x));
  return list;
}

thread_local std::uint64_t custom_calls = 0;

// Tells whether the ops that are recorded while it lives read any of some arrays.
class Reads {
 public:
  Reads() {
    for (auto& trace : detail::visible_traces()) starts_.emplace_back(trace, trace->input_slots.size());
  }

  bool any_of(const Provenances& arrays) const {
    for (const auto& [trace, start] : starts_) {
      const auto slots = std::span(trace->input_slots).subspan(start);
      for (const raw::Provenance& array : arrays) {
        const detail::Slot slot = trace->tracked.find(array.identity);
        if (slot != detail::untracked && std::find(slots.begin(), slots.end(), slot) != slots.end()) return true;
      }
    }
    return false;
  }

 private:
  std::vector<std::pair<std::shared_ptr<detail::Trace>, std::size_t>> starts_;
};

struct CustomRule {
  const char* name;
  Backward backward;
  bool on_host;
  bool took_values_out;  // the forward function did, of its inputs
  Arrays inputs, outputs;

  void operator()(Step& step) const {
    Arrays cotangents;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      cotangents.push_back(step.reached(i) ? step.take(i) : zeros_like(outputs[i]));
    }
    const Arrays gradients = run(cotangents);
    if (gradients.size() != inputs.size()) {
      fail<TapeError>("{}: the rule returned {} gradients for {} inputs", name, gradients.size(), inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!step.needs(i)) continue;
      if (gradients[i].shape() != inputs[i].shape()) {
        fail<ShapeError>("{}: the rule returned a gradient of shape {} for input {}, of shape {}", name,
                         gradients[i].shape(), i, inputs[i].shape());
      }
      if (!on_host) raw::check_same_device(name, gradients[i], inputs[i]);
      check_result(gradients[i]);
      step.give(i, gradients[i].to(inputs[i].device()).to(inputs[i].dtype()));
    }
  }

  Arrays run(const Arrays& cotangents) const {
    if (!on_host) {
      const raw::Exits exits;
      const Reads reads;
      const std::uint64_t calls_before = custom_calls;
      const Arrays gradients = backward(inputs, outputs, cotangents);
      // No mark follows a C++ number. If the forward function made numbers of its inputs, and the rule reads neither
      // inputs nor outputs, it probably reads those numbers. A linear op's rule calls a custom op instead.
      const bool may_read_numbers = took_values_out && custom_calls == calls_before &&
                                    !reads.any_of(with_arrays(with_arrays({}, inputs), outputs));
      return opaque_in(gradients, may_read_numbers ? with_arrays(exits.arrays(), inputs) : exits.arrays());
    }
    const auto on_cpu = [](const Arrays& arrays) { return moved(detached(arrays), Device::cpu()); };
    const Arrays gradients = backward(on_cpu(inputs), on_cpu(outputs), on_cpu(cotangents));
    return opaque_in(gradients, with_arrays(with_arrays({}, inputs), cotangents));
  }

  // The gradients depend on `read` in ways that no tape saw. Rather than take those for zero, a second pass fails.
  Arrays opaque_in(const Arrays& gradients, const Provenances& read) const {
    if (!is_any_tracked(read)) return gradients;
    Arrays opaque = detached(gradients);
    record(with_arrays(read, gradients), opaque, [name = name](Step& /*step*/) {
      fail<TapeError>(
          "{}: its rule computes outside Weft's ops, so it cannot be differentiated, as jvp and higher derivatives "
          "need; write the rule in ops, let the forward function return what the rule needs, and read what either only "
          "reports through stop_gradient",
          name);
    });
    return opaque;
  }
};

// The tapes stay visible, but track none of what `forward` is given: whatever is tracked came in by another way.
Arrays run_forward(const char* name, const MultiFunction& forward, const Arrays& inputs, const raw::Exits& exits) {
  Arrays results = forward(inputs);
  if (is_any_tracked(results) || is_any_tracked(exits.arrays())) {
    fail<TapeError>(
        "{}: the forward function reads a tracked array or a parameter that is not among its arguments, whose "
        "gradient would be lost; pass it as an input",
        name);
  }
  return results;
}

// The marks that the results took from anywhere but the arguments of this call.
raw::Provenance captured_marks(const Arrays& results, raw::Identity call) {
  std::vector<detail::Mark> marks;
  for (const GpuArray& result : results) {
    if (const auto& own = raw::provenance(result).marks)
      std::ranges::copy_if(own->list, std::back_inserter(marks), [&](const auto& mark) { return mark.thread != call; });
  }
  return {.marks = detail::collect_marks(std::move(marks), 0)};
}

Arrays run_custom(const std::string& name, const Arrays& inputs, const MultiFunction& forward, const Backward& backward,
                  bool on_host) {
  if (!forward || !backward) fail<ValueError>("{}: the op needs both a forward function and a rule", name);
  const OpCall call(lasting_name(name), on_host ? Route::host : Route::kernel);
  ++custom_calls;
  const raw::Identity this_call = raw::fresh_identity();
  Arrays arguments;
  for (const GpuArray& input : inputs) arguments.push_back(marked(input, this_call));
  if (on_host) arguments = moved(std::move(arguments), Device::cpu());
  const raw::Exits exits;
  Arrays outputs = run_forward(call.op(), forward, arguments, exits);
  Provenances read = with_arrays({}, inputs);
  read.push_back(captured_marks(outputs, this_call));
  outputs = detached(std::move(outputs));
  if (on_host && !inputs.empty()) outputs = moved(std::move(outputs), inputs.front().device());
  for (const GpuArray& output : outputs) check_result(output);
  if (!any_needs_record(inputs) && read.back().marks == nullptr) return outputs;
  outputs = saved(std::move(outputs));
  const bool took_values_out = std::any_of(exits.arrays().begin(), exits.arrays().end(),
                                           [](const raw::Provenance& array) { return array.marks != nullptr; });
  record(read, outputs, CustomRule{call.op(), backward, on_host, took_values_out, saved(inputs), outputs});
  return outputs;
}

}  // namespace

Arrays custom_op(const std::string& name, const Arrays& inputs, const MultiFunction& forward,
                 const Backward& backward) {
  return run_custom(name, inputs, forward, backward, false);
}

Arrays host_op(const std::string& name, const Arrays& inputs, const MultiFunction& forward, const Backward& backward) {
  return run_custom(name, inputs, forward, backward, true);
}

}  // namespace weft
