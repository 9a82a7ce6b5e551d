// How an op puts itself on the tapes that are recording.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <span>

#include "array/raw.hpp"
#include "base/export.hpp"
#include "weft/autodiff/parameter.hpp"

namespace weft {

// A node's turn in a backward pass. Inputs and outputs are numbered as they were recorded.
class Step {
 public:
  // Whether any gradient has reached this output. For an op with one output it has.
  virtual bool reached(std::size_t output) const = 0;
  // That gradient. It can be taken once, so that the rule may reuse its storage.
  virtual GpuArray take(std::size_t output) = 0;
  GpuArray take() { return take(0); }

  // Whether anybody asked for something that depends on this input's gradient. For an op with one input they did.
  virtual bool needs(std::size_t input) const = 0;
  virtual void give(std::size_t input, GpuArray gradient) = 0;
  // Gives the gradient of one slice of an input of shape `whole`. The rest is zero, and costs nothing.
  virtual void give_slice(std::size_t input, const Shape& whole, const raw::Slice& slice, GpuArray gradient) = 0;

 protected:
  ~Step() = default;
};

// A rule captures what it reads, and is written in public ops so that it can be differentiated in turn.
using Rule = std::function<void(Step&)>;

// Whether a tape that is recording this thread's ops tracks the array.
WEFT_EXPORT bool is_tracked(const raw::Provenance& array);
inline bool is_tracked(const GpuArray& x) { return is_tracked(raw::provenance(x)); }
template <class List>
bool is_any_tracked(const List& arrays) {
  return std::any_of(arrays.begin(), arrays.end(), [](const auto& x) { return is_tracked(x); });
}

// Whether an op on `x` must call `record`: if `x` is tracked, or has marks to pass on (see marks.hpp).
bool needs_record(const GpuArray& x);
inline bool any_needs_record(std::span<const GpuArray> arrays) {
  return std::any_of(arrays.begin(), arrays.end(), needs_record);
}

// Adds a node to each recording tape that tracks any input. The outputs must be new arrays.
void record(std::span<const raw::Provenance> inputs, std::span<const GpuArray> outputs, Rule rule);
void record(std::span<const GpuArray> inputs, std::span<const GpuArray> outputs, Rule rule);

// For an op of one input and one output. `rule` maps the output's gradient to the input's.
template <class UnaryRule>
void record(const raw::Provenance& input, const GpuArray& output, UnaryRule rule) {
  record({&input, 1}, {&output, 1}, [rule = std::move(rule)](Step& step) { step.give(0, rule(step.take())); });
}

template <class UnaryRule>
GpuArray recorded(const GpuArray& input, GpuArray output, UnaryRule rule) {
  if (needs_record(input)) record(raw::provenance(input), output, std::move(rule));
  return output;
}

// The same value under a fresh identity, through which gradients still pass.
GpuArray renamed(const GpuArray& x);

// `value`, tracked by the tapes that track `source`, in which its derivative is known to be zero.
GpuArray constant_in(raw::Identity source, GpuArray value);

// `x` as a rule may keep it. Wrapped memory can change before the backward pass, so that is copied.
GpuArray saved(const GpuArray& x);
Arrays saved(Arrays arrays);

// `x` as a custom op's forward function gets it: untracked, and marked with `x` if that is tracked.
GpuArray marked(const GpuArray& x, raw::Identity call);

// The result of an op that has nothing to do. It is `x` itself, unless a NoTape scope must hide it from some tape.
GpuArray passed_through(const GpuArray& x);

// Tells the recording tapes that `value` was read from `parameter`.
void record_read(const Parameter& parameter, const GpuArray& value);

}  // namespace weft
