// Times Weft's side of the op benchmark, and prints a line of JSON for each case. compare_ops.py runs it.
//
//   weft_ops SECONDS [OP...]
#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "ops/cases.hpp"

namespace weft::bench {
namespace {

// After one step that warms up.
double median_ms(const std::function<void()>& step, double seconds) {
  step();
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < 1000 * seconds; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    step();
    synchronize();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

nlohmann::json timed(const Case& each, double seconds) {
  nlohmann::json line{{"op", each.op}, {"call", each.call.text}, {"torch", each.torch}, {"layer", each.torch_layer}};
  line["inputs"] = nlohmann::json::array();
  Arrays in;
  for (const Input& input : each.inputs) {
    in.push_back(input.make());
    line["inputs"].push_back(input.torch);
  }
  const Timed call = each.call.make();
  const auto forward = [&, none = GpuArray()](const Arrays& operands) {
    const auto operand = [&](std::size_t i) -> const GpuArray& { return i < operands.size() ? operands[i] : none; };
    return call(operand(0), operand(1), operand(2));
  };
  const GpuArray y = forward(in);
  const Shape shape = y.shape();
  line["shape"] = std::vector(shape.begin(), shape.end());
  line["forward"] = median_ms([&] { forward(in); }, seconds);
  if (!is_floating(y.dtype())) return line;
  const GpuArray cotangent = randn(shape, y.dtype());
  const auto both_ways = [&] {
    Tape tape;
    Arrays watched;
    for (const GpuArray& x : in) watched.push_back(is_floating(x.dtype()) ? tape.watch(x) : x);
    tape.pullback({forward(watched)}, {cotangent});
  };
  try {
    line["both"] = median_ms(both_ways, seconds);
  } catch (const TapeError&) {
    return line;  // the result is a constant
  }
  return line;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) try {
  using namespace weft::bench;
  if (argc < 2) throw weft::ValueError("usage: weft_ops SECONDS [OP...]");
  const std::set<std::string> chosen(argv + 2, argv + argc);
  for (const Cases& cases : {op_cases(), layer_cases()}) {
    for (const Case& each : cases) {
      if (chosen.empty() || chosen.contains(each.op)) std::cout << timed(each, std::stod(argv[1])) << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
