// Numbers that remember how they were computed, so that a stand-in states a formula once and has its gradient too.
#pragma once

#include <cmath>
#include <vector>

namespace weft::emulator {

class Numbers {
 public:
  using Id = int;

  Id make(double value) { return derive(value, 0, 0); }
  Id add(Id a, Id b) { return derive(value(a) + value(b), a, 1, b, 1); }
  Id subtract(Id a, Id b) { return derive(value(a) - value(b), a, 1, b, -1); }
  Id multiply(Id a, Id b) { return derive(value(a) * value(b), a, value(b), b, value(a)); }
  Id relu(Id x) { return value(x) <= 0 ? make(0) : x; }
  Id tanh(Id x) {
    const double y = std::tanh(value(x));
    return derive(y, x, 1 - y * y);
  }
  Id sigmoid(Id x) {
    const double y = 1 / (1 + std::exp(-value(x)));
    return derive(y, x, y * (1 - y));
  }

  double value(Id id) const { return nodes_[id].value; }
  double& gradient(Id id) { return nodes_[id].gradient; }

  // From the gradients that have been set, to those of everything that led to them.
  void differentiate() {
    for (auto node = nodes_.rbegin(); node + 1 != nodes_.rend(); ++node) {
      for (const int i : {0, 1}) gradient(node->parents[i]) += node->slopes[i] * node->gradient;
    }
  }

 private:
  struct Node {
    double value, gradient, slopes[2];
    Id parents[2];
  };

  Id derive(double value, Id first, double first_slope, Id second = 0, double second_slope = 0) {
    nodes_.push_back({value, 0, {first_slope, second_slope}, {first, second}});
    return static_cast<Id>(nodes_.size() - 1);
  }

  std::vector<Node> nodes_{Node{}};  // the first stands for no parent
};

}  // namespace weft::emulator
