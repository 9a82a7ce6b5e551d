// Recording: the tapes of each thread, and what goes on them.
#include "weft/autodiff/tape.hpp"

#include <algorithm>
#include <mutex>

#include "autodiff/cells.hpp"
#include "autodiff/marks.hpp"
#include "autodiff/op_call.hpp"
#include "autodiff/recording.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/per_thread.hpp"

namespace weft {
namespace {

using detail::Recording;
using detail::Slot;
using detail::Trace;
using detail::untracked;

// The tapes that are recording, on all threads.
struct AllTapes {
  std::mutex& mutex = fork_safe_mutex<AllTapes>();
  std::vector<std::uint64_t> serials;  // ascending
  std::atomic<std::uint64_t> started = 0, oldest = UINT64_MAX;
  std::atomic<std::size_t> count = 0;

  std::uint64_t add() {
    const std::scoped_lock lock(mutex);
    serials.push_back(started++);
    publish();
    return serials.back();
  }
  void remove(std::uint64_t serial) {
    const std::scoped_lock lock(mutex);
    std::erase(serials, serial);
    publish();
  }
  void publish() {
    oldest.store(serials.empty() ? UINT64_MAX : serials.front(), std::memory_order_relaxed);
    count.store(serials.size(), std::memory_order_relaxed);
  }
};

AllTapes& all_tapes() {
  static auto* const tapes = new AllTapes;  // never destroyed, since tapes in static storage may outlive it
  return *tapes;
}

struct ThreadTapes {
  raw::Identity identity = raw::fresh_identity();
  std::vector<std::shared_ptr<Recording>> tapes;  // oldest first
  std::vector<std::uint64_t> horizons;  // ascending; each NoTape scope hides the tapes whose serial is below its own
  // Empty. Growing a list anew at every step, in pages that malloc has handed back, costs small ops a fifth of their
  // time.
  std::vector<detail::Node> spare_nodes;
  std::string (*running_cell)() = nullptr;
  std::string cell;                 // the last that was seen
  std::uint64_t first_of_cell = 0;  // the serial of its first tape

