#include <algorithm>
#include <cmath>
#include <numeric>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

struct Reduction {
  const char* op;
  GpuArray (*all)(const GpuArray&);
  GpuArray (*along)(const GpuArray&, const AxisList&, Keepdims);
  Fold fold;
  Gives gives;
  // The extent of a long reduced axis, which cannot be n for an op that refuses an empty one.
  Index extent = n;
};

#define REDUCTION(function) #function, function, function

void add_rows(Rows& rows, const Reduction& op) {
  const auto add = [&](const Call& call, const Shape& shape, const Axes& axes, bool keepdims) {
    const auto reference = [=](const Hosts& in) { return fold_axes(in[0], axes, keepdims, op.fold); };
    rows.push_back({op.op, call, {data(shape)}, reference, op.gives});
  };
  const Index extent = op.extent;
  add({"all axes", [op](Operands& in) { return op.all(in[0]); }}, {extent, 2}, {0, 1}, false);
  add({"a scalar", [op](Operands& in) { return op.all(in[0]); }}, {}, {}, false);
  add({"the first axis", [op](Operands& in) { return op.along(in[0], 0, false); }}, {extent, 2}, {0}, false);
  add({"the last axis, kept", [op](Operands& in) { return op.along(in[0], -1, true); }}, {n, 3}, {1}, true);
  add({"axes apart", [op](Operands& in) { return op.along(in[0], {-1, 0}, false); }}, {2, n, 2}, {0, 2}, false);
  add({"a middle axis", [op](Operands& in) { return op.along(in[0], {1}, true); }}, {2, 2, n}, {1}, true);
  add({"no axes", [op](Operands& in) { return op.along(in[0], Axes(), false); }}, {n}, {}, false);
}

double first_maximum(const Values& values) {
  const double largest = max_of(values);
  const auto is_largest = [&](double value) { return value == largest || std::isnan(value); };
  return static_cast<double>(std::find_if(values.begin(), values.end(), is_largest) - values.begin());
}

double first_minimum(const Values& values) {
  return first_maximum(map({{values.size()}, values}, std::negate<>()).values);
}

double product_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies<>());
}
double any_of(const Values& values) { return std::count(values.begin(), values.end(), 0) < std::ssize(values) ? 1 : 0; }
double all_of(const Values& values) { return std::count(values.begin(), values.end(), 0) == 0 ? 1 : 0; }

template <int ddof>
double variance_of(const Values& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / std::max(static_cast<double>(values.size()) - ddof, 0.0);
}

template <int ddof>
double deviation_of(const Values& values) {
  return std::sqrt(variance_of<ddof>(values));
}

template <int p>
double norm_of(const Values& values) {
  double powers = 0;
  for (const double value : values) powers += std::pow(std::abs(value), p);
  return std::pow(powers, 1.0 / p);
}

double largest_magnitude(const Values& values) {
  return max_of(map({{values.size()}, values}, [](double x) { return std::abs(x); }).values);
}

#define FOLDED(axis, ...) HOST(fold_axes(in[0], {axis}, false, __VA_ARGS__))
#define OVERALL(...) HOST(fold_axes(in[0], {0, 1}, false, __VA_ARGS__))

Values running_sums(const Values& values) {
  Values sums(values.size());
  std::partial_sum(values.begin(), values.end(), sums.begin());
  return sums;
}

Values log_softmax_of(const Values& values) {
  Values logs;
  for (const double weight : softmax_of(values)) logs.push_back(std::log(weight));
  return logs;
}

