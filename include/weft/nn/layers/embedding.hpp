#pragma once

#include <optional>

#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// By default every row is learned.
struct EmbeddingOptions {
  /// The id of a row that gets no gradient. In a new weight it is zero. Like any id it is not negative, or it is an
  /// IndexError: for PyTorch's -1, write count - 1.
  std::optional<Index> padding_idx = {};
  /// Whether the gradient holds only the rows that were looked up, so that a step costs those and not the table. An
  /// optimiser then moves no other row, whatever its momentum or weight decay: Adam becomes PyTorch's SparseAdam. If
  /// the loss also reads the weight in another way, its gradient is dense as usual.
  bool sparse = false;
};

/// A table of rows, looked up by id. Parameter: weight (count, width), from the standard normal distribution.
class Embedding : public Module {
 public:
  /// For the ids from 0 to count - 1.
  Embedding(Index count, Index width, const EmbeddingOptions& options = {});
  /// With a given weight: another layer's, to tie the two, or Parameter(vectors).
  explicit Embedding(const Parameter& weight, const EmbeddingOptions& options = {});

  /// Ids are int32 or int64, of any shape and on any device. The result has a further axis of `width`.
  GpuArray operator()(const GpuArray& ids) const;

 private:
  Parameter weight_;
  std::optional<Index> padding_idx_;
  bool sparse_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
