#include "weft/array/random.hpp"

#include <unistd.h>

#include <mutex>

#include "array/random_stream.hpp"
#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "kernels/indexing.hpp"
#include "kernels/random.hpp"

namespace weft {
namespace {

// Until it is seeded itself, each thread draws from a stretch of its own in the stream of the latest seed.
constexpr std::uint64_t draws_of_a_thread = std::uint64_t{1} << 40;
kernels::RandomKey unclaimed;

GpuArray draw_floats(const char* op, decltype(&kernels::RandomKernels::uniform) kernel, const Shape& shape, DType dtype,
                     Device device) {
  if (!is_floating(dtype)) fail<DTypeError>("{}: the dtype must be float32 or float64, not {}", op, dtype);
  GpuArray x = raw::empty(op, shape, dtype, device);
  const kernels::RandomKey key = next_random_key();
  if (x.size() > 0) (raw::backend(x).random.*kernel)(dtype, key, x.size(), raw::data(x));
  return x;
}

}  // namespace

kernels::RandomKey& random_stream() {
  thread_local kernels::RandomKey stream = [] {
    const std::lock_guard lock(fork_safe_mutex<kernels::RandomKey>());
    const kernels::RandomKey own = unclaimed;
    unclaimed.draw += draws_of_a_thread;
    return own;
  }();
  return stream;
}

void seed(std::uint64_t value) {
  random_stream() = {.seed = value, .draw = 0};
  const std::lock_guard lock(fork_safe_mutex<kernels::RandomKey>());
  unclaimed.seed = value;
  // A worker that seeds itself must not make the next worker repeat its earlier draws.
  if (gettid() == getpid()) unclaimed.draw = draws_of_a_thread;
}

GpuArray rand(const Shape& shape, DType dtype, Device device) {
  return draw_floats("rand", &kernels::RandomKernels::uniform, shape, dtype, device);
}

GpuArray randn(const Shape& shape, DType dtype, Device device) {
  return draw_floats("randn", &kernels::RandomKernels::normal, shape, dtype, device);
}

GpuArray randint(Index low, Index high, const Shape& shape, Device device) {
  if (low >= high) fail<ValueError>("randint: low must be below high, but they are {} and {}", low, high);
  GpuArray x = raw::empty("randint", shape, DType::int64, device);
  const kernels::UniformInteger range{low, static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low)};
  const kernels::RandomKey key = next_random_key();
  if (x.size() > 0) raw::backend(x).random.integers(range, key, x.size(), raw::data<Index>(x));
  raw::set_bounds(x, raw::Bounds{low, high - 1});
  return x;
}

GpuArray randperm(Index count, Device device) {
  if (count < 0) fail<ValueError>("randperm: the count must be at least 0, not {}", count);
  const GpuArray keys = randint(INT64_MIN, INT64_MAX, {count}, device);
  GpuArray order = raw::empty_like(keys);
  if (count > 0)
    raw::backend(keys).indexing.argsort(DType::int64, 1, count, false, raw::data(keys), raw::data<Index>(order));
  raw::set_bounds(order, raw::Bounds{0, count - 1});
  return order;
}

}  // namespace weft
