#include "autodiff/marks.hpp"

#include <algorithm>

#include "autodiff/recording.hpp"
#include "base/fail.hpp"

namespace weft::detail {

Identity this_thread() {
  Identity& thread = thread_context().thread;
  if (thread == 0) thread = raw::fresh_identity();
  return thread;
}

std::vector<Mark> marks_from(std::span<const GpuArray> inputs) {
  std::vector<Mark> marks;
  for (const GpuArray& x : inputs) {
    const Provenance& input = raw::provenance(x);
    if (input.marks) marks.insert(marks.end(), input.marks->list.begin(), input.marks->list.end());
    if (input.thread != 0 && input.thread != this_thread())
      marks.push_back({input.identity, this_thread(), next_serial()});
  }
  return marks;
}

void add_marks(const GpuArray& x, std::vector<Mark> marks) {
  const ThreadContext& context = thread_context();
  const bool is_under_no_tape =
      std::ranges::count(context.hidden, 0, &SerialRange::first) > 0 &&
      std::ranges::none_of(context.tapes, [&](const auto& tape) { return tape->is_visible(context); });
  if (marks.empty() || !is_floating(x.dtype()) || is_under_no_tape) return;
  std::ranges::sort(marks);
  Marks kept;
  for (const Mark& mark : marks) {
    if (mark.time <= oldest_tape()) continue;
    const bool repeats =
        !kept.list.empty() && kept.list.back().source == mark.source && kept.list.back().reader == mark.reader;
    (repeats ? kept.list.back() : kept.list.emplace_back()) = mark;
  }
  if (!kept.list.empty()) raw::provenance_of_new(x).marks = std::make_shared<const Marks>(std::move(kept));
}

std::unordered_set<Identity> check_marks(const Recording& tape, const Arrays& outputs) {
  std::unordered_set<Identity> unknown;
  for (const GpuArray& output : outputs) {
    const auto& marks = raw::provenance(output).marks;
    if (marks == nullptr) continue;
    for (const Mark& mark : marks->list) {
      if (mark.time <= tape.serial || mark.reader == tape.thread) continue;
      if (tape.source_slots.contains(mark.source) || tape.tracked.find(mark.source) != untracked)
        fail_marked(mark.in_custom_op);
      unknown.insert(mark.source);
    }
  }
  return unknown;
}

void fail_marked(bool in_custom_op) {
  fail<TapeError>("gradients: the result depends on an array that {}, or pass it through stop_gradient",
                  in_custom_op ? "a custom op's forward function kept on the side, which no tape follows; return that "
                                 "array as a further output"
                               : "another thread computed from a source, which this tape could not see; compute that "
                                 "array on the tape's thread");
}

}  // namespace weft::detail
