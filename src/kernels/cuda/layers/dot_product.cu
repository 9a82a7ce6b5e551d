// Attention as in FlashAttention-2 (Dao, 2023), without atomics. A block takes a tile of queries through all the keys,
// for the output and again for the queries' gradient, and a tile of keys through all the queries for the other two.
#include "kernels/layers/dot_product.hpp"

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/layers/tiles.cuh"
#include "kernels/cuda/random_word.cuh"
#include "kernels/cuda/reducers.cuh"

namespace weft::kernels::cuda {
namespace {

using tiles::patch;
using tiles::Patch;

// A query's weights are exp(score - shift) * inverse.
struct QueryNorm {
  float shift, inverse;

  __device__ float weight(float score) const { return std::exp(score - shift) * inverse; }
};

// A task is one tile of one matrix, and tiles::size of its result's columns.
struct TileTasks {
  DotProductOperands in;
  int leading_axes;
  Divisor extents[max_rank], row_tiles, column_tiles;
  Index count;

  TileTasks(const Shape& leading, const DotProductOperands& operands, Index rows, Index columns)
      : in(operands),
        leading_axes(leading.ndim()),
        row_tiles(ceil_div(rows, tiles::size)),
        column_tiles(ceil_div(columns, tiles::size)),
        count(size_of(leading) * row_tiles.value() * column_tiles.value()) {
    for (int axis = 0; axis < leading_axes; ++axis) extents[axis] = Divisor(leading[axis]);
  }

  __device__ Steps own() const { return {blockIdx.x, count, gridDim.x}; }
  __device__ Index row_stride(const Operand& x) const { return x.strides[leading_axes]; }
  __device__ Index column_stride(const Operand& x) const { return x.strides[leading_axes + 1]; }
  __device__ Index offset(const Operand& x, Index matrix) const {
    Index total = 0;
#pragma unroll 1
    for (int axis = leading_axes - 1; axis >= 0; --axis) {
      const auto [rest, position] = extents[axis].divide(matrix);
      total += position * x.strides[axis];
      matrix = rest;
    }
    return total;
  }
};

// With `by_keys`, a patch's rows are keys and its columns queries.
template <bool by_keys>
class TileTask {
 public:
  Index matrix, first;  // of the task's own rows
  int column;

  __device__ TileTask(const TileTasks& tasks, Index task) : tasks_(tasks), in_(tasks.in) {
    const auto [tile, column_tile] = tasks.column_tiles.divide(task);
    const auto [number, row_tile] = tasks.row_tiles.divide(tile);
    matrix = number;
    first = row_tile * tiles::size;
    column = static_cast<int>(column_tile) * tiles::size;
  }

  // The starts of the other side's tiles. Causal queries skip the later keys.
  __device__ Steps others() const {
    if (by_keys) return {in_.causal ? first : 0, in_.queries, tiles::size};
    return {0, in_.causal ? std::min(in_.keys, first + tiles::size) : in_.keys, tiles::size};
  }

  __device__ tiles::Rows rows(const Operand& x, Index from, Index length, Index width, float scale = 1) const {
    return {static_cast<const float*>(x.data) + tasks_.offset(x, matrix) + from * tasks_.row_stride(x),
            tasks_.row_stride(x),
            tasks_.column_stride(x),
            static_cast<int>(std::min(length - from, Index{tiles::size})),
            static_cast<int>(width),
            scale};
  }
  __device__ tiles::Rows queries(Index from) const {
    return rows(in_.query, from, in_.queries, in_.width, static_cast<float>(in_.scale));
  }
  __device__ tiles::Rows keys(Index from) const { return rows(in_.key, from, in_.keys, in_.width); }
  __device__ tiles::Rows values(Index from) const { return rows(in_.value, from, in_.keys, in_.value_width); }

  // The query of element (i, j) of this thread's patch, in the tile that starts at `other`.
  __device__ Index query_at(Index other, int i, int j) const {
    return by_keys ? other + tiles::first_column() + j : first + tiles::first_row() + i;
  }
  __device__ Index key_at(Index other, int i, int j) const {
    return by_keys ? first + tiles::first_row() + i : other + tiles::first_column() + j;
  }
  // Among the rows of all the matrices. The last query stands in for those beyond it.
  __device__ Index query_row(Index query) const { return matrix * in_.queries + std::min(query, in_.queries - 1); }
  __device__ QueryNorm& norm(Index query) const { return reinterpret_cast<QueryNorm*>(in_.norms)[query_row(query)]; }

  // Calls visit(i, j, query, key) for the elements of the patch.
  template <class Visit>
  __device__ void for_each(Index other, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < patch; ++i) {
#pragma unroll
      for (int j = 0; j < patch; ++j) visit(i, j, query_at(other, i, j), key_at(other, i, j));
    }
  }

