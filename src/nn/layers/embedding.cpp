#include "weft/nn/layers/embedding.hpp"

#include "autodiff/ops/indexing/positions.hpp"
#include "autodiff/primitive.hpp"
#include "autodiff/state.hpp"
#include "nn/init.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/autodiff/ops/updates.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft::nn {
namespace {

const char* const embedding_name = "Embedding";

}  // namespace

Embedding::Embedding(Index count, Index width, const EmbeddingOptions& options)
    : Embedding(
          Parameter(randn({at_least(0, embedding_name, "count", count), at_least(0, embedding_name, "width", width)})),
          options) {
  if (!padding_idx_) return;
  weight_.assign(put_slice(stored_value(weight_), 0, Range{*padding_idx_, *padding_idx_ + 1}, 0));
}

Embedding::Embedding(const Parameter& weight, const EmbeddingOptions& options)
    : weight_(add_parameter("weight", weight)), padding_idx_(options.padding_idx), sparse_(options.sparse) {
  const Shape shape = stored_value(weight).shape();
  if (shape.ndim() != 2)
    fail<ShapeError>("{}: the weight must have shape (count, width), not {}", embedding_name, shape);
  if (padding_idx_ && (*padding_idx_ < 0 || *padding_idx_ >= shape[0])) {
    fail<IndexError>("{}: padding_idx {} is out of range for {} rows", embedding_name, *padding_idx_, shape[0]);
  }
}

GpuArray Embedding::operator()(const GpuArray& ids) const {
  const GpuArray weight = weight_;
  check_index(embedding_name, ids, 0, weight.size(0), weight.shape());
  GpuArray rows = sparse_ ? gather_sparsely(weight, ids) : gather(weight, ids);
  if (!padding_idx_ || !is_tracked(rows)) return rows;
  const GpuArray is_padding = unsqueeze(ids.to(rows.device()).to(DType::int64) == *padding_idx_, -1);
  return where(is_padding, stop_gradient(rows), rows);
}

}  // namespace weft::nn
