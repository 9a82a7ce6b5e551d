// The element functions over the whole range of each float type, against the C library in long double.
#include <cmath>
#include <limits>

#include "support/test.hpp"

namespace weft::test {
namespace {

using Real = long double;

struct Case {
  const char* name;
  GpuArray (*function)(GpuArray);
  Real (*reference)(Real);
  bool periodic = false;  // near its zeros it is exact relative to 1, not to its value
};

const std::array<Case, 14> cases{{
    {"exp", exp, [](Real x) { return std::exp(x); }},
    {"log", log, [](Real x) { return std::log(x); }},
    {"sqrt", sqrt, [](Real x) { return std::sqrt(x); }},
    {"sin", sin, [](Real x) { return std::sin(x); }, true},
    {"cos", cos, [](Real x) { return std::cos(x); }, true},
    {"tanh", tanh, [](Real x) { return std::tanh(x); }},
    {"sigmoid", sigmoid, [](Real x) { return 1 / (1 + std::exp(-x)); }},
    {"expm1", expm1, [](Real x) { return std::expm1(x); }},
    {"log1p", log1p, [](Real x) { return std::log1p(x); }},
    {"erf", erf, [](Real x) { return std::erf(x); }},
    {"floor", floor, [](Real x) { return std::floor(x); }},
    {"ceil", ceil, [](Real x) { return std::ceil(x); }},
    {"softplus", softplus, [](Real x) { return x > 1000 ? x : std::log1p(std::exp(x)); }},
    {"elu", elu, [](Real x) { return x > 0 ? x : std::expm1(x); }},
}};

template <class T>
std::vector<T> awkward_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> positive{0, Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::denorm_min()};
  for (int exponent = Limits::min_exponent - 10; exponent < Limits::max_exponent; ++exponent) {
    for (const T mantissa : {1.0, 1.37, 1.91}) positive.push_back(std::ldexp(mantissa, exponent));
  }
  for (int step = 1; step < 3200; ++step) positive.push_back(static_cast<T>(step * 0.2371));  // past exp's overflow
  std::vector<T> both = positive;
  for (const T value : positive) both.push_back(-value);
  return both;
}

template <class T>
void check(const Case& tested) {
  constexpr Real ulps = 6;
  const std::vector<T> inputs = awkward_values<T>(), outputs = tested.function(array(inputs)).template to_vector<T>();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Real exact = tested.reference(inputs[i]);
    const auto rounded = static_cast<T>(exact);
    const Real scale = tested.periodic && std::abs(inputs[i]) > 1 ? 1 : std::abs(exact);
    const Real allowed = ulps * std::numeric_limits<T>::epsilon() * scale + std::numeric_limits<T>::min();
    const bool right = std::isfinite(rounded)
                           ? std::abs(outputs[i] - exact) <= allowed
                           : outputs[i] == rounded || (std::isnan(outputs[i]) && std::isnan(rounded));
    ASSERT_TRUE(right) << tested.name << '(' << inputs[i] << ") is " << exact << ", not " << outputs[i];
  }
}

DEVICE_TEST(ElementFunctions, AreAccurateInFloat32) {
  for (const Case& tested : cases) check<float>(tested);
}

DEVICE_TEST(ElementFunctions, AreAccurateInFloat64) {
  for (const Case& tested : cases) check<double>(tested);
}

DEVICE_TEST(ElementFunctions, DoNotDependOnAnElementsPlace) {
  const GpuArray x = randn({67}) * 20000;  // some beyond the fast range of sin and cos
  for (const Case& tested : cases) {
    const GpuArray whole = tested.function(x);
    for (Index i = 0; i < x.size(); i += 3) {
      ASSERT_TRUE(same(tested.function(select(x, 0, i)), select(whole, 0, i))) << tested.name;
    }
  }
}

}  // namespace
}  // namespace weft::test
