#include <algorithm>
#include <cmath>
#include <numeric>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

bool is_before(double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); }
bool is_equal(double a, double b) { return !is_before(a, b) && !is_before(b, a); }

template <bool descending>
Values order_of(const Values& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t i, std::size_t j) {
    return descending ? is_before(values[j], values[i]) : is_before(values[i], values[j]);
  });
  return {order.begin(), order.end()};
}

template <bool descending>
Values sorted(const Values& values) {
  Values result = order_of<descending>(values);
  for (double& position : result) position = values[static_cast<std::size_t>(position)];
  return result;
}

Host first_two(const Host& x, int axis) {
  return tabulate(x.shape.with(axis, 2), [&](const Position& at) { return x.at(at); });
}

enum class Part { values, indices, inverse, counts };

Host distinct(const Host& x, Part part) {
  Values values, indices, counts, inverse(x.values.size());
  for (const double position : order_of<false>(x.values)) {
    const auto i = static_cast<std::size_t>(position);
    if (values.empty() || !is_equal(values.back(), x.values[i])) {
      values.push_back(x.values[i]);
      indices.push_back(position);
      counts.push_back(0);
    }
    ++counts.back();
    inverse[i] = static_cast<double>(values.size() - 1);
  }
  if (part == Part::inverse) return {x.shape, inverse};
  return {{values.size()}, part == Part::values ? values : part == Part::indices ? indices : counts};
}

Host binned(const Host& bins, const Host& weights, Index least) {
  const Index length = std::max(least, bins.values.empty() ? 0 : static_cast<Index>(max_of(bins.values)) + 1);
  return fold_into(
      {length}, weights, [&](const Position& at) { return Position{bins.index_at(at)}; }, sum_of);
}

Rows sorting_rows() {
  const Gives int64 = always(DType::int64);
  return {
      {"argsort", CALL(argsort(in[0])), {data({n})}, HOST(map_lines(in[0], 0, order_of<false>)), int64},
      {"argsort",
       CALL(argsort(in[0], 0, Order::descending)),
       {data({n, 3})},
       HOST(map_lines(in[0], 0, order_of<true>)),
       int64},
      {"sort", CALL(sort(in[0])), {data({n, 3})}, HOST(map_lines(in[0], 1, sorted<false>))},
      {"sort", CALL(sort(in[0], 1, Order::descending)), {data({1, n, 2})}, HOST(map_lines(in[0], 1, sorted<true>))},
      {"topk", CALL(topk(in[0], 2).values), {data({n, 3})}, HOST(first_two(map_lines(in[0], 1, sorted<true>), 1))},
      {"topk",
       CALL(topk(in[0], 2, 0, Order::ascending).indices),
       {data({4, n})},
       HOST(first_two(map_lines(in[0], 0, order_of<false>), 0)),
       int64},
      {"unique", CALL(unique(in[0])), {data({n, 2})}, HOST(distinct(in[0], Part::values))},
      {"unique_all", CALL(unique_all(in[0]).values), {data({n})}, HOST(distinct(in[0], Part::values))},
      {"unique_all", CALL(unique_all(in[0]).indices), {data({n})}, HOST(distinct(in[0], Part::indices)), int64},
      {"unique_all", CALL(unique_all(in[0]).inverse), {data({2, n})}, HOST(distinct(in[0], Part::inverse)), int64},
      {"unique_all", CALL(unique_all(in[0]).counts), {data({n})}, HOST(distinct(in[0], Part::counts)), int64},
      {"bincount",
       CALL(bincount(in[1], in[0], 3)),
       {data({n}), indices({n}, 5)},
       HOST(binned(in[1], in[0], 3)),
       widened},
      {"bincount",
       CALL(bincount((in[0] > 0) * 4)),
       {data({n})},
       HOST(binned(map(in[0], [](double x) { return x > 0 ? 4 : 0; }), map(in[0], [](double) { return 1; }), 0)),
       int64},
  };
}

Refusals sorting_refusals() {
  return {
      REFUSAL("sort", ShapeError, sort(ones({2, 3}), 2), "axis 2", "(2, 3)"),
      REFUSAL("argsort", ShapeError, argsort(ones({})), "()"),
      REFUSAL("topk", ValueError, topk(ones({2, 3}), 4), "0 to 3", "4"),
      REFUSAL("topk", ValueError, topk(ones({2, 3}), -1), "-1"),
      REFUSAL("bincount", IndexError, bincount(array({1, -2})), "-2", "position 1"),
      REFUSAL("bincount", DTypeError, bincount(ones({2})), "float32"),
      REFUSAL("bincount", ShapeError, bincount(array({1, 2}, {2, 1})), "(2, 1)"),
      REFUSAL("bincount", ShapeError, bincount(array({1, 2}), ones({3})), "(2)", "(3)"),
      REFUSAL("bincount", ValueError, bincount(array({1, 2}), -1), "-1"),
  };
}

[[maybe_unused]] const bool sorting_added = add_to_table(sorting_rows, sorting_refusals);

}  // namespace
}  // namespace weft::test
