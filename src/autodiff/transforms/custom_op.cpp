// Ops with a user's own rule. The forward function runs once, unseen, and a primitive then ties the rule to its
// results.
#include <bit>

#include "array/random_stream.hpp"
#include "autodiff/marks.hpp"
#include "autodiff/scan/body.hpp"
#include "autodiff/trace.hpp"
#include "autodiff/transforms/derivatives.hpp"
#include "autodiff/transforms/vmap.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

using detail::Mark;

template <class Change>
Arrays each_of(Arrays arrays, const Change& change) {
  std::ranges::transform(arrays, arrays.begin(), change);
  return arrays;
}

Arrays on_cpu(const Arrays& arrays) {
  return each_of(arrays, [](const GpuArray& x) { return stop_gradient(x).to(Device::cpu()); });
}

Arrays part_of(std::span<const GpuArray> arrays, std::size_t first, std::size_t count) {
  return joined({arrays.subspan(first, count)});
}

// Calls visit(x, like) for two arrays, and then for their stacked slices, which outer tapes know in their place.
template <class Visit>
void at_each_level(const GpuArray& x, const GpuArray& like, const Visit& visit) {
  visit(x, like);
  if (raw::batched(x) != nullptr && raw::batched(like) != nullptr)
    at_each_level(raw::batched(x)->stacked, raw::batched(like)->stacked, visit);
}

// Under vmap, a function that cannot be batched because it reads values is `for_slice`, called for each slice.
Arrays batched_or_looped(const MultiFunction& function, const Arrays& inputs, const MultiFunction& for_slice) {
  try {
    return function(inputs);
  } catch (const TapeError&) {
    if (std::ranges::none_of(inputs, raw::batched)) throw;
  }
  return map_by_loop(for_slice, inputs);
}

// Passes on its first inputs. They depend on the others in ways that no tape saw, so it refuses to be differentiated.
struct Opaque {
  const char* name;
  std::size_t outputs;
  static constexpr bool moves_elements = true;

  Specs infer(Inputs inputs) const { return specs_of(inputs.first(outputs)); }
  Arrays run(Inputs inputs) const { return each_of(part_of(inputs, 0, outputs), raw::detached); }
  [[noreturn]] void refuse() const {
    fail<TapeError>(
        "{}: its rule computes outside Weft's ops, so it cannot be differentiated, as jvp and higher derivatives "
        "need; write the rule in ops, let the forward function return what the rule needs, and read what either only "
        "reports through stop_gradient",
        name);
  }
  void vjp(Vjp& /*step*/) const { refuse(); }
  Arrays jvp(const Jvp& /*step*/) const { refuse(); }
  Arrays batch(const Batch& batch) const {
    Arrays stacked = batch.all_stacked();
    return apply_to(*this, stacked);
  }
  static constexpr std::size_t checked_outputs = 0;
};

// Ties a user's rule to the results of the forward function. Its inputs are that function's, and then those results,
// which it passes on.
struct CustomRule {
  const char* name;
  Backward rule;
  std::size_t inputs;
  bool on_host = false;
  bool read_values = false;       // whether the forward function read those of its inputs
  bool lost_side_values = false;  // whether its calls for the slices of a vmap overwrote what the rule reads
  static constexpr bool has_user_rule = true;
  static constexpr bool moves_elements = true;

  Specs infer(Inputs all) const { return specs_of(all.subspan(inputs)); }
  Arrays run(Inputs all) const { return each_of(part_of(all, inputs, all.size() - inputs), raw::detached); }
  static constexpr std::size_t checked_outputs = SIZE_MAX;
  static Positions saves(Positions /*differentiated*/) { return all_inputs | first_output | later_outputs; }

  void vjp(Vjp& step) const {
    Arrays cotangents;
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      cotangents.push_back(step.cotangent(i) != nullptr ? step.take(i) : zeros_like(step.outputs[i]));
    const Arrays gradients = call(joined({step.inputs.first(inputs), step.outputs, cotangents}));
    for (std::size_t i = 0; i < inputs; ++i) {
      if (step.needs(i)) step.give(i, checked(gradients[i], i, step.inputs[i]));
    }
  }

