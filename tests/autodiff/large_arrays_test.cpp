// Arrays of more than 2^31 bytes. Element i holds i % 251, so an offset that wraps around reads another value.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>

#include "emulator/counters.hpp"
#include "support/programs.hpp"
#include "support/test.hpp"
#include "weft/array/buffers.hpp"

namespace weft::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Positions = std::vector<Index>;

constexpr Index period = 251, two_to_31 = Index{1} << 31;
constexpr Index row_count = (1 << 15) + 3, row_length = (1 << 16) + 1, element_count = row_count * row_length;
static_assert(element_count > two_to_31 + 3 * row_length);

Values elements_at(const Positions& positions) {
  Values found;
  for (const Index position : positions) found.push_back(static_cast<double>(position % period));
  return found;
}

// Of the elements before this one.
Index sum_before(Index position) {
  const Index rest = position % period;
  return position / period * (period * (period - 1) / 2) + rest * (rest - 1) / 2;
}

// Rows of the large array, or their mirror images.
class PatternRows {
 public:
  explicit PatternRows(bool mirrored = false) : mirrored_(mirrored) {
    for (Index i = 0; i < row_length + period; ++i) pattern_.push_back(i % period);
    if (mirrored) std::reverse(pattern_.begin(), pattern_.end());
  }

  const std::uint8_t* operator[](Index row) const {
    const Index phase = row * row_length % period;
    return pattern_.data() + (mirrored_ ? period - phase : phase);
  }

 private:
  bool mirrored_;
  Bytes pattern_;
};

// Whether the array holds all the rows: the first at element `first`, and each `stride` elements after the one before.
testing::AssertionResult has_rows(const GpuArray& x, const PatternRows& rows, Index first, Index stride) {
  const GpuArray on_host = x.to(Device::cpu());
  const auto* elements = data_of<std::uint8_t>(on_host);
  for (Index row = 0; row < row_count; ++row) {
    if (std::memcmp(elements + first + row * stride, rows[row], row_length) != 0) {
      return testing::AssertionFailure() << "row " << row << " differs";
    }
  }
  return testing::AssertionSuccess();
}

Index available_bytes() {
  std::ifstream table("/proc/meminfo");
  Index kibibytes = 0;
  for (std::string word; table >> word;) {
    if (word == "MemAvailable:") table >> kibibytes;
  }
  return kibibytes * 1024;
}

void with_large_array(const std::function<void(const GpuArray&)>& check) {
  SKIP_UNLESS_SLOW_TESTS();
  if (on_gpu() && emulator::is_loaded()) GTEST_SKIP() << "too large for the emulated GPU";
  if (available_bytes() < 4 * two_to_31) GTEST_SKIP() << "needs 8 GiB of free memory";
  const auto fill = [rows = PatternRows()](void* elements) {
    for (Index row = 0; row < row_count; ++row) {
      std::memcpy(static_cast<std::uint8_t*>(elements) + row * row_length, rows[row], row_length);
    }
  };
  check(make_array({row_count, row_length}, DType::uint8, Device::cpu(), fill).to(default_device()));
  for (const Device device : {Device::cpu(), default_device()}) release_cached_memory(device);
}

DEVICE_TEST(LargeArrays, Cat) {
  with_large_array([](const GpuArray& x) {
    const GpuArray mark = full({1}, 255, DType::uint8), column = broadcast_to(mark, {row_count, 1});
    for (const Route route : both_routes) {
      TRACE(route_name(route));
      const OnRoute scope(route);
      GpuArray joined = cat({mark, flatten(x), mark}, 0);
      ASSERT_EQ(joined.shape(), Shape({element_count + 2}));
      EXPECT_TRUE(has_rows(joined, PatternRows(), 1, row_length));
      EXPECT_TRUE(holds(joined[Range(0, element_count + 2, element_count + 1)], {2}, {255, 255}));
      for (const bool mirrored : {false, true}) {
        joined = {};
        joined = cat({mirrored ? flip(x, 1) : x, column}, 1);
        ASSERT_EQ(joined.shape(), Shape({row_count, row_length + 1}));
        EXPECT_TRUE(has_rows(joined, PatternRows(mirrored), 0, row_length + 1));
        EXPECT_TRUE(same(select(joined, 1, row_length), flatten(column)));
      }
    }
  });
}

