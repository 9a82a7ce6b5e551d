// The kernels are those of matmul and softmax, on blocks of queries whose weights stay in the cache. The backward pass
// computes each block's weights again. A GPU has kernels for the whole op too, which take most calls.
#include "autodiff/ops/layers/attention.hpp"

#include <limits>

#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/indexing/subscripts.hpp"
#include "autodiff/ops/reductions/softmax.hpp"
#include "kernels/layers/dot_product.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/rearranging.hpp"
#include "weft/autodiff/ops/updates.hpp"

namespace weft {
namespace {

// The order of the op's inputs. Any flags follow the masks.
enum Operand : std::size_t { of_query, of_key, of_value, first_mask };

constexpr Index fewest_block_rows = 32;

// Neighbouring rows of the weights, (..., queries, keys), and the first `keys` of their columns.
struct QueryBlock {
  Box rows;
  Index first_query, keys, first_weight;

  // The block's share of an array with a row for each query or for each key, or of a mask.
  GpuArray of_queries(GpuArray x) const { return part(std::move(x), rows.size()); }
  GpuArray of_keys(GpuArray x) const {
    const int axis = x.ndim() - 2;
    return raw::slice(part(std::move(x), std::min<std::size_t>(rows.size(), axis)), {axis, 0, keys});
  }
  GpuArray of_mask(const GpuArray& x) const {
    return raw::slice(of_queries(x), {x.ndim() - 1, 0, std::min(keys, x.size(-1))});
  }

 private:
  GpuArray part(GpuArray x, std::size_t axes) const {
    for (const raw::Slice& slice : std::span(rows).first(axes)) {
      x = raw::slice(x, x.size(slice.axis) == 1 ? raw::Slice{slice.axis, 0, 1} : slice);
    }
    return x;
  }
};

struct DotProductAttention {
  DotProductSettings settings;
  std::size_t masks;

  bool has_flags(std::span<const GpuArray> in) const { return in.size() > first_mask + masks; }

  Specs infer(Inputs in) const {
    Specs results{ArraySpec::like(in[of_query], in[of_query].shape().with(-1, in[of_value].size(-1)))};
    if (has_flags(in)) results.push_back({in[of_query].shape().with(-1, 1), DType::boolean, in[of_query].device()});
    return results;
  }

  // The attention weights, before dropout.
  GpuArray weights_of(const Arrays& in, Index first_query) const {
    constexpr double hidden = -std::numeric_limits<double>::infinity();
    GpuArray scores = matmul(in[of_query] * settings.scale, transposed(in[of_key]));
    for (const GpuArray& mask : std::span(in).subspan(first_mask, masks))
      scores = mask.dtype() == DType::boolean ? where(mask, hidden, scores) : std::move(scores) + mask;
    if (const Index columns = scores.size(-1) - first_query; settings.causal && columns > 1) {
      const GpuArray is_later =
          triu(broadcast_to(ones({}, DType::boolean, scores.device()), {scores.size(-2), columns}), 1);
      const GpuArray corner = where(is_later, hidden, slice(scores, -1, first_query, {}));
      scores = first_query == 0 ? corner : put_slice(std::exchange(scores, {}), -1, Range(first_query, {}), corner);
    }
    return softmax_in_place(std::move(scores));
  }

  Arrays results_of(const Arrays& in, const GpuArray& weights, const GpuArray& after_dropout) const {
    Arrays results{matmul(after_dropout, in[of_value])};
    if (has_flags(in)) results.push_back(matmul(stop_gradient(weights), in.back()) > 0);
    return results;
  }

  Arrays definition(const Arrays& in) const {
    const GpuArray weights = weights_of(in, 0);
    return results_of(in, weights, apply_dropout_mask(weights, settings.dropout));
  }

  Arrays run(Inputs in) const {
    Arrays results;
    for (const ArraySpec& spec : infer(in)) results.push_back(spec.empty("attention"));
    for_each_block(in, [&](const QueryBlock& block, const Arrays& parts) {
      const GpuArray weights = weights_of(parts, block.first_query);
      const Arrays rows = results_of(parts, weights, dropped(block, weights));
      for (std::size_t i = 0; i < rows.size(); ++i) raw::copy_into(block.of_queries(results[i]), rows[i]);
    });
    return results;
  }

