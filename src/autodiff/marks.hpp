// A tape sees only its own thread's ops, and none inside a custom op. An array that is computed from a source in either
// place is marked with that source, and passes its marks on. A tape refuses a result that bears one of its sources as
// a mark, since part of the gradient would be missing.
//
// A graph's field and a pipeline's stage read a parameter before the tape that is meant to train it starts. Their marks
// hold for every later tape.
#pragma once

#include <compare>
#include <span>
#include <unordered_set>
#include <vector>

#include "array/thread_context.hpp"

namespace weft::detail {

struct Mark {
  enum class Cause { thread, custom_op, stage, field };

  Identity source;  // a tracked array, a parameter or a forward-mode tape
  Identity reader;  // the thread that read the source, and whose own tapes saw that; a call of a custom op; or 0
  Serial time;      // to the tapes from this one on, the marked array is a constant
  Cause cause = Cause::thread;

  static Mark permanent(Identity parameter, Cause cause) { return {parameter, 0, UINT64_MAX, cause}; }
  bool is_permanent() const { return reader == 0; }
  auto operator<=>(const Mark&) const = default;
};

struct Marks {
  std::vector<Mark> list;  // ascending, with the latest time for each source and reader
};

// The identity of this thread.
Identity this_thread();

// Whether a NoTape scope hides all of this thread's tapes.
bool is_under_no_tape();

// The marks for what `reader` computes from a tracked array, where its tapes cannot see.
std::vector<Mark> marks_of_read(const GpuArray& tracked, Identity reader, Mark::Cause cause);
// The marks of the inputs, and those of reading each input that another thread tracks.
std::vector<Mark> marks_from(std::span<const GpuArray> inputs);
// For an array that has just been made. NoTape makes constants for every thread, so under it this does nothing.
void add_marks(const GpuArray& x, std::vector<Mark> marks);
// `x`, with a permanent mark if it was converted from a Parameter that no tape saw being read.
GpuArray marked_as_field(const GpuArray& x);

// TapeError if an output bears one of the tape's sources. Returns the sources of the marks that the tape does not know.
std::unordered_set<Identity> check_marks(const Recording& tape, const Arrays& outputs);
[[noreturn]] void fail_marked(bool in_custom_op);

}  // namespace weft::detail