  // -infinity where a key is hidden, or there is none.
  __device__ Patch scores(Index other, const tiles::Rows& own_rows, const tiles::Rows& other_rows) const {
    Patch scores = tiles::row_products(own_rows, other_rows);
#pragma unroll 1
    for (const DotProductOperands::Mask& mask : in_.masks) {
      if (mask.values.data == nullptr) continue;
      const Index start = tasks_.offset(mask.values, matrix);
      for_each(other, [&](int i, int j, Index query, Index key) {
        if (query >= in_.queries || key >= in_.keys) return;
        const Index at = start + query * tasks_.row_stride(mask.values) + key * tasks_.column_stride(mask.values);
        if (!mask.is_boolean) {
          scores.at[i][j] += static_cast<const float*>(mask.values.data)[at];
        } else if (static_cast<const std::uint8_t*>(mask.values.data)[at] != 0) {
          scores.at[i][j] = lowest<float>;
        }
      });
    }
    for_each(other, [&](int i, int j, Index query, Index key) {
      if (query >= in_.queries || key >= in_.keys || (in_.causal && key > query)) scores.at[i][j] = lowest<float>;
    });
    return scores;
  }

  // A bit for each element that dropout keeps. The loop stays rolled, since Philox is long.
  __device__ unsigned kept(Index other) const {
    if (!in_.dropout.drops_any()) return ~0U;
    unsigned bits = 0;
#pragma unroll 1
    for (int bit = 0; bit < patch * patch; ++bit) {
      const int i = bit / patch, j = bit % patch;
      const Index element = query_row(query_at(other, i, j)) * in_.keys + key_at(other, i, j);
      bits |= (random_word(in_.dropout.key, element) >= in_.dropout.threshold ? 1U : 0U) << bit;
    }
    return bits;
  }
  __device__ float dropped(unsigned kept, int i, int j, float value) const {
    return rounded_product(value, (kept >> (i * patch + j) & 1) != 0 ? static_cast<float>(in_.dropout.scale) : 0.F);
  }

 private:
  const TileTasks& tasks_;
  const DotProductOperands& in_;
};

template <class Reducer>
__device__ float over_row(float value, const Reducer& reducer) {
  return combine_lanes(value, reducer, tiles::threads_across);
}

// The output stays the weighted mean of the values so far, which unlike their sum cannot overflow.
struct AttendByTiles {
  TileTasks tasks;

  // One query's softmax over the keys so far.
  struct Running {
    float max = lowest<float>, sum = 0;
    float flagged = 0;  // this thread's share of the flagged keys' weight

    __device__ QueryNorm norm() const { return {max == lowest<float> ? 0 : max, sum == 0 ? 0 : 1 / sum}; }

    // Turns more scores into their weights, and returns the factor for all the earlier weights.
    __device__ float add(float (&scores)[patch]) {
      const Extreme<float> greatest = {true};
      const float old_max = max;
      for (const float score : scores) max = greatest.combine(max, score);
      max = over_row(max, greatest);
      const float shift = norm().shift, earlier = sum * std::exp(old_max - shift);
      float added = 0;
      for (float& score : scores) added += score = std::exp(score - shift);
      sum = earlier + over_row(added, Sum<float, float>{});
      const float inverse = norm().inverse;
      for (float& score : scores) score *= inverse;
      return earlier * inverse;
    }
  };

  __device__ void operator()() const {
    for (const Index number : tasks.own()) attend({tasks, number});
  }

  __device__ void attend(const TileTask<false>& task) const {
    const DotProductOperands& in = tasks.in;
    const tiles::Rows queries = task.queries(task.first);
    Running running[patch];
    Patch out = {};
    for (const Index other : task.others()) {
      Patch weights = task.scores(other, queries, task.keys(other));
#pragma unroll
      for (int i = 0; i < patch; ++i) {
        const float factor = running[i].add(weights.at[i]);
        running[i].flagged *= factor;
        for (float& value : out.at[i]) value *= factor;
      }
      if (in.flags.data != nullptr) {
        const tiles::Rows flags = task.rows(in.flags, other, in.keys, 1);
        task.for_each(other, [&](int i, int j, Index, Index) {
          running[i].flagged += weights.at[i][j] * flags(tiles::first_column() + j, 0);
        });
      }
      const unsigned kept = task.kept(other);
      task.for_each(other,
                    [&](int i, int j, Index, Index) { weights.at[i][j] = task.dropped(kept, i, j, weights.at[i][j]); });
      tiles::add_product(out, weights, queries.count, task.values(other), task.column);
    }
    tiles::store(out, 1, in.out + task.query_row(task.first) * in.value_width, queries.count,
                 static_cast<int>(in.value_width), task.column);
#pragma unroll
    for (int i = 0; i < patch; ++i) {
      const Index query = task.query_at(0, i, 0);
      const float flagged = in.flags.data != nullptr ? over_row(running[i].flagged, Sum<float, float>{}) : 0;
      if (query >= in.queries || task.column != 0 || tiles::first_column() != 0) continue;
      task.norm(query) = running[i].norm();
      if (in.flags.data != nullptr) in.sees_flag[task.query_row(query)] = flagged > 0 ? 1 : 0;
    }
  }
};

// This kernel also writes each query's d_out . out, the mean of its weights' gradients under those weights.
struct QueryGradients {
  TileTasks tasks;
  DotProductInputGradients gradients;
  float* means;

