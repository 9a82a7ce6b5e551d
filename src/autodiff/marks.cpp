#include "autodiff/marks.hpp"

#include <algorithm>

#include "autodiff/recording.hpp"
#include "base/fail.hpp"

namespace weft::detail {
namespace {

// A forward-mode tape keeps no list of its arrays, so marks name the tape itself. No identity gets this high.
Identity key_of_forward_tape(Serial tape) { return ~tape; }

}  // namespace

Identity this_thread() {
  Identity& thread = thread_context().thread;
  if (thread == 0) thread = raw::fresh_identity();
  return thread;
}

bool is_under_no_tape() {
  const ThreadContext& context = thread_context();
  return std::ranges::count(context.hidden, 0, &SerialRange::first) > 0 &&
         std::ranges::none_of(context.tapes, [&](const auto& tape) { return tape->is_visible(context); });
}

std::vector<Mark> marks_of_read(const GpuArray& tracked, Identity reader, Mark::Cause cause) {
  const Serial now = next_serial();
  std::vector<Mark> marks{{raw::identity(tracked), reader, now, cause}};
  for (const Tangent* each = raw::provenance(tracked).tangent.get(); each != nullptr; each = each->next.get())
    marks.push_back({key_of_forward_tape(each->tape), reader, now, cause});
  return marks;
}

std::vector<Mark> marks_from(std::span<const GpuArray> inputs) {
  std::vector<Mark> marks;
  for (const GpuArray& x : inputs) {
    const Provenance& input = raw::provenance(x);
    if (input.marks) marks.insert(marks.end(), input.marks->list.begin(), input.marks->list.end());
    if (input.thread == 0 || input.thread == this_thread()) continue;
    const std::vector<Mark> read = marks_of_read(x, this_thread(), Mark::Cause::thread);
    marks.insert(marks.end(), read.begin(), read.end());
  }
  return marks;
}

void add_marks(const GpuArray& x, std::vector<Mark> marks) {
  if (marks.empty() || !is_floating(x.dtype()) || is_under_no_tape()) return;
  std::ranges::sort(marks);
  Marks kept;
  for (const Mark& mark : marks) {
    if (!mark.is_permanent() && mark.time <= oldest_tape()) continue;
    const bool repeats =
        !kept.list.empty() && kept.list.back().source == mark.source && kept.list.back().reader == mark.reader;
    (repeats ? kept.list.back() : kept.list.emplace_back()) = mark;
  }
  if (!kept.list.empty()) raw::provenance_of_new(x).marks = std::make_shared<const Marks>(std::move(kept));
}

GpuArray marked_as_field(const GpuArray& x) {
  const Provenance& given = raw::provenance(x);
  if (given.parameter == 0 || given.thread != 0) return x;
  std::vector<Mark> marks = marks_from({&x, 1});
  marks.push_back(Mark::permanent(given.parameter, Mark::Cause::field));
  GpuArray field = raw::detached(x);
  raw::provenance_of_new(field).parameter = given.parameter;
  add_marks(field, std::move(marks));
  return field;
}

std::unordered_set<Identity> check_marks(const Recording& tape, const Arrays& outputs) {
  std::unordered_set<Identity> unknown;
  for (const GpuArray& output : outputs) {
    const auto& marks = raw::provenance(output).marks;
    if (marks == nullptr) continue;
    for (const Mark& mark : marks->list) {
      if (mark.time <= tape.serial || mark.reader == tape.thread) continue;
      const bool is_known = tape.source_numbers.contains(mark.source) || tape.tracked.find(mark.source) != untracked ||
                            mark.source == key_of_forward_tape(tape.serial);
      if (!is_known) {
        unknown.insert(mark.source);
      } else if (mark.cause != Mark::Cause::stage) {  // a stage may make targets with the model that is being trained
        fail_marked(mark.cause == Mark::Cause::custom_op);
      }
    }
  }
  return unknown;
}

void fail_marked(bool in_custom_op) {
  fail<TapeError>(
      "gradients: the result depends on an array that {}, or pass it through stop_gradient",
      in_custom_op ? "a custom op's forward function kept on the side, which no tape follows; return that "
                     "array as a further output"
                   : "another thread computed from a source, or that a graph's field or a pipeline's stage took from a "
                     "Parameter before the tape began; compute that array on the tape's thread while it records");
}

}  // namespace weft::detail
