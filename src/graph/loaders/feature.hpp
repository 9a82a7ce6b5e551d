// One feature of a FeatureStore, as the loaders see it.
#pragma once

#include <memory>
#include <string>

#include "base/fail.hpp"
#include "kernels/pool.hpp"
#include "weft/graph/loaders/feature_store.hpp"

namespace weft {
namespace io {
class MappedNpy;
}

class detail::Feature {
 public:
  Feature(FeatureKey key, GpuArray array, std::shared_ptr<const io::MappedNpy> file);

  Shape shape() const;
  // ShapeError unless there is a row for each of `count` nodes or edges.
  void check_rows(const char* op, Index count) const;
  // Rows that are read on the host go to memory that is pinned for `pinned_for`, if that is a GPU.
  GpuArray read(const GpuArray& ids, Device pinned_for = Device::cpu()) const;

 private:
  GpuArray gather_rows(const GpuArray& ids, kernels::Pool* pinned) const;

  FeatureKey key_;
  GpuArray array_;                             // unless there is a file
  std::shared_ptr<const io::MappedNpy> file_;  // or null
};

using detail::find_feature;

// Throws unless some relation has the feature `name`, and it fits wherever the store has it.
void check_typed_feature(const char* caller, const FeatureStore& store, const std::string& name, const EdgeSets& sets);

}  // namespace weft

template <>
struct fmt::formatter<weft::FeatureKey> : weft::StreamedFormatter {};