  void note_cell() {
    if (running_cell == nullptr) [[likely]] {
      return;
    }
    if (const std::string now = running_cell(); std::exchange(cell, now) != now) first_of_cell = all_tapes().started;
  }
  std::uint64_t horizon() const { return horizons.empty() ? 0 : horizons.back(); }
  [[gnu::noinline]] void forget(std::size_t tape) { tapes.erase(tapes.begin() + static_cast<std::ptrdiff_t>(tape)); }
};

// The tapes that would see an op now. Stopped ones leave the list here, so a Tape may end anywhere and at any time.
inline std::span<const std::shared_ptr<Recording>> visible_tapes() {
  auto& thread = per_thread<ThreadTapes>();
  std::size_t hidden = 0;
  for (std::size_t i = 0; i < thread.tapes.size();) {
    if (thread.tapes[i]->stopped.load(std::memory_order_relaxed)) [[unlikely]] {
      thread.forget(i);
    } else if (thread.tapes[i++]->serial < thread.horizon()) {
      ++hidden;
    }
  }
  return std::span(thread.tapes).subspan(hidden);
}

bool is_on_visible_tape(raw::Identity identity) {
  for (const auto& tape : visible_tapes()) {
    if (tape->trace->slot_of(identity) != untracked) return true;
  }
  return false;
}

// Appends the inputs' slots, unless the trace tracks none of them.
bool append_inputs(Trace& trace, std::span<const raw::Provenance> inputs) {
  bool any = false;
  for (const auto& input : inputs) any |= trace.input_slots.emplace_back(trace.slot_of(input.identity)) != untracked;
  if (!any) trace.input_slots.resize(trace.input_slots.size() - inputs.size());
  return any;
}

void add_source(Trace& trace, raw::Identity key, Slot slot, const std::optional<Parameter>& parameter,
                const Shape& shape) {
  trace.sources.push_back({key, slot, parameter, shape});
  trace.source_slots[key] = slot;
}

void abandon(Recording& tape) {
  if (tape.stop()) tape.trace.reset();
}

// For an array that has just been made, and that no other thread has seen.
raw::Provenance& provenance_of_new(const GpuArray& x) { return detail::ArrayAccess::handle(x)->provenance; }

void track(Trace& trace, const GpuArray& x, Slot slot, raw::Identity thread) {
  trace.tracked.add(raw::identity(x), slot);
  provenance_of_new(x).thread = thread;
}

bool is_tracked_elsewhere(const raw::Provenance& array) {
  return array.thread != 0 && array.thread != per_thread<ThreadTapes>().identity;
}

// Marks `outputs` with `marks`, with the marks of the inputs, and with the inputs that other threads track.
void pass_marks(std::span<const raw::Provenance> inputs, std::span<const GpuArray> outputs,
                std::vector<detail::Mark> marks = {}) {
  const auto& thread = per_thread<ThreadTapes>();
  // NoTape makes constants for every thread. The list of tapes must stay as it is, since `record` is walking it.
  if (!thread.horizons.empty() && (thread.tapes.empty() || thread.tapes.back()->serial < thread.horizon())) return;
  for (const raw::Provenance& input : inputs) {
    if (input.marks) marks.insert(marks.end(), input.marks->list.begin(), input.marks->list.end());
    if (is_tracked_elsewhere(input)) marks.push_back({input.identity, thread.identity, all_tapes().started});
  }
  const auto collected = detail::collect_marks(std::move(marks), all_tapes().oldest);
  for (const GpuArray& output : outputs) {
    if (is_floating(output.dtype())) provenance_of_new(output).marks = collected;
  }
}

bool has_marks_to_pass(const raw::Provenance& array) { return array.marks != nullptr || is_tracked_elsewhere(array); }

}  // namespace

bool Recording::stop() {
  if (stopped.exchange(true)) return false;
  all_tapes().remove(serial);
  return true;
}

void Trace::note_if_hidden(Identity identity) {
  // A probe among the hidden traces takes its own note as it is asked.
  bool seen = false;
  for (const auto& trace : hidden) {
    const std::size_t before = trace->sightings.size();
    seen |= trace->slot_of(identity) != untracked || trace->sightings.size() > before;
  }
  if (seen) sightings.push_back(identity);
}

void detail::recycle_nodes(Trace& trace) {
  constexpr std::size_t most_nodes = 1 << 15;  // 5 MB
  auto& spare = per_thread<ThreadTapes>().spare_nodes;
  trace.nodes.clear();
  if (trace.nodes.capacity() > spare.capacity() && trace.nodes.capacity() <= most_nodes) spare.swap(trace.nodes);
}

std::vector<std::shared_ptr<Trace>> detail::visible_traces() {
  std::vector<std::shared_ptr<Trace>> traces;
  for (const auto& tape : visible_tapes()) traces.push_back(tape->trace);
  return traces;
}

bool is_tracked(const raw::Provenance& array) { return array.thread != 0 && is_on_visible_tape(array.identity); }

bool needs_record(const GpuArray& x) { return is_tracked(x) || has_marks_to_pass(raw::provenance(x)); }

GpuArray renamed(const GpuArray& x) {
  return recorded(x, raw::detached(x), [](GpuArray gradient) { return gradient; });
}

GpuArray constant_in(raw::Identity source, GpuArray value) {
  if (!is_on_visible_tape(source) || !is_floating(value.dtype())) return value;
  const std::array inputs{raw::provenance(value), raw::Provenance{source}};
  value = raw::detached(std::move(value));
  record(inputs, {&value, 1}, [](Step& step) { step.give(0, step.take()); });
  return value;
}

GpuArray saved(const GpuArray& x) {
  return raw::is_foreign(x) ? recorded(x, raw::owned(x), [](GpuArray gradient) { return gradient; }) : x;
}

Arrays saved(Arrays arrays) {
  for (GpuArray& x : arrays) x = saved(x);
  return arrays;
}

GpuArray marked(const GpuArray& x, raw::Identity call) {
  GpuArray value = raw::detached(x);
  if (is_tracked(x)) pass_marks({}, {&value, 1}, {{raw::identity(x), call, all_tapes().started, true}});
  return value;
}

GpuArray passed_through(const GpuArray& x) {
  // A probe speaks for the tapes behind it, so nothing needs hiding from those.
  const auto tapes = visible_tapes();
  const bool hides =
      !per_thread<ThreadTapes>().horizons.empty() && (tapes.empty() || tapes.front()->trace->hidden.empty());
  return hides ? renamed(x) : x;
}

void record(std::span<const raw::Provenance> inputs, std::span<const GpuArray> outputs, Rule rule) {
  const auto tapes = visible_tapes();
  const raw::Identity thread = tapes.empty() ? 0 : tapes.front()->thread;  // spares most ops a thread-local read
  for (const raw::Provenance& input : inputs) {
    if (input.marks == nullptr && (input.thread == thread || !is_tracked_elsewhere(input))) continue;
    pass_marks(inputs, outputs);
    break;
  }
  for (const auto& tape : tapes) {
    Trace& trace = *tape->trace;
    if (!append_inputs(trace, inputs)) continue;
    Slot slot = trace.slots;
    trace.slots += std::ssize(outputs);
    const OpCall* call = OpCall::current();
    trace.nodes.push_back({.first_input = trace.input_slots.size() - inputs.size(),
                           .inputs = inputs.size(),
                           .first_output = slot,
                           .outputs = std::ssize(outputs),
                           .rule = {},
                           .op = call == nullptr ? "view" : call->op(),
                           .route = call == nullptr ? Route::kernel : call->route(),
                           .shape = outputs.empty() ? Shape() : outputs.front().shape()});
    if (tape == tapes.back()) {
      trace.nodes.back().rule.swap(rule);
    } else {
      trace.nodes.back().rule = rule;
    }
    for (const GpuArray& output : outputs) {
      if (is_floating(output.dtype())) track(trace, output, slot, tape->thread);
      ++slot;
    }
  }
}

void record(std::span<const GpuArray> inputs, std::span<const GpuArray> outputs, Rule rule) {
  std::vector<raw::Provenance> provenances(inputs.size());
  std::transform(inputs.begin(), inputs.end(), provenances.begin(), raw::provenance);
  record(provenances, outputs, std::move(rule));
}

void record_read(const Parameter& parameter, const GpuArray& value) {
  if (parameter.frozen()) return;
  const raw::Identity key = detail::key_of(parameter);
  for (const auto& tape : visible_tapes()) {
    if (!tape->is_users) continue;
    Trace& trace = *tape->trace;
    if (!trace.source_slots.contains(key)) add_source(trace, key, trace.slots++, parameter, value.shape());
    track(trace, value, trace.source_slots[key], tape->thread);
  }
  if (const auto& thread = per_thread<ThreadTapes>(); all_tapes().count > thread.tapes.size()) [[unlikely]] {
    pass_marks({}, {&value, 1}, {{key, thread.identity, all_tapes().started}});
  }
}

Tape::Tape(const TapeOptions& options) : recording_(std::make_shared<Recording>()) {
  auto& thread = per_thread<ThreadTapes>();
  thread.note_cell();
  recording_->thread = thread.identity;
  recording_->persistent = options.persistent;
  recording_->trace->nodes.swap(thread.spare_nodes);
  thread.tapes.reserve(thread.tapes.size() + 1);  // so that nothing fails once the tape is listed
  recording_->serial = all_tapes().add();
  thread.tapes.push_back(recording_);
}

Tape::~Tape() {
  recording_->stop();
  if (recording_->thread == per_thread<ThreadTapes>().identity) recording_->trace.reset();
}

GpuArray Tape::watch(const GpuArray& value) {
  if (recording_->stopped) fail<TapeError>("watch: this tape has stopped recording; start a new Tape");
  if (!is_floating(value.dtype())) {
    fail<DTypeError>("watch: only float32 and float64 arrays have gradients, not {}", value.dtype());
  }
  const OpCall call("watch");
  GpuArray watched = renamed(value);
  Trace& trace = *recording_->trace;
  const raw::Identity identity = raw::identity(watched);
  if (trace.tracked.find(identity) == untracked) track(trace, watched, trace.slots++, recording_->thread);
  add_source(trace, identity, trace.tracked.find(identity), std::nullopt, value.shape());
  return watched;
}

NoTape::NoTape() : horizon_(all_tapes().started) { per_thread<ThreadTapes>().horizons.push_back(horizon_); }

NoTape::~NoTape() {
  auto& horizons = per_thread<ThreadTapes>().horizons;
  if (const auto own = std::find(horizons.begin(), horizons.end(), horizon_); own != horizons.end())
    horizons.erase(own);
}

int recording_tapes() { return static_cast<int>(visible_tapes().size()); }

void stop_all_tapes() {
  for (const auto& tape : std::exchange(per_thread<ThreadTapes>().tapes, {})) abandon(*tape);
}

void follow_cells(std::string (*running_cell)()) {
  per_thread<ThreadTapes>().running_cell = running_cell;
  per_thread<ThreadTapes>().first_of_cell = 0;
}

void stop_tapes_of_earlier_cells() {
  auto& thread = per_thread<ThreadTapes>();
  thread.note_cell();
  // Freeing a tape's rules can run any code, so this walks a copy of the list.
  for (const auto& tape : std::vector(thread.tapes)) {
    if (tape->serial >= thread.horizon() && tape->serial < thread.first_of_cell) abandon(*tape);
  }
}

}  // namespace weft