  void vjp(Vjp& step) const;

  // The slices are one more leading axis, unless they must share a dropout mask.
  Arrays batch(const Batch& batch) const {
    if (settings.dropout.drops_any() || batch.size == 0)
      return batch_of([this](const Arrays& in) { return definition(in); }, batch);
    Arrays inputs = batch.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!batch.varies[i]) inputs[i] = i == of_query ? batch.stacked(i) : unsqueeze(inputs[i], 0);
    }
    return apply_to(*this, inputs);
  }

  GpuArray dropped(const QueryBlock& block, GpuArray x) const {
    return settings.dropout.drops_any() ? dropout_factors(x, settings.dropout, block.first_weight) * x : std::move(x);
  }

  GpuArray part_of(const QueryBlock& block, std::size_t input, const GpuArray& x) const {
    if (input == of_query) return block.of_queries(x);
    return input >= first_mask && input < first_mask + masks ? block.of_mask(x) : block.of_keys(x);
  }

  // Calls body(block, the block's part of each input).
  template <class Body>
  void for_each_block(Inputs in, const Body& body) const {
    const Index most_weights = Index{1} << (in[of_query].device().is_gpu() ? 22 : 19), keys = in[of_key].size(-2);
    const Shape rows = in[of_query].shape().part(0, in[of_query].ndim() - 1);
    // The blocks cut one axis, and hold `span` rows for each of its positions.
    const Index most_rows = std::max(most_weights / keys, fewest_block_rows);
    int cut = rows.ndim() - 1;
    Index span = 1;
    while (cut > 0 && span * rows[cut] <= most_rows) span *= rows[cut--];
    for (Index first = 0; first < size_of(rows);) {
      QueryBlock block{Box(cut + 1), first % rows[-1], keys, first * keys};
      Index rest = first / span;
      for (int axis = cut; axis >= 0; rest /= rows[axis--]) block.rows[axis] = {axis, rest % rows[axis], 1};
      const Index count = block.rows[cut].count = std::min(most_rows / span, rows[cut] - block.rows[cut].start);
      // Dropout counts its way through whole rows.
      if (settings.causal && !settings.dropout.drops_any())
        block.keys = std::min(keys, block.first_query + count * span);
      Arrays parts;
      for (std::size_t i = 0; i < in.size(); ++i) parts.push_back(raw::detached(part_of(block, i, in[i])));
      body(block, parts);
      first += count * span;
    }
  }
};

// a^T * b, summed over the last leading axes along which `shape` broadcasts, as heads that share their keys do.
GpuArray summed_product(const GpuArray& a, const GpuArray& b, const Shape& shape) {
  const int rows = a.ndim() - 2;
  int first = rows;
  while (first > 0 && shape[first - 1] == 1) --first;
  const GpuArray product = matmul(transposed(flatten(a, first, rows)), flatten(b, first, rows));
  return reshape(product, product.shape().splice(first, 0, std::vector<Index>(rows - first, 1)));
}

// The first backward pass. Its inputs are the op's, then the output's gradient, and its results are empty where they
// are not needed.
struct DotProductGradients {
  DotProductAttention op;
  Positions needed;

  bool needs(std::size_t input) const { return (needed & input_at(input)) != 0; }

  Specs infer(Inputs in) const {
    Specs results = specs_of(in.first(first_mask + op.masks));
    for (std::size_t i = 0; i < results.size(); ++i) results[i].shape = needs(i) ? results[i].shape : Shape{0};
    return results;
  }