  __device__ void operator()() const {
    for (const Index number : tasks.own()) differentiate({tasks, number});
  }

  __device__ void differentiate(const TileTask<false>& task) const {
    const DotProductOperands& in = tasks.in;
    const tiles::Rows queries = task.queries(task.first),
                      d_out = task.rows(gradients.d_out, task.first, in.queries, in.value_width);
    QueryNorm norms[patch];
    float mean[patch] = {};
#pragma unroll
    for (int i = 0; i < patch; ++i) {
      const Index query = task.query_at(0, i, 0);
      norms[i] = task.norm(query);
      if (query >= in.queries) continue;
      // In the order of row_products, so that the gradient of a key with all the weight cancels exactly.
      const float* out = in.out + task.query_row(query) * in.value_width;
#pragma unroll 1
      for (int k = 0; k < d_out.width; ++k) mean[i] = std::fma(d_out(tiles::first_row() + i, k), out[k], mean[i]);
      if (task.column == 0 && tiles::first_column() == 0) means[task.query_row(query)] = mean[i];
    }
    Patch d_query = {};
    for (const Index other : task.others()) {
      const tiles::Rows keys = task.keys(other);
      const Patch scores = task.scores(other, queries, keys);
      Patch d_scores = tiles::row_products(d_out, task.values(other));
      const unsigned kept = task.kept(other);
      task.for_each(other, [&](int i, int j, Index, Index) {
        d_scores.at[i][j] = norms[i].weight(scores.at[i][j]) * (task.dropped(kept, i, j, d_scores.at[i][j]) - mean[i]);
      });
      tiles::add_product(d_query, d_scores, queries.count, keys, task.column);
    }
    tiles::store(d_query, queries.scale, gradients.d_query + task.query_row(task.first) * in.width, queries.count,
                 queries.width, task.column);
  }
};

struct KeyGradients {
  TileTasks tasks;
  DotProductInputGradients gradients;
  const float* means;

  __device__ void operator()() const {
    for (const Index number : tasks.own()) differentiate({tasks, number});
  }

  __device__ void differentiate(const TileTask<true>& task) const {
    const DotProductOperands& in = tasks.in;
    const tiles::Rows keys = task.keys(task.first), values = task.values(task.first);
    Patch d_key = {}, d_value = {};
    for (const Index other : task.others()) {
      const tiles::Rows queries = task.queries(other),
                        d_out = task.rows(gradients.d_out, other, in.queries, in.value_width);
      Patch weights = task.scores(other, keys, queries), d_scores = tiles::row_products(values, d_out);
      const unsigned kept = task.kept(other);
      task.for_each(other, [&](int i, int j, Index query, Index key) {
        if (query >= in.queries || key >= in.keys) return;
        const float weight = task.norm(query).weight(weights.at[i][j]);
        d_scores.at[i][j] = weight * (task.dropped(kept, i, j, d_scores.at[i][j]) - means[task.query_row(query)]);
        weights.at[i][j] = task.dropped(kept, i, j, weight);
      });
      tiles::add_product(d_key, d_scores, keys.count, queries, task.column);
      tiles::add_product(d_value, weights, keys.count, d_out, task.column);
    }
    const Index row = task.matrix * in.keys + task.first;
    tiles::store(d_key, 1, gradients.d_key + row * in.width, keys.count, keys.width, task.column);
    tiles::store(d_value, 1, gradients.d_value + row * in.value_width, keys.count, values.width, task.column);
  }
};

}  // namespace

template <>
inline constexpr int resident_blocks<AttendByTiles> = 1;
template <>
inline constexpr int resident_blocks<QueryGradients> = 1;
template <>
inline constexpr int resident_blocks<KeyGradients> = 1;

namespace {

class DotProduct final : public DotProductKernels {
 public:
  explicit DotProduct(Context& context) : context_(context) {}

  // Each tile of columns computes the scores again. A few queries on many keys would leave most of the GPU idle.
  bool takes(Index queries, Index keys, Index width, Index value_width) const override {
    return std::max(width, value_width) <= 2 * tiles::size && (queries >= tiles::size / 2 || keys <= 4 * tiles::size);
  }

  void forward(const Shape& leading, const DotProductOperands& in) const override {
    run_tasks(AttendByTiles{{leading, in, in.queries, in.value_width}});
  }

  void backward(const Shape& leading, const DotProductOperands& in,
                const DotProductInputGradients& gradients) const override {
    const Scratch<float> means(context_.pool(), size_of(leading) * in.queries);
    run_tasks(QueryGradients{{leading, in, in.queries, in.width}, gradients, means.data()});
    run_tasks(KeyGradients{{leading, in, in.keys, std::max(in.width, in.value_width)}, gradients, means.data()});
  }

 private:
  template <class Kernel>
  void run_tasks(const Kernel& kernel) const {
    launch(context_, {std::min(kernel.tasks.count, context_.max_blocks()), tiles::threads, tiles::shared_bytes},
           kernel);
  }

  Context& context_;
};

}  // namespace

const DotProductKernels& make_dot_product(Context& context) { return *new DotProduct(context); }

}  // namespace weft::kernels::cuda
