// Reads and replaces the values that a module holds.
#include <algorithm>
#include <unordered_map>

#include "array/raw.hpp"
#include "autodiff/precision.hpp"
#include "autodiff/primitive.hpp"
#include "autodiff/state.hpp"
#include "base/fail.hpp"
#include "nn/module_slot.hpp"
#include "nn/state_check.hpp"
#include "nn/state_selection.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/statistics.hpp"
#include "weft/nn/module.hpp"

namespace weft::nn {
namespace {

// Computes every new value before it stores any, so that a failure changes nothing.
template <class Slots, class NewValue>
void replace_values(const Slots& slots, const NewValue& new_value) {
  std::unordered_map<GpuArray*, GpuArray> values;
  for (const auto& slot : slots) values[slot.value] = new_value(slot);
  for (auto& [stored, value] : values) *stored = std::move(value);
}

// ValueError if an integer slot would round or clamp `value`. Only a value of another dtype is read.
void check_fits(const char* op, const GpuArray& stored, const GpuArray& value) {
  const DType dtype = stored.dtype();
  if (is_floating(dtype) || dtype == DType::boolean || promote_types(dtype, value.dtype()) == dtype) return;
  const auto known = raw::bounds(value);
  if (known && raw::can_hold(dtype, known->low) && raw::can_hold(dtype, known->high)) return;
  for (const double number : raw::detached(value).to_vector<double>()) {
    if (raw::can_hold(dtype, number)) continue;
    fail<ValueError>("{}: {} does not fit a buffer of dtype {}; round or clamp the value first", op, number, dtype);
  }
}

// Tied names share a slot, so if their values differed, one would be lost.
template <class Slots>
void check_ties(const Slots& slots, const Fields& state) {
  std::unordered_map<const GpuArray*, std::string> first_names;
  for (const auto& slot : slots) {
    const auto [first, is_new] = first_names.try_emplace(slot.value, slot.name);
    if (is_new) continue;
    const GpuArray a = converted_like(*slot.value, state.at(first->second));
    const GpuArray b = converted_like(*slot.value, state.at(slot.name));
    if (!all(logical_or(a == b, logical_and(isnan(a), isnan(b)))).template item<bool>()) {
      fail<ValueError>("load_state: '{}' and '{}' are tied, but their values differ; the module is unchanged",
                       first->second, slot.name);
    }
  }
}

// A tied weight may be stored under one of its names alone.
template <class Slots>
Fields with_ties(const Slots& slots, Fields state) {
  std::unordered_map<const GpuArray*, GpuArray> given;
  for (const auto& slot : slots) {
    if (state.contains(slot.name)) given.emplace(slot.value, state.at(slot.name));
  }
  for (const auto& slot : slots) {
    if (given.contains(slot.value)) state.emplace(slot.name, given.at(slot.value));
  }
  return state;
}

template <class Slots>
ExpectedShapes shapes_of(const Slots& slots) {
  ExpectedShapes expected;
  for (const auto& slot : slots) expected.emplace_back(slot.name, slot.value->shape());
  return expected;
}

}  // namespace

Buffer::Buffer(const GpuArray& value) : slot_(std::make_shared<GpuArray>(converted_like(value, value))) {}

// Each read has an identity of its own, as a parameter's has.
GpuArray Buffer::value() const { return raw::detached(read_buffer(slot_)); }

void Buffer::assign(const GpuArray& value) const {
  if (value.shape() != slot_->shape()) {
    fail<ShapeError>("assign: the buffer has shape {}, but the value has shape {}", slot_->shape(), value.shape());
  }
  check_fits("assign", *slot_, value);
  write_buffer(slot_, value);
}

Fields Module::state() const {
  Fields state;
  for (const Slot& slot : slots()) state[slot.name] = raw::detached(*slot.value);
  return state;
}

void Module::load_state(const Fields& state) {
  const auto is_saved_in_checkpoint = [&](const Slot& slot) {
    return !state.contains(slot.name) && state.contains("model." + slot.name);
  };
  if (state.contains("random") && std::ranges::any_of(slots(), is_saved_in_checkpoint))
    fail<KeyError>("load_state: these fields are a whole checkpoint; use load_checkpoint(path, model, {{}})");
  load_state(state, {});
}

LoadReport Module::load_state(const Fields& state, const LoadOptions& options) {
  std::vector<Slot> loaded = slots();
  std::vector<std::string> names;
  for (const Slot& slot : loaded) names.push_back(slot.name);
  StateSelection selection(state, names, options);
  std::erase_if(loaded, [&](const Slot& slot) { return selection.skips(slot.name); });
  Fields whole = with_ties(loaded, selection.entries);
  LoadReport& report = selection.report;
  if (!options.strict) {
    for (const Slot& slot : loaded) {
      if (!whole.contains(slot.name)) report.missing.push_back(slot.name);
    }
    std::erase_if(loaded, [&](const Slot& slot) { return !whole.contains(slot.name); });
    for (const std::string& name : report.unexpected) whole.erase(name);
  }
  check_state("load_state: the state does not match the module, which is unchanged:", shapes_of(loaded), whole);
  for (const Slot& slot : loaded) {
    check_fits("load_state", *slot.value, whole.at(slot.name));
    if (slot.parameter && is_tracked(whole.at(slot.name))) {
      fail<TapeError>(
          "load_state: '{}' is tracked by a recording tape, but loading is never recorded; pass it through "
          "stop_gradient, or use nn::Substitute to differentiate through it",
          slot.name);
    }
    report.loaded.push_back(slot.name);
  }
  check_ties(loaded, whole);
  replace_values(loaded, [&](const Slot& slot) { return converted_like(*slot.value, whole.at(slot.name)); });
  return report;
}

void Module::to(Device device) {
  replace_values(slots(), [&](const Slot& slot) { return raw::transfer(*slot.value, device); });
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) fail<DTypeError>("to: parameters must be floating-point, not {}", dtype);
  replace_values(slots(), [&](const Slot& slot) {
    if (!is_floating(slot.value->dtype())) return *slot.value;
    // In a half, a running statistic would stall or overflow.
    const bool is_statistic = !slot.parameter && slot.name.substr(slot.name.rfind('.') + 1).starts_with("running_");
    return raw::cast(*slot.value, is_statistic ? upcast(dtype) : dtype);
  });
}

void soft_update(Module& target, const Module& source, double tau) {
  if (!(tau >= 0 && tau <= 1)) fail<ValueError>("soft_update: tau must be from 0 to 1, not {}", tau);
  const Fields state = source.state();
  check_state("soft_update: the state does not match the module, which is unchanged:", shapes_of(target.slots()),
              state);
  replace_values(target.slots(), [&](const Module::Slot& slot) {
    const GpuArray& own = *slot.value;
    check_fits("soft_update", own, state.at(slot.name));
    GpuArray goal = converted_like(own, state.at(slot.name));
    if (!slot.parameter || tau == 1) return goal;
    if (tau == 0) return own;
    if (is_half(own.dtype())) {
      fail<DTypeError>(
          "soft_update: the target's '{}' is {}, which would round small steps away; keep the target in float32, and "
          "run its forward pass under Autocast",
          slot.name, own.dtype());
    }
    // By a step, a value that has reached its goal stays there exactly, and so does an infinite one. The weighted sum
    // serves where the step overflows.
    const GpuArray step = where(isinf(own), 0, goal - own);
    return where(isinf(step), own * (1 - tau) + std::move(goal) * tau, own + step * tau);
  });
}

}  // namespace weft::nn
