#include "autodiff/op_table/table.hpp"
#include "weft/nn/losses.hpp"

namespace weft::test {
namespace {

using nn::cross_entropy;
using nn::mse_loss;

Host mean_surprise(const Hosts& in) {
  const Host totals = fold_axes(in[0], {1}, false, logsumexp_of);
  const Host losses = tabulate(in[1].shape, [&](const Position& at) {
    return totals.at(at) == -inf ? inf : totals.at(at) - in[0].at({at[0], in[1].index_at(at)});
  });
  return {{}, {mean_of(losses.values)}};
}

Host mean_square(const Hosts& in) {
  return {{}, {mean_of(map(in[0], in[1], [](double a, double b) { return (a - b) * (a - b); }).values)}};
}

Rows rows() {
  return {
      {"cross_entropy",
       CALL(cross_entropy(in[0], in[1])),
       {logits({n, 3}), indices({n}, 3)},
       HOST(mean_surprise(in)),
       floating},
      {"mse_loss", CALL(mse_loss(in[0], in[1])), {data({n, 2}), data({n, 2})}, HOST(mean_square(in)), floating},
  };
}

Refusals refusals() {
  return {
      REFUSAL("cross_entropy", IndexError, cross_entropy(ones({2, 3}), array({0, 7})), "7", "3"),
      REFUSAL("cross_entropy", IndexError, cross_entropy(ones({2, 3}), array({0, 3})), "3"),
      REFUSAL("cross_entropy", IndexError, cross_entropy(ones({2, 3}), array({-100, 0})), "-100"),
      REFUSAL("cross_entropy", IndexError, cross_entropy(ones({1, 0}), array({0})), "0"),
      REFUSAL("cross_entropy", ShapeError, cross_entropy(ones({2, 3}), array({0})), "(2, 3)", "(1)"),
      REFUSAL("cross_entropy", ShapeError, cross_entropy(ones({2, 3}), array({0, 0}, {2, 1})), "(2, 1)"),
      REFUSAL("cross_entropy", ShapeError, cross_entropy(ones({3}), array({0, 0, 0})), "(3)"),
      REFUSAL("cross_entropy", DTypeError, cross_entropy(ones({2, 3}), zeros({2})), "float32"),
      REFUSAL("mse_loss", ShapeError, mse_loss(ones({4, 1}), ones({4})), "(4, 1)", "(4)"),
  };
}

[[maybe_unused]] const bool added = add_to_table(rows, refusals);

}  // namespace
}  // namespace weft::test