Rows reduction_rows() {
  const Gives int64 = always(DType::int64);
  Rows rows{
      {"argmax", CALL(argmax(in[0], 1)), {data({n, 5})}, HOST(fold_axes(in[0], {1}, false, first_maximum)), int64},
      {"argmax",
       CALL(argmax(in[0], -2, true)),
       {data({3, n})},
       HOST(fold_axes(in[0], {0}, true, first_maximum)),
       int64},
      {"argmin", CALL(argmin(in[0], 1)), {data({n, 5})}, FOLDED(1, first_minimum), int64},
      {"prod", CALL(prod(in[0], 1)), {data({n, 0})}, FOLDED(1, product_of), widened},
      {"var", CALL(var(in[0])), {data({n, 2})}, OVERALL(variance_of<0>), floating},
      {"var", CALL(var(in[0], {-1}, false, 1)), {data({n, 3})}, FOLDED(1, variance_of<1>), floating},
      {"std", CALL(weft::std(in[0])), {data({n, 2})}, OVERALL(deviation_of<0>), floating},
      {"std", CALL(weft::std(in[0], 0, false, 1)), {data({3, n})}, FOLDED(0, deviation_of<1>), floating},
      {"norm", CALL(norm(in[0])), {data({n, 2})}, OVERALL(norm_of<2>), floating},
      {"norm", CALL(norm(in[0], 0, false, 1)), {data({n, 2})}, FOLDED(0, norm_of<1>), floating},
      {"norm", CALL(norm(in[0], 1, false, 3)), {data({n, 2})}, FOLDED(1, norm_of<3>), floating},
      {"norm", CALL(norm(in[0], {1}, false, inf)), {data({2, n})}, FOLDED(1, largest_magnitude), floating},
      {"cumsum", CALL(cumsum(in[0], -1)), {data({2, n})}, HOST(map_lines(in[0], 1, running_sums)), widened},
      {"cumsum", CALL(cumsum(in[0], 1)), {data({1, n, 2})}, HOST(map_lines(in[0], 1, running_sums)), widened},
      {"cumsum", CALL(cumsum(in[0], 0)), {data({3, n})}, HOST(map_lines(in[0], 0, running_sums)), widened},
      {"softmax", CALL(softmax(in[0])), {logits({n, 3})}, HOST(map_lines(in[0], 1, softmax_of)), floating},
      {"softmax", CALL(softmax(in[0], 1)), {logits({2, n})}, HOST(map_lines(in[0], 1, softmax_of)), floating},
      {"softmax", CALL(softmax(in[0], -2)), {logits({2, 2, n})}, HOST(map_lines(in[0], 1, softmax_of)), floating},
      {"log_softmax", CALL(log_softmax(in[0])), {logits({n, 3})}, HOST(map_lines(in[0], 1, log_softmax_of)), floating},
      {"log_softmax",
       CALL(log_softmax(in[0], 1)),
       {logits({2, n})},
       HOST(map_lines(in[0], 1, log_softmax_of)),
       floating},
      {"log_softmax",
       CALL(log_softmax(in[0], 0)),
       {logits({n, 2})},
       HOST(map_lines(in[0], 0, log_softmax_of)),
       floating},
  };
  add_rows(rows, {REDUCTION(sum), sum_of, widened});
  add_rows(rows, {REDUCTION(mean), mean_of, floating});
  add_rows(rows, {REDUCTION(max), max_of, kept, 5});
  add_rows(rows, {REDUCTION(min), min_of, kept, 5});
  add_rows(rows, {REDUCTION(logsumexp), logsumexp_of, floating});
  add_rows(rows, {REDUCTION(prod), product_of, widened, 3});
  add_rows(rows, {REDUCTION(any), any_of, always(DType::boolean)});
  add_rows(rows, {REDUCTION(all), all_of, always(DType::boolean)});
  return rows;
}

#define BAD_AXIS(op)                                                       \
  REFUSAL(#op, ShapeError, op(ones({4, 5}), 2), "axis 2", "(4, 5)"),       \
      REFUSAL(#op, ShapeError, op(ones({4, 5}), -3), "axis -3", "(4, 5)"), \
      REFUSAL(#op, ShapeError, op(ones({}), 0), "axis 0", "()")
#define BAD_AXES(op) BAD_AXIS(op), REFUSAL(#op, ShapeError, op(ones({4, 5}), {1, -1}), "1")

Refusals reduction_refusals() {
  return {
      BAD_AXES(sum),
      BAD_AXES(mean),
      BAD_AXES(max),
      BAD_AXES(min),
      BAD_AXES(logsumexp),
      BAD_AXES(prod),
      BAD_AXES(var),
      BAD_AXES(norm),
      BAD_AXES(any),
      BAD_AXES(all),
      REFUSAL("std", ValueError, weft::std(ones({2}), 0, false, -1), "ddof", "-1"),
      REFUSAL("norm", ValueError, norm(ones({2}), 0, false, 0.5), "at least 1", "0.5"),
      BAD_AXIS(argmin),
      BAD_AXIS(argmax),
      BAD_AXIS(cumsum),
      BAD_AXIS(softmax),
      BAD_AXIS(log_softmax),
      REFUSAL("max", ShapeError, max(ones({3, 0}), 1), "(3, 0)"),
      REFUSAL("max", ShapeError, max(ones({0})), "(0)"),
      REFUSAL("max", ShapeError, max(ones({0, 0}), 1), "(0, 0)"),
      REFUSAL("min", ShapeError, min(ones({0, 3}), {0, 1}), "(0, 3)"),
      REFUSAL("argmax", ShapeError, argmax(ones({3, 0}), 1), "(3, 0)"),
  };
}

[[maybe_unused]] const bool reduction_added = add_to_table(reduction_rows, reduction_refusals);

}  // namespace
}  // namespace weft::test