  // The rule is linear in the cotangents, so its own pullback is the jvp.
  Arrays jvp(const Jvp& step) const {
    Tape tape;
    const Arrays cotangents = watch_floats(tape, each_of(step.outputs, ones_like));
    const Arrays gradients = call(joined({std::span(step.inputs).first(inputs), step.outputs, cotangents}));
    Arrays moved, tangents;
    for (std::size_t i = 0; i < inputs; ++i) {
      if (const auto& tangent = step.tangents[i]) {
        moved.push_back(checked(gradients[i], i, step.inputs[i]));
        tangents.push_back(*tangent);
      }
    }
    const Gradients found = tape.pullback(moved, tangents);
    return each_of(cotangents, [&](const GpuArray& x) { return is_floating(x.dtype()) ? found[x] : x; });
  }

  Arrays batch(const Batch& batch) const {
    const Backward mapped = [*this, size = batch.size](const Arrays& in, const Arrays& out, const Arrays& cotangents) {
      const Arrays all = joined({in, out, cotangents});
      return batch_of([this](const Arrays& slices) { return call(slices); }, {size, all, std::vector(all.size(), true)},
                      true);
    };
    Arrays stacked = batch.all_stacked();
    return apply_to(CustomRule{name, mapped, inputs}, stacked);
  }

  GpuArray checked(const GpuArray& gradient, std::size_t position, const GpuArray& input) const {
    if (gradient.shape() != input.shape()) {
      fail<ShapeError>("{}: the rule returned a gradient of shape {} for input {}, of shape {}", name, gradient.shape(),
                       position, input.shape());
    }
    check_result(gradient);
    return gradient.to(input.dtype());
  }

  // The user's rule, on the inputs, the outputs and the cotangents, in one list.
  Arrays call(const Arrays& all) const {
    if (lost_side_values) {
      fail<TapeError>(
          "{}: vmap called its forward function for each slice, so what that kept on the side is the last slice's; "
          "return it as a further output",
          name);
    }
    if (std::ranges::any_of(all, raw::is_symbolic)) raw::scan_by_loop();
    const auto on_slices = [this](const Arrays& slices) { return call_once(slices); };
    bool has_looped = false;
    const Arrays gradients = batched_or_looped(on_slices, all, [&](const Arrays& slice) {
      has_looped = true;
      return call_once(slice);
    });
    return has_looped ? opaque_in(gradients, all) : gradients;
  }

  Arrays call_once(const Arrays& all) const {
    const std::size_t outputs = (all.size() - inputs) / 2;
    const Arrays given = on_host ? on_cpu(all) : all, values = part_of(all, 0, inputs + outputs);
    std::optional<Tracing> tracing;
    if (read_values && !on_host && is_any_tracked(values)) tracing.emplace();
    const raw::HostReads reads;
    const std::uint64_t calls_before = thread_context().custom_op_calls;
    Arrays gradients =
        rule(part_of(given, 0, inputs), part_of(given, inputs, outputs), part_of(given, inputs + outputs, outputs));
    if (gradients.size() != inputs)
      fail<TapeError>("{}: the rule returned {} for {}", name, pluralize(gradients.size(), "gradient"),
                      pluralize(inputs, "input"));
    for (std::size_t i = 0; i < inputs; ++i) {
      if (on_host || gradients[i].shape() != all[i].shape() || !is_floating(all[i].dtype())) {
        gradients[i] = gradients[i].to(all[i].device());
      }
      raw::check_same_device(name, gradients[i], all[i]);
    }
    // No mark follows a C++ number. If the forward function made numbers of its inputs, and the rule reads neither
    // inputs nor outputs, it probably reads those numbers. A linear op's rule calls a custom op instead.
    const bool may_read_numbers = tracing && thread_context().custom_op_calls == calls_before &&
                                  std::ranges::none_of(values, [&](const GpuArray& x) {
                                    return tracing->trace().has_constant(raw::under_vmaps(x));
                                  });
    return opaque_in(gradients, on_host ? all : may_read_numbers ? joined({reads.arrays(), values}) : reads.arrays());
  }

  Arrays opaque_in(const Arrays& gradients, const Arrays& read) const {
    if (!is_any_tracked(read)) return gradients;
    Arrays all = joined({gradients, read});
    return apply_to(Opaque{name, gradients.size()}, all);
  }
};

