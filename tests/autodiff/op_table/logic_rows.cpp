#include <algorithm>
#include <cmath>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

#define OF_ONE(...) HOST(map(in[0], [](double x) -> double { return __VA_ARGS__; }))
#define OF_TWO(...) HOST(map(in[0], in[1], [](double a, double b) -> double { return __VA_ARGS__; }))

Host clamped(const Hosts& in) {
  return tabulate(broadcast(in[0].shape, broadcast(in[1].shape, in[2].shape)), [&](const Position& at) {
    return std::isnan(in[0].at(at)) ? not_a_number : std::min(std::max(in[0].at(at), in[1].at(at)), in[2].at(at));
  });
}

template <class Update>
GpuArray updated(GpuArray a, const Update& update) {
  update(a);
  return a;
}
#define UPDATED(statement) CALL(updated(in[0], [&](GpuArray& a) { statement; }))

Rows logic_rows() {
  const Gives boolean = always(DType::boolean);
  const std::vector<Input> one{data({n, 2})}, two{data({n, 1}), data({2})}, alike{data({n}), positive({n})};
  return {
      {"isnan", CALL(isnan(in[0])), one, OF_ONE(std::isnan(x)), boolean},
      {"isinf", CALL(isinf(in[0])), one, OF_ONE(std::isinf(x)), boolean},
      {"isfinite", CALL(isfinite(in[0])), one, OF_ONE(std::isfinite(x)), boolean},
      {"logical_not", CALL(logical_not(in[0])), one, OF_ONE(x == 0), boolean},
      {"logical_and", CALL(logical_and(in[0], in[1])), two, OF_TWO(a != 0 && b != 0), boolean},
      {"logical_or", CALL(logical_or(in[0], in[1])), two, OF_TWO(a != 0 || b != 0), boolean},
      {"logical_xor", CALL(logical_xor(in[0], in[1])), two, OF_TWO((a != 0) != (b != 0)), boolean},
      {"clamp", CALL(clamp(in[0], -0.3, 1.1)), one, OF_ONE(std::clamp(x, -0.3, 1.1)), floating},
      {"clamp", CALL(clamp(in[0], 1, 3)), one, OF_ONE(std::clamp(x, 1.0, 3.0)), counted},
      {"clamp", CALL(clamp(in[0], in[1], in[2])), {data({n, 2}), finite(data({2})), finite(data({n, 1}))}, clamped},
      {"leaky_relu", CALL(leaky_relu(in[0], 0.3)), one, OF_ONE(x > 0 ? x : 0.3 * x), floating},

      {"add", UPDATED(a += in[1]), alike, OF_TWO(a + b)},
      {"add", UPDATED(a += in[1]), two, OF_TWO(a + b)},
      {"add", UPDATED(a += a), one, OF_ONE(x + x)},
      {"subtract", UPDATED(a -= in[1]), alike, OF_TWO(a - b), kept, Takes::numbers},
      {"multiply", UPDATED(a *= in[1]), alike, OF_TWO(a * b)},
      {"divide", UPDATED(a /= in[1]), alike, OF_TWO(a / b), floating},
      {"divide", UPDATED((((a += 1) *= 3) -= 0.5) /= 4), one, OF_ONE(((x + 1) * 3 - 0.5) / 4), floating},
  };
}

Refusals logic_refusals() {
  return {
      REFUSAL("logical_and", ShapeError, logical_and(ones({2}), ones({3})), "(2)", "(3)"),
      REFUSAL("clamp", ValueError, clamp(ones({2}), 3, 1), "3", "1"),
      REFUSAL("clamp", ValueError, clamp(ones({2}), 0, not_a_number), "nan"),
      REFUSAL("clamp", ValueError, clamp(ones({2}, DType::uint8), -1, 3), "-1", "uint8"),
      REFUSAL("clamp", ShapeError, clamp(ones({2}), ones({1}), ones({3})), "(2)", "(3)"),
  };
}

[[maybe_unused]] const bool logic_added = add_to_table(logic_rows, logic_refusals);

}  // namespace
}  // namespace weft::test