  Arrays run(Inputs in) const {
    const GpuArray d_output = raw::dense(in.back());
    const Specs specs = infer(in);
    std::vector<std::optional<GpuArray>> totals(specs.size());
    op.for_each_block(in.first(in.size() - 1), [&](const QueryBlock& block, const Arrays& parts) {
      const auto add = [&](std::size_t input, const auto& gradient) {
        if (!needs(input)) return;
        const Shape& shape = parts[input].shape();
        GpuArray term = sum_to(gradient(shape), shape);
        std::optional<GpuArray>& total = totals[input];
        // With few queries, passes over the keys' gradients would cost more than the products.
        if (!total && shape == specs[input].shape) return static_cast<void>(total = std::move(term));
        if (!total) total = zeros(specs[input].shape, term.dtype(), term.device());
        raw::make_writable(*total);
        const GpuArray place = op.part_of(block, input, *total);
        raw::copy_into(place, std::move(term) + place);
      };
      const GpuArray weights = op.weights_of(parts, block.first_query), g = block.of_queries(d_output);
      add(of_value, [&](const Shape& shape) { return summed_product(op.dropped(block, weights), g, shape); });
      const GpuArray d_scores =
          softmax_backward(kernels::Softmax::softmax, weights,
                           op.dropped(block, matmul(g, transposed(parts[of_value]))), weights.ndim() - 1);
      add(of_query, [&](const Shape&) { return matmul(d_scores, parts[of_key]) * op.settings.scale; });
      add(of_key,
          [&](const Shape& shape) { return summed_product(d_scores, parts[of_query] * op.settings.scale, shape); });
      for (std::size_t mask = first_mask; mask < specs.size(); ++mask)
        add(mask, [&](const Shape&) { return GpuArray(d_scores); });
    });
    Arrays gradients;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const std::optional<GpuArray>& total = totals[i];
      gradients.push_back(total ? raw::detached(*total) : specs[i].empty("attention"));
    }
    return gradients;
  }

  // Each slice gets gradients of its own, also in what the slices share.
  Arrays batch(const Batch& batch) const {
    Arrays inputs = batch.all_stacked(), gradients = apply_to(*this, inputs);
    for (std::size_t i = 0; i < gradients.size(); ++i)
      gradients[i] = needs(i) ? gradients[i] : reshape(gradients[i], {batch.size, 0});
    return gradients;
  }
};

void DotProductAttention::vjp(Vjp& step) const {
  Arrays inputs(step.inputs.begin(), step.inputs.end());
  const GpuArray* d_output = step.cotangent(0);
  if (d_output == nullptr) return;
  inputs.push_back(*d_output);
  // Slices that share a dropout mask are not one more leading axis.
  const auto has_slices = [&](const GpuArray& x) {
    return raw::batched(x) != nullptr && (settings.dropout.drops_any() || raw::under_vmaps(x).size() == 0);
  };
  if (composed_is_forced() || is_any_tracked(inputs) || std::ranges::any_of(inputs, has_slices))
    return vjp_of([this](const Arrays& in) { return definition(in); }, step);
  DotProductGradients op{*this, 0};
  for (std::size_t i = 0; i < first_mask + masks; ++i) op.needed |= step.needs(i) ? input_at(i) : 0;
  Arrays gradients = apply_to(op, inputs);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (op.needs(i)) step.give(i, std::move(gradients[i]));
  }
}

// Attention by kernels::DotProductKernels, whose last result is their norms. The blocks serve where those kernels do
// not: under vmap, and for a mask's gradient.
struct TiledAttention {
  DotProductAttention blocks;

  static bool takes(const DotProductInputs& in) {
    const kernels::DotProductKernels* tiled = raw::backend(in.query).dot_product;
    return tiled != nullptr && upcast(in.query.dtype()) == DType::float32 &&
           in.masks.size() <= kernels::DotProductOperands::most_masks &&
           tiled->takes(in.query.size(-2), in.key.size(-2), in.query.size(-1), in.value.size(-1));
  }

  Specs infer(Inputs in) const { return blocks.infer(in); }
  Arrays definition(const Arrays& in) const { return blocks.definition(in); }
  Arrays batch(const Batch& batch) const { return blocks.batch(batch); }
  static Positions saves(Positions /*differentiated*/) { return all_inputs | first_output | later_outputs; }

  Arrays run(Inputs in) const {
    Arrays results;
    for (const ArraySpec& spec : infer(in)) results.push_back(spec.empty("attention"));
    results.push_back(ArraySpec::like(in[of_query], in[of_query].shape().with(-1, 2)).empty("attention"));
    raw::backend(in[of_query]).dot_product->forward(leading_shape(in), operands(in, results));
    return results;
  }

