#pragma once

#include <cstdint>
#include <optional>

#include "weft/array/gpu_array.hpp"
#include "weft/data/epochs.hpp"
#include "weft/kernels/devices.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How an ArrayLoader groups the rows into batches.
struct ArrayLoaderOptions {
  /// Rows in a batch.
  Index batch_size = 32;
  /// Whether each epoch takes the rows in a new order.
  bool shuffle = false;
  /// Leave out a last batch that is smaller than the others.
  bool drop_last = false;
  /// Without one, it is drawn from this thread's random stream when the loader is built.
  std::optional<std::uint64_t> seed = {};
  /// Where the batches go. The arrays themselves may be anywhere.
  Device device = default_device();
  /// This process's share of each epoch. By default, all of it.
  Shard shard = {};
};

/// Mini-batches of arrays that have one row for each sample. A batch holds the same rows of each:
///
///     ArrayLoader batches({images, labels}, {.batch_size = 64, .shuffle = true});
///     for (const Arrays& batch : batches) train_on(batch[0], batch[1]);
class ArrayLoader : public Loader<Arrays> {
 public:
  /// ShapeError unless all the arrays have the same number of rows, and ValueError if there are no arrays.
  explicit ArrayLoader(const Arrays& arrays, const ArrayLoaderOptions& options = {});

 private:
  Pass start(detail::Epoch epoch) const override;

  Arrays arrays_;
  ArrayLoaderOptions options_;
};

}  // namespace weft
#pragma GCC visibility pop
