// Integers keep their values: beside floats, in sums, and on their way out of an array.
#include <limits>

#include "support/test.hpp"
#include "weft/graph/ops/sparse_ops.hpp"
#include "weft/graph/transforms/batching.hpp"
#include "weft/graph/transforms/edge_transforms.hpp"

namespace weft::test {
namespace {

DEVICE_TEST(Integers, MeetFloatsInFloat64) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    const GpuArray times = make({1700000001, 1700000030, 1700000060}, {3}, dtype), start = full({3}, 1.7e9);
    EXPECT_TRUE(same(times - 1.7e9, array({1.0F, 30.0F, 60.0F})));
    EXPECT_TRUE(same(start - times, array({-1.0F, -30.0F, -60.0F})));
    EXPECT_TRUE(holds(times > start + 0.5, {3}, {1, 1, 1}));
    EXPECT_TRUE(holds(times == 1700000030.0, {3}, {0, 1, 0}));
    EXPECT_TRUE(holds(sin(times[0]), {}, {std::sin(1700000001.0)}, 1e-6));
    EXPECT_TRUE(holds(var(times), {}, {5222.0 / 9}, 1e-6));
    EXPECT_TRUE(holds(log_softmax(times), {3}, {-59, -30, 0}, 1e-6));
    EXPECT_TRUE(same(matmul(times, array({-1.0F, 1.0F, 0.0F})), full({}, 29)));
    EXPECT_TRUE(same(einsum("i,i", {array({-1.0F, 0.0F, 1.0F}), times}), full({}, 59)));
    EXPECT_TRUE(
        same(grad([&](const GpuArray& x) { return sum(square(x - times)); }, start), array({-2.0F, -60.0F, -120.0F})));
  }
  EXPECT_TRUE(same(full({1}, 1.7e9) - 1700000001, array({-1.0F})));
}

DEVICE_TEST(Integers, AreTheNearestLimitWhereAValueDoesNotFit) {
  const double infinity = std::numeric_limits<double>::infinity();
  for (const DType dtype : float_dtypes) {
    const GpuArray x = make({infinity, -infinity, 3e9, std::nan(""), -2.5, 300}, {6}, dtype);
    EXPECT_TRUE(holds(x.to(DType::int32), {6}, {INT32_MAX, INT32_MIN, INT32_MAX, 0, -2, 300}));
    EXPECT_TRUE(holds(x.to(DType::uint8), {6}, {255, 0, 255, 0, 0, 255}));
  }
  const GpuArray wide = array<Index>({3'000'000'000, -3'000'000'000, 256, -1});
  EXPECT_TRUE(holds(wide.to(DType::int32), {4}, {INT32_MAX, INT32_MIN, 256, -1}));
  EXPECT_TRUE(holds(wide.to(DType::uint8), {4}, {255, 0, 255, 0}));
}

DEVICE_TEST(Integers, AreNotReadIntoATypeThatCannotHoldThem) {
  const GpuArray large = full({1}, 3'000'000'000, DType::int64);
  EXPECT_ERROR(ValueError, large.item<int>(), "3000000000", "2147483647");
  EXPECT_EQ(large.item<unsigned>(), 3'000'000'000);
  EXPECT_ERROR(ValueError, array({1, -1}).to_vector<std::size_t>(), "-1", "position 1");
  EXPECT_ERROR(ValueError, array({40'000}).item<short>(), "40000");
  EXPECT_ERROR(ValueError, full({}, std::nan("")).item<Index>(), "nan");
  EXPECT_ERROR(ValueError, full({}, 1e19).item<Index>(), "cannot read");
  EXPECT_EQ(full({}, -2.5).item<int>(), -2);
  EXPECT_ERROR(ValueError, full({1}, 0.5, DType::int32), "0.5", "int32");
  EXPECT_TRUE(holds(full({1}, 2.0, DType::int32), {1}, {2}));
}

DEVICE_TEST(Integers, SumWithoutWrappingInANarrowType) {
  for (const auto& [dtype, term] : {std::pair(DType::uint8, 1.0), std::pair(DType::int32, 1e9)}) {
    const GpuArray terms = full({300}, term, dtype), first = zeros({300}, DType::int64), each = ones({300}, dtype);
    const Graph repeats(1, first, first);
    for (const GpuArray& total :
         {pool(terms, first, 1), scatter(terms, first, 1), aggregate_edges(repeats, terms),
          aggregate(repeats, full({1}, term, dtype)), matmul(terms, each), einsum("i->", {terms}),
          coalesce(FeaturedGraph(repeats).with_edge("weight", terms)).data.edge("weight")}) {
      EXPECT_TRUE(same(flatten(total), full({1}, 300 * term, DType::int64)));
    }
  }
}

}  // namespace
}  // namespace weft::test
