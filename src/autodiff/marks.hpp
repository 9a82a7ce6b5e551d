// A tape sees only its own thread's ops, and none inside a custom op. An array that is computed from a source in either
// place is marked with that source, and passes its marks on. A tape refuses a result that bears one of its sources as
// a mark, since part of the gradient would be missing.
#pragma once

#include <compare>
#include <span>
#include <unordered_set>
#include <vector>

#include "array/thread_context.hpp"

namespace weft::detail {

struct Mark {
  Identity source;  // a tracked array or a parameter
  Identity reader;  // the thread that read the source, and whose own tapes saw that; or a call of a custom op
  Serial time;      // to the tapes from this one on, the marked array is a constant
  bool in_custom_op = false;

  auto operator<=>(const Mark&) const = default;
};

struct Marks {
  std::vector<Mark> list;  // ascending, with the latest time for each source and reader
};

// The identity of this thread.
Identity this_thread();

// The marks of the inputs, and one for each input that another thread tracks.
std::vector<Mark> marks_from(std::span<const GpuArray> inputs);
// For an array that has just been made. NoTape makes constants for every thread, so under it this does nothing.
void add_marks(const GpuArray& x, std::vector<Mark> marks);

// TapeError if an output bears one of the tape's sources. Returns the sources of the marks that the tape does not know.
std::unordered_set<Identity> check_marks(const Recording& tape, const Arrays& outputs);
[[noreturn]] void fail_marked(bool in_custom_op);

}  // namespace weft::detail
