#include "display/curves.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "display/scale.hpp"
#include "display/text.hpp"

namespace weft {
namespace drawing {
namespace {

constexpr double plot_height = 240, line_width = 1.8;
constexpr std::size_t most_buckets = 600;

double x_of(const Curve& curve, std::size_t i) { return curve.x.empty() ? static_cast<double>(i) : curve.x[i]; }

bool is_plottable(const Curve& curve, std::size_t i, bool log_y) {
  return std::isfinite(x_of(curve, i)) && std::isfinite(curve.y[i]) && (!log_y || curve.y[i] > 0);
}

// The positions of the points to draw, in runs without a gap. A long curve keeps each bucket's extremes.
std::vector<std::set<std::size_t>> runs_of(const Curve& curve, bool log_y) {
  const std::size_t count = curve.y.size(), bucket_size = (count + most_buckets - 1) / most_buckets;
  std::vector<std::set<std::size_t>> runs(1);
  for (std::size_t start = 0; start < count; start += bucket_size) {
    std::vector<std::size_t> plottable;
    for (std::size_t i = start; i < std::min(count, start + bucket_size); ++i) {
      if (is_plottable(curve, i, log_y)) plottable.push_back(i);
    }
    if (plottable.empty()) {
      runs.emplace_back();
      continue;
    }
    const auto is_lower = [&](std::size_t a, std::size_t b) { return curve.y[a] < curve.y[b]; };
    const auto extremes = std::minmax_element(plottable.begin(), plottable.end(), is_lower);
    if (runs.back().empty()) runs.back().insert(plottable.front());
    if (start + bucket_size >= count) runs.back().insert(plottable.back());
    runs.back().insert({*extremes.first, *extremes.second});
  }
  return runs;
}

struct CurveBounds {
  Interval x, y;
  bool x_is_whole = true;
  Index left_out = 0;
};

CurveBounds bounds_of_curves(const std::vector<Curve>& curves, bool log_y) {
  CurveBounds found;
  for (const Curve& curve : curves) {
    for (std::size_t i = 0; i < curve.y.size(); ++i) {
      const double x = x_of(curve, i);
      if (std::isfinite(x)) found.x.include(x);
      found.x_is_whole &= x == std::floor(x);
      if (is_plottable(curve, i, log_y)) {
        found.y.include(curve.y[i]);
      } else {
        ++found.left_out;
      }
    }
  }
  return found;
}

// Draws the grid and its numbers. Returns where the two scales run from 0 to 1.
Box draw_grid(Canvas& canvas, const Scale& x, const Scale& y, const CurvePlotOptions& options) {
  const std::vector<Tick> x_ticks = x.ticks(), y_ticks = y.ticks();
  Box plot = canvas.band(plot_height);
  plot.left += std::max(widest_label(y_ticks) + 8, widest_label(x_ticks) / 2);
  if (!options.y_label.empty()) plot.left += Canvas::line_height;
  plot.right -= widest_label(x_ticks) / 2;
  plot.top += 6;
  plot.bottom -= 8;
  for (const Tick& tick : y_ticks) {
    const double height = plot.bottom - tick.fraction * plot.height();
    canvas.line({plot.left, height}, {plot.right, height}, faint);
    canvas.text({plot.left - 6, height}, tick.label, {.anchor = "end"});
  }
  const Box numbers = canvas.band(Canvas::line_height);
  for (const Tick& tick : x_ticks) {
    const double across = plot.left + tick.fraction * plot.width();
    canvas.line({across, plot.top}, {across, numbers.top}, faint);
    canvas.text({across, numbers.centre().y}, tick.label, {.anchor = "middle"});
  }
  canvas.axis_labels(plot, widest_label(y_ticks) + 8, options.x_label, options.y_label);
  return plot;
}

}  // namespace

void draw_curves(Canvas& canvas, const std::vector<Curve>& curves, const CurvePlotOptions& options) {
  const CurveBounds found = bounds_of_curves(curves, options.log_y);
  const Scale x(found.x, found.x_is_whole ? Spacing::whole_numbers : Spacing::linear);
  const Scale y(found.y, options.log_y ? Spacing::logarithmic : Spacing::linear);
  const Box plot = draw_grid(canvas, x, y, options);

  std::vector<LegendEntry> legend;
  Index number = 0;
  for (const Curve& curve : curves) {
    const std::string colour = colour_of(number++);
    const auto place = [&](std::size_t i) {
      return Point{plot.left + x.fraction(x_of(curve, i)) * plot.width(),
                   plot.bottom - y.fraction(curve.y[i]) * plot.height()};
    };
    std::string path;
    for (const std::set<std::size_t>& run : runs_of(curve, options.log_y)) {
      if (run.size() == 1) {
        canvas.disc(place(*run.begin()), 2.5, colour);
      } else {
        for (const std::size_t i : run) path += (i == *run.begin() ? 'M' : 'L') + coordinates(place(i));
      }
    }
    canvas.stroke(path, colour, line_width);
    if (!curve.name.empty()) legend.push_back({curve.name, colour, 3});
  }
  canvas.legend(legend);
  if (found.left_out > 0) {
    canvas.note(fmt::format("{} left out: not finite{}", pluralize(found.left_out, "point"),
                            options.log_y ? " or not positive" : ""));
  }
}

}  // namespace drawing

Svg plot_curves(const std::vector<Curve>& curves, const CurvePlotOptions& options) {
  for (const Curve& curve : curves) {
    if (!curve.x.empty() && curve.x.size() != curve.y.size()) {
      fail<ShapeError>("plot_curves: curve '{}' has {} values of y, but {} of x", drawing::printable(curve.name),
                       curve.y.size(), curve.x.size());
    }
  }
  drawing::Canvas canvas(options.title);
  drawing::draw_curves(canvas, curves, options);
  return canvas.finish("a plot of " + pluralize(std::ssize(curves), "curve"));
}

}  // namespace weft
