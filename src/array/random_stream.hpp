#pragma once

#include <utility>

#include "base/export.hpp"
#include "kernels/philox.hpp"

namespace weft {

// This thread's stream: the key of its next draw.
WEFT_EXPORT kernels::RandomKey& random_stream();

inline kernels::RandomKey next_random_key() {
  kernels::RandomKey& stream = random_stream();
  return {stream.seed, stream.draw++};
}

// A scope that draws from an earlier state of the stream, and then leaves the stream as it found it.
class RandomReplay {
 public:
  explicit RandomReplay(kernels::RandomKey earlier) : present_(std::exchange(random_stream(), earlier)) {}
  RandomReplay(const RandomReplay&) = delete;
  RandomReplay& operator=(const RandomReplay&) = delete;
  ~RandomReplay() { random_stream() = present_; }

 private:
  kernels::RandomKey present_;
};

}  // namespace weft
