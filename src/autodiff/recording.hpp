// What a tape holds: a flat list of nodes over numbered slots, one slot for each value that it tracks.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "autodiff/record.hpp"
#include "autodiff/slot_table.hpp"
#include "weft/autodiff/routes.hpp"
#include "weft/autodiff/tape.hpp"

namespace weft::detail {

struct Node {
  std::size_t first_input, inputs;  // within Trace::input_slots
  Slot first_output, outputs;
  Rule rule;
  const char* op;
  Route route;
  Shape shape;  // of the first output
};

// Sources are known by the identity of a watched array, or of a parameter's slot.
Identity key_of(const Parameter& parameter);

// A watched array, or a parameter that was read.
struct TapeSource {
  Identity key;
  Slot slot;
  std::optional<Parameter> parameter;
  Shape shape;
};

struct Trace {
  std::vector<Node> nodes;
  std::vector<Slot> input_slots;
  std::vector<TapeSource> sources;
  std::unordered_map<Identity, Slot> source_slots;
  Slot slots = 0;
  SlotTable tracked;

  // A probe tracks nothing. It notes which of the arrays that ops read are tracked by the traces that it hides.
  std::vector<std::shared_ptr<Trace>> hidden;
  std::vector<Identity> sightings;

  Slot slot_of(Identity identity) {
    const Slot slot = tracked.find(identity);
    if (slot == untracked && !hidden.empty()) note_if_hidden(identity);
    return slot;
  }
  void note_if_hidden(Identity identity);
};

// Empties the list of nodes, and leaves its memory to this thread's next tape.
void recycle_nodes(Trace& trace);

// The traces of the tapes that would see an op now.
std::vector<std::shared_ptr<Trace>> visible_traces();

class Recording {
 public:
  // Ends the recording, from any thread. False if it had ended.
  bool stop();

  std::uint64_t serial = 0;  // the tapes of all threads are numbered as they start
  Identity thread = 0;
  Identity first_unseen = UINT64_MAX;  // of the arrays that were made after the first differentiation
  bool persistent = false;
  bool is_users = true;  // rather than a transform's
  std::atomic<bool> stopped = false;
  std::shared_ptr<Trace> trace = std::make_shared<Trace>();  // null once the tape cannot be differentiated any more
};

struct TapeAccess {
  // The tape of a transform watches no parameter, and takes a function that is constant.
  static void use_for_transform(Tape& tape) { tape.recording_->is_users = false; }
  static Trace& trace(Tape& tape) { return *tape.recording_->trace; }
  // Ends the recording for a caller that walks the trace itself.
  static void stop(Tape& tape) { tape.recording_->stop(); }
  // Other values for the model's parameters. What it refuses to give, they refuse too.
  static Gradients with_values(const Gradients& model, const Arrays& of_parameters);
};

// Walks the nodes backwards, from the cotangents of `outputs` to the slots in `wanted`. Returns the gradient of each,
// where one arrives. With `release`, each rule is freed as it is passed.
std::vector<std::optional<GpuArray>> walk_backward(Trace& trace, const Arrays& outputs, const Arrays& cotangents,
                                                   const std::vector<Slot>& wanted, bool release);

}  // namespace weft::detail
