// ArrayLoader, and through it what all loaders share.
#include "weft/data/array_loader.hpp"

#include <set>

#include "emulator/counters.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

using Rows = std::vector<Index>;
using Epoch = std::vector<Rows>;

Epoch one_pass(ArrayLoader& batches) {
  Epoch epoch;
  for (const Arrays& batch : batches) epoch.push_back(batch[0].to_vector<Index>());
  EXPECT_EQ(std::ssize(epoch), batches.size());
  return epoch;
}

Epoch first_pass(Index count, const ArrayLoaderOptions& options) {
  ArrayLoader batches({arange(count)}, options);
  return one_pass(batches);
}

DEVICE_TEST(ArrayLoader, BatchesComeInOrderUnlessShuffled) {
  EXPECT_EQ(first_pass(5, {.batch_size = 2}), (Epoch{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(first_pass(5, {.batch_size = 2, .drop_last = true}), (Epoch{{0, 1}, {2, 3}}));
  EXPECT_EQ(first_pass(2, {.batch_size = INT64_MAX}), (Epoch{{0, 1}}));
  EXPECT_EQ(first_pass(2, {.batch_size = 3, .drop_last = true}), Epoch());
  EXPECT_EQ(first_pass(0, {.shuffle = true}), Epoch());
}

DEVICE_TEST(ArrayLoader, BatchesHoldTheSameRowsOfEachArrayOnce) {
  const GpuArray ids = arange(7), host = transpose(stack({ids * 0.5, ids * -1.0})).to(Device::cpu());
  std::multiset<Index> seen;
  for (const Arrays& batch : ArrayLoader({ids, host, zeros({7, 0})}, {.batch_size = 3, .shuffle = true})) {
    EXPECT_TRUE(same(batch[1], hcat({batch[0] * 0.5, batch[0] * -1.0})));
    EXPECT_EQ(batch[1].device(), default_device());
    EXPECT_EQ(batch[2].shape(), (Shape{batch[0].size(), 0}));
    for (const Index id : batch[0].to_vector<Index>()) seen.insert(id);
  }
  EXPECT_EQ(seen, (std::multiset<Index>{0, 1, 2, 3, 4, 5, 6}));
}

DEVICE_TEST(ArrayLoader, BatchesDependOnTheSeedAndTheEpochAlone) {
  const ArrayLoaderOptions seeded{.shuffle = true, .seed = 5}, unseeded{.shuffle = true};
  ArrayLoader batches({arange(20)}, seeded);
  const Epoch first = one_pass(batches), second = one_pass(batches);
  EXPECT_NE(first, second);
  EXPECT_EQ(batches.epoch(), 2);
  seed(9);
  batches.set_epoch(0);
  batches.begin();  // an abandoned pass counts too
  EXPECT_EQ(one_pass(batches), second);
  EXPECT_EQ(first_pass(20, seeded), first);
  EXPECT_NE(first_pass(20, {.shuffle = true, .seed = 6}), first);

  const Epoch drawn = first_pass(20, unseeded);
  EXPECT_NE(first_pass(20, unseeded), drawn);
  seed(9);
  EXPECT_EQ(first_pass(20, unseeded), drawn);
}

CPU_TEST(ArrayLoader, TakesEveryOrderAboutEquallyOften) {
  ArrayLoader batches({arange(3)}, {.shuffle = true});
  std::map<Epoch, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[one_pass(batches)];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& entry : counts) EXPECT_NEAR(entry.second, 1000, 100);  // 3.5 standard deviations
}

void check_shards(Index count, Index ranks, bool drop_last) {
  TRACE(count << " items, " << ranks << " ranks, drop_last " << drop_last);
  const Epoch whole = first_pass(count, {.batch_size = 2 * ranks, .shuffle = true, .drop_last = drop_last, .seed = 1});
  std::vector<std::multiset<Index>> joined(whole.size());
  for (Index rank = 0; rank < ranks; ++rank) {
    const Epoch share = first_pass(
        count, {.batch_size = 2, .shuffle = true, .drop_last = drop_last, .seed = 1, .shard = {rank, ranks}});
    ASSERT_EQ(share.size(), whole.size());
    for (std::size_t step = 0; step < share.size(); ++step) {
      joined[step].insert(share[step].begin(), share[step].end());
    }
  }
  for (std::size_t step = 0; step < whole.size(); ++step) {
    EXPECT_EQ(joined[step], std::multiset(whole[step].begin(), whole[step].end()));
  }
}

CPU_TEST(ArrayLoader, BatchesOfAllRanksMakeThoseOfOneInAsManySteps) {
  for (Index count = 0; count < 18; ++count) {
    for (const Index ranks : {2, 3, 4}) {
      for (const bool drop_last : {false, true}) check_shards(count, ranks, drop_last);
    }
  }
  EXPECT_EQ(first_pass(5, {.batch_size = 1, .shard = {1, 2}}), (Epoch{{1}, {3}, {}}));
}

CPU_TEST(ArrayLoader, HasInputIteratorsThatOutliveIt) {
  static_assert(std::input_iterator<ArrayLoader::Iterator>);
  auto position = ArrayLoader({arange(3)}, {.batch_size = 2}).begin();
  const Arrays& first = *position++;
  EXPECT_TRUE(holds(position->front(), {1}, {2}));
  EXPECT_TRUE(holds(first[0], {2}, {0, 1}));
  EXPECT_TRUE(++position == ArrayLoader::Iterator());
}

GPU_TEST(ArrayLoader, BatchesOfArraysOnTheDeviceNeitherUploadNorWait) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator counts waits";
  const GpuArray table = ones({3});
  ArrayLoader batches({array({2, 0, 1, 1})}, {.batch_size = 2, .shuffle = true});
  auto position = batches.begin();
  const emulator::Counters used = emulator::count([&] { gather(table, (++position)->front()); });
  EXPECT_EQ(used.uploads + used.synchronizations, 0);
}

CPU_TEST(ArrayLoader, RefusesBadArguments) {
  const Arrays rows{ones({3})};
  EXPECT_ERROR(ValueError, ArrayLoader(Arrays()), "ArrayLoader", "no arrays");
  EXPECT_ERROR(ShapeError, ArrayLoader({ones({3}), ones({})}), "ArrayLoader", "array 1", "()");
  EXPECT_ERROR(ShapeError, ArrayLoader({ones({3}), ones({2, 3})}), "ArrayLoader", "(3)", "(2, 3)");
  EXPECT_ERROR(ValueError, ArrayLoader(rows, {.batch_size = 0}), "ArrayLoader", "batch size");
  EXPECT_ERROR(ValueError, ArrayLoader(rows, {.shard = {2, 2}}), "ArrayLoader", "rank");
  EXPECT_ERROR(ValueError, ArrayLoader(rows, {.shuffle = true, .shard = {0, 2}}), "ArrayLoader", "same seed");
  EXPECT_ERROR(ValueError, ArrayLoader(rows).set_epoch(-1), "ArrayLoader", "-1");
  EXPECT_ERROR(DeviceError, ArrayLoader(rows, {.device = Device::gpu(99)}), "99");
}

}  // namespace
}  // namespace weft::test
