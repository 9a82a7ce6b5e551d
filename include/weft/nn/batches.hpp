#pragma once

#include <cstdint>
#include <optional>

#include "weft/array/epochs.hpp"
#include "weft/array/gpu_array.hpp"
#include "weft/kernels/devices.hpp"

namespace weft::nn {

struct BatchesOptions {
  Index batch_size = 32;
  bool shuffle = false;
  /// Leave out a last batch that is smaller than the others.
  bool drop_last = false;
  /// Without one, it is drawn from this thread's random stream when the loader is built.
  std::optional<std::uint64_t> seed = {};
  /// Where the batches go. The arrays themselves may be anywhere.
  Device device = default_device();
  Shard shard = {};
};

/// Mini-batches of arrays that have one row for each sample. A batch holds the same rows of each, as constants:
///
///     nn::Batches batches({images, labels}, {.batch_size = 64, .shuffle = true});
///     for (const Arrays& batch : batches) train_on(batch[0], batch[1]);
class Batches : public Loader<Arrays> {
 public:
  explicit Batches(const Arrays& arrays, const BatchesOptions& options = {});

 private:
  Pass start(weft::detail::Epoch epoch) const override;

  Arrays arrays_;
  BatchesOptions options_;
};

}  // namespace weft::nn
