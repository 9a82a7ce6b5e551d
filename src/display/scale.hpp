// Maps values to positions on an axis.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

namespace weft::drawing {

// The least and the greatest of some finite values.
struct Interval {
  double low = std::numeric_limits<double>::infinity(), high = -low;

  bool empty() const { return low > high; }
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

struct Tick {
  double fraction;
  std::string label;
};

enum class Spacing { linear, whole_numbers, logarithmic };

class Scale {
 public:
  // An interval that is empty, or too narrow to divide, is widened. A logarithmic one is of positive values.
  explicit Scale(Interval interval, Spacing spacing = Spacing::linear);

  // 0 at the low end and 1 at the high one.
  double fraction(double value) const;
  // About five round values.
  std::vector<Tick> ticks() const;

 private:
  // Half of high - low, since the whole difference may overflow.
  double half_width() const { return interval_.high / 2 - interval_.low / 2; }
  std::vector<double> round_values() const;

  Interval interval_;  // of the values' logarithms, if the spacing is logarithmic
  Spacing spacing_;
};

// The width in pixels of the widest label.
double widest_label(const std::vector<Tick>& ticks);

}  // namespace weft::drawing
