// A tape sees only its own thread's ops, and none inside a custom op. An array that is computed from a source in either
// place is marked with that source, and passes its marks on. A tape refuses a result that bears one of its sources as
// a mark, since part of the gradient would be missing.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "weft/array/gpu_array.hpp"

namespace weft::detail {

struct Mark {
  Identity source;     // a tracked array or a parameter
  Identity thread;     // that read the source, and whose own tapes saw that; or a call of a custom op
  std::uint64_t time;  // the number of tapes that had started. To later ones the marked array is a constant
  bool in_custom_op = false;

  auto operator<=>(const Mark&) const = default;
};

struct Marks {
  std::vector<Mark> list;  // ascending, with the latest time for each source and thread
};

// All of `marks` that concern a tape whose serial is `oldest` or more. Null if there are none.
std::shared_ptr<const Marks> collect_marks(std::vector<Mark> marks, std::uint64_t oldest);

}  // namespace weft::detail