  void vjp(Vjp& step) const {
    bool by_blocks =
        step.cotangent(0) == nullptr || step.outputs.size() == infer(step.inputs).size() || !is_first_order(step);
    for (std::size_t mask = 0; mask < blocks.masks; ++mask) by_blocks |= step.needs(first_mask + mask);
    if (by_blocks) return blocks.vjp(step);
    const GpuArray d_output = step.take();
    Arrays gradients;
    for (const GpuArray& x : step.inputs.first(first_mask))
      gradients.push_back(ArraySpec::like(x, with_leading(step.inputs, x.size(-2), x.size(-1))).empty("attention"));
    raw::backend(d_output).dot_product->backward(
        leading_shape(step.inputs), operands(step.inputs, step.outputs),
        {raw::operand(d_output, step.outputs[0].shape()), raw::data<float>(gradients[of_query]),
         raw::data<float>(gradients[of_key]), raw::data<float>(gradients[of_value])});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!step.needs(i)) continue;
      check_result(gradients[i]);
      step.give(i, std::move(gradients[i]));
    }
  }

 private:
  static Shape leading_shape(Inputs in) { return in[of_query].shape().part(0, in[of_query].ndim() - 2); }
  static Shape with_leading(Inputs in, Index rows, Index columns) {
    return in[of_query].shape().with(-2, rows).with(-1, columns);
  }

  kernels::DotProductOperands operands(Inputs in, Inputs results) const {
    const Index queries = in[of_query].size(-2), keys = in[of_key].size(-2);
    const auto matrices = [&](const GpuArray& x) { return raw::operand(x, with_leading(in, x.size(-2), x.size(-1))); };
    const bool has_flags = blocks.has_flags(in);
    kernels::DotProductOperands all{.queries = queries,
                                    .keys = keys,
                                    .width = in[of_query].size(-1),
                                    .value_width = in[of_value].size(-1),
                                    .query = matrices(in[of_query]),
                                    .key = matrices(in[of_key]),
                                    .value = matrices(in[of_value]),
                                    .flags = has_flags ? matrices(in.back()) : kernels::Operand{},
                                    .masks = {},
                                    .scale = blocks.settings.scale,
                                    .causal = blocks.settings.causal,
                                    .dropout = blocks.settings.dropout,
                                    .out = raw::data<float>(results.front()),
                                    .norms = raw::data<float>(results.back()),
                                    .sees_flag = has_flags ? raw::data<std::uint8_t>(results[1]) : nullptr};
    for (std::size_t i = 0; i < blocks.masks; ++i) {
      const GpuArray& mask = in[first_mask + i];
      all.masks[i] = {raw::operand(mask, with_leading(in, queries, keys)), mask.dtype() == DType::boolean};
    }
    return all;
  }
};

}  // namespace

DotProductResults dot_product_attention(const DotProductInputs& inputs, const DotProductSettings& settings,
                                        bool wants_weights) {
  // A few queries do not repay a copy of the keys and values, such as those in the filled part of a cache.
  const auto stored = [&](const GpuArray& x) {
    return inputs.query.size(-2) <= fewest_block_rows && raw::has_slab(x, x.ndim() - 2) ? x : contiguous(x);
  };
  Arrays in{inputs.query, inputs.key, inputs.value};
  const bool has_blocks = std::ranges::none_of(in, [](const GpuArray& x) { return x.size() == 0; }) && !wants_weights &&
                          !settings.dropout.varies_by_slice;
  const bool has_tiles = has_blocks && TiledAttention::takes(inputs);  // which read any strides
  if (!has_tiles) in = {contiguous(inputs.query), stored(inputs.key), stored(inputs.value)};
  in.insert(in.end(), inputs.masks.begin(), inputs.masks.end());
  if (inputs.flags) in.push_back(*inputs.flags);
  // Scores that were rounded to a half would spoil the softmax.
  for (GpuArray& x : in) x = upcast(std::move(x));
  const DType dtype = autocast(Precision::narrow, inputs.query.dtype());
  const OpCall call("scaled_dot_product_attention", choose_route(has_blocks));
  const DotProductAttention op{settings, inputs.masks.size()};
  if (call.uses_kernel()) {
    const Arrays results = has_tiles ? apply_to(TiledAttention{op}, in) : apply_to(op, in);
    return {converted(results.front(), dtype), inputs.flags ? results[1] : GpuArray(), {}};
  }
  const GpuArray weights = op.weights_of(in, 0), after_dropout = apply_dropout_mask(weights, settings.dropout);
  const Arrays results = op.results_of(in, weights, after_dropout);
  return {converted(results.front(), dtype), results.back(), converted(after_dropout, dtype)};
}

}  // namespace weft