DEVICE_TEST(LargeArrays, Gather) {
  with_large_array([](const GpuArray& x) {
    const Positions far{element_count - 1, two_to_31, two_to_31 - 1, 0, two_to_31 + 1};
    const GpuArray upwards = flip(arange(row_count), 0), leftwards = flip(arange(row_length), 0);
    for (const Route route : both_routes) {
      TRACE(route_name(route));
      const OnRoute scope(route);
      EXPECT_TRUE(holds(gather(flatten(x), array(far)), {5}, elements_at(far)));
      EXPECT_ERROR(IndexError, gather(flatten(x), array({element_count})), std::to_string(element_count));
      EXPECT_TRUE(has_rows(gather(x, upwards), PatternRows(), element_count - row_length, -row_length));
    }
    EXPECT_TRUE(has_rows(gather(flip(x, {0, 1}), upwards), PatternRows(true), 0, row_length));
    EXPECT_TRUE(has_rows(gather(x, leftwards, 1), PatternRows(true), 0, row_length));
  });
}

DEVICE_TEST(LargeArrays, Sum) {
  with_large_array([](const GpuArray& x) {
    Positions of_rows, of_columns;
    for (Index row = 0; row < row_count; ++row) {
      of_rows.push_back(sum_before((row + 1) * row_length) - sum_before(row * row_length));
    }
    for (Index column = 0; column < row_length; ++column) {
      Index total = column < period ? 0 : of_columns[column - period];
      for (Index row = 0; column < period && row < row_count; ++row) total += (row * row_length + column) % period;
      of_columns.push_back(total);
    }
    EXPECT_EQ(sum(x).item<Index>(), sum_before(element_count));
    EXPECT_TRUE(sum(x, 0).to_vector<Index>() == of_columns);
    EXPECT_TRUE(sum(x, 1).to_vector<Index>() == of_rows);
    EXPECT_TRUE(sum(flip(x, 1), 1).to_vector<Index>() == of_rows);
    EXPECT_EQ(sum(flip(flatten(x), 0)).item<Index>(), sum_before(element_count));
  });
}

// This one is quick, since pages that nobody touches cost nothing.
CPU_TEST(LargeArrays, ViewsReachBeyond32Bits) {
  constexpr Index stride = two_to_31 + 5, bytes = 3 * stride;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) GTEST_SKIP() << "needs 6 GiB of address space";
  const std::shared_ptr<void> owner(pages, [](void* first) { munmap(first, bytes); });
  auto* elements = static_cast<std::uint8_t*>(pages);
  for (Index row = 0; row < 3; ++row) std::iota(elements + row * stride, elements + row * stride + 2, 1 + 2 * row);

  const GpuArray x = wrap(elements, {3, stride}), edge = slice(x, 1, 0, 2);
  for (const Route route : both_routes) {
    TRACE(route_name(route));
    const OnRoute scope(route);
    EXPECT_TRUE(holds(gather(flatten(x), array({2 * stride + 1, stride, Index{1}})), {3}, {6, 3, 2}));
    EXPECT_TRUE(holds(gather(edge, array({2, 1})), {2, 2}, {5, 6, 3, 4}));
    EXPECT_TRUE(holds(gather(edge, array({1}), 1), {3, 1}, {2, 4, 6}));
    EXPECT_TRUE(holds(gather(transpose(edge), array({1})), {1, 3}, {2, 4, 6}));
    EXPECT_TRUE(holds(cat({edge, flip(edge, 0)}, 0), {6, 2}, {1, 2, 3, 4, 5, 6, 5, 6, 3, 4, 1, 2}));
    EXPECT_TRUE(holds(cat({edge, flip(edge, 0)}, 1), {3, 4}, {1, 2, 5, 6, 3, 4, 3, 4, 5, 6, 1, 2}));
    EXPECT_TRUE(holds(sum(edge, 0), {2}, {9, 12}));
    EXPECT_TRUE(holds(sum(edge, 1), {3}, {3, 7, 11}));
  }
}

}  // namespace
}  // namespace weft::test