// What a rule makes of one slice's call, for cotangents of 1. If that changes while the forward function runs on other
// slices, the rule reads something that those calls overwrite.
class RuleSample {
 public:
  RuleSample(const Backward& rule, Arrays inputs, Arrays outputs)
      : rule_(&rule), inputs_(std::move(inputs)), outputs_(std::move(outputs)), first_(bits()) {}
  bool has_changed() const { return bits() != first_; }

 private:
  std::vector<std::uint64_t> bits() const try {
    const NoTape unseen;
    const RandomReplay same_draws({});
    std::vector<std::uint64_t> all;
    for (const GpuArray& gradient : (*rule_)(inputs_, outputs_, each_of(outputs_, ones_like))) {
      for (const double value : stop_gradient(gradient).to_vector<double>())
        all.push_back(std::bit_cast<std::uint64_t>(value));
    }
    return all;
  } catch (const std::exception&) {
    return {};  // the backward pass reports it, if there is one
  }

  const Backward* rule_;
  Arrays inputs_, outputs_;
  std::vector<std::uint64_t> first_;
};

// The tapes stay visible, but track none of the arguments. So whatever is tracked came in by another way.
Arrays run_forward(CustomRule& op, const MultiFunction& forward, const Arrays& inputs, detail::Identity call) {
  const Untraced untraced;
  const Arrays arguments = each_of(inputs, [&](const GpuArray& input) {
    GpuArray argument = stop_gradient(input);
    at_each_level(argument, input, [&](const GpuArray& x, const GpuArray& source) {
      if (is_tracked(source)) detail::add_marks(x, detail::marks_of_read(source, call, Mark::Cause::custom_op));
    });
    return argument;
  });
  const auto placed = [&](const Arrays& given) {
    return op.on_host ? each_of(given, [](const GpuArray& x) { return x.to(Device::cpu()); }) : given;
  };
  const auto on_all = [&](const Arrays& given) { return forward(placed(given)); };
  std::vector<RuleSample> samples;
  const auto on_slice = [&, is_differentiated = is_any_tracked(inputs)](const Arrays& given) {
    const Arrays slices = placed(given);
    Arrays results = forward(slices);
    if (is_differentiated) samples.emplace_back(op.rule, slices, results);
    return results;
  };
  const raw::HostReads reads;
  Arrays results = batched_or_looped(on_all, arguments, on_slice);
  if (is_any_tracked(results) || is_any_tracked(reads.arrays())) {
    fail<TapeError>(
        "{}: the forward function reads a tracked array or a parameter that is not among its arguments, whose "
        "gradient would be lost; pass it as an input",
        op.name);
  }
  op.read_values =
      std::ranges::any_of(reads.arrays(), [](const GpuArray& x) { return raw::provenance(x).marks != nullptr; });
  op.lost_side_values = std::ranges::any_of(samples, &RuleSample::has_changed);
  // The results keep the marks that they took from anywhere but the arguments.
  return each_of(results, [&](const GpuArray& result) {
    GpuArray output = stop_gradient(op.on_host && !inputs.empty() ? result.to(inputs.front().device()) : result);
    at_each_level(output, result, [&](const GpuArray& x, const GpuArray& source) {
      std::vector<Mark> marks = detail::marks_from({&source, 1});
      std::erase_if(marks, [&](const Mark& mark) { return mark.reader == call; });
      detail::add_marks(x, std::move(marks));
    });
    return output;
  });
}

Arrays run_custom(const std::string& name, const Arrays& inputs, const MultiFunction& forward, const Backward& backward,
                  bool on_host) {
  if (!forward || !backward) fail<ValueError>("{}: the op needs both a forward function and a rule", name);
  if (is_under_scan()) raw::scan_by_loop();
  const OpCall call(lasting_name(name), on_host ? Route::host : Route::kernel);
  ++thread_context().custom_op_calls;
  CustomRule op{call.op(), backward, inputs.size(), on_host};
  Arrays all = joined({inputs, run_forward(op, forward, inputs, raw::fresh_identity())});
  return apply_to(op, all);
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
