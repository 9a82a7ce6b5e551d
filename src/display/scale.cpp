#include "display/scale.hpp"

#include <cmath>

#include "display/canvas.hpp"
#include "display/text.hpp"

namespace weft::drawing {
namespace {

constexpr double largest = std::numeric_limits<double>::max(), negligible = 1e-300;

double power_of_ten(double exponent) { return std::min(std::pow(10.0, exponent), largest); }

// 1, 2 or 5 times a power of ten.
double round_step(double about) {
  const double unit = power_of_ten(std::floor(std::log10(about)));
  return unit * (about < 1.5 * unit ? 1 : about < 3.3 * unit ? 2 : about < 7 * unit ? 5 : 10);
}

std::vector<double> multiples(double step, Interval interval) {
  std::vector<double> values;
  const auto last = static_cast<Index>(std::floor(interval.high / step + 1e-6));
  for (auto k = static_cast<Index>(std::ceil(interval.low / step - 1e-6)); k <= last; ++k) {
    values.push_back(static_cast<double>(k) * step);
  }
  return values;
}

}  // namespace

Scale::Scale(Interval interval, Spacing spacing) : interval_(interval), spacing_(spacing) {
  if (interval.empty()) {
    interval_ = {0, 1};
  } else if (spacing == Spacing::logarithmic) {
    interval_ = {std::log10(interval.low), std::log10(interval.high)};
  }
  const double size = std::max(std::abs(interval_.low), std::abs(interval_.high));
  if (half_width() > std::max(size * 1e-12, negligible)) return;
  const double room = spacing != Spacing::linear ? std::max(1.0, size / 20) : size > 1e-280 ? size / 20 : 1;
  interval_ = {std::max(interval_.low - room, -largest), std::min(interval_.high + room, largest)};
}

double Scale::fraction(double value) const {
  return ((spacing_ == Spacing::logarithmic ? std::log10(value) : value) / 2 - interval_.low / 2) / half_width();
}

std::vector<double> Scale::round_values() const {
  const double step = round_step(half_width() / 2.5), whole_step = std::max(step, 1.0);
  if (spacing_ != Spacing::logarithmic) return multiples(spacing_ == Spacing::linear ? step : whole_step, interval_);
  const double decades = 2 * half_width();
  if (decades < 1) return Scale({power_of_ten(interval_.low), power_of_ten(interval_.high)}).round_values();
  std::vector<double> values;
  for (const double exponent : multiples(whole_step, {interval_.low - 1, interval_.high})) {
    values.push_back(power_of_ten(exponent));
    if (decades < 2.5) values.insert(values.end(), {2 * values.back(), 5 * values.back()});
  }
  return values;
}

std::vector<Tick> Scale::ticks() const {
  std::vector<Tick> ticks;
  for (const double value : round_values()) {
    // Fourteen digits tell any two ticks apart, and hide the rounding error of the multiplication.
    if (const double at = fraction(value); at > -1e-6 && at < 1 + 1e-6) ticks.push_back({at, rounded(value, 14)});
  }
  return ticks;
}

double widest_label(const std::vector<Tick>& ticks) {
  double widest = 0;
  for (const Tick& tick : ticks) widest = std::max(widest, width_of(tick.label));
  return widest;
}

}  // namespace weft::drawing
