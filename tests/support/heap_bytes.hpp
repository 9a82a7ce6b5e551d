#pragma once

#include <malloc.h>

#include "weft/base/dtype.hpp"

namespace weft::test {

// What malloc has handed out. It is constant under a sanitizer, which has a heap of its own.
inline Index heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<Index>(heap.uordblks + heap.hblkhd);
}

}  // namespace weft::test
