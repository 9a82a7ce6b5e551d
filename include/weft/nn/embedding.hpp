#pragma once

#include <optional>

#include "weft/nn/module.hpp"

namespace weft::nn {

struct EmbeddingOptions {
  /// The id of a row that gets no gradient. In a new weight it is zero.
  std::optional<Index> padding_idx = {};
};

/// A table of rows, looked up by id. Parameter: weight (count, width), from the standard normal distribution.
class Embedding : public Module {
 public:
  Embedding(Index count, Index width, const EmbeddingOptions& options = {});
  /// With a given weight: another layer's, to tie the two, or Parameter(vectors).
  explicit Embedding(const Parameter& weight, const EmbeddingOptions& options = {});

  /// Ids are int32 or int64, of any shape and on any device. The result has a further axis of `width`.
  GpuArray operator()(const GpuArray& ids) const;

 private:
  Parameter weight_;
  std::optional<Index> padding_idx_;
};

}  // namespace weft::nn
