#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "display/canvas.hpp"
#include "display/scale.hpp"
#include "display/text.hpp"

namespace weft {
namespace {

using namespace drawing;

constexpr Index most_cells = 128;
constexpr double largest_cell = 44, most_map_height = 400, bar_width = 14;

// The matrix's rows or its columns, of which each cell covers `block`.
struct MapAxis {
  MapAxis(const char* kind, Index extent, const std::vector<std::string>& names)
      : extent(extent), block(std::max<Index>(1, (extent + most_cells - 1) / most_cells)), names(names) {
    if (!names.empty() && std::ssize(names) != extent) {
      fail<ShapeError>("plot_heat_map: there are {} {} names for {}", names.size(), kind, pluralize(extent, kind));
    }
  }

  Index cells() const { return (extent + block - 1) / block; }
  Index size_of(Index cell) const { return std::min(block, extent - cell * block); }
  std::string label(Index cell) const {
    return names.empty() ? std::to_string(cell * block) : shortened(names[cell * block], 20);
  }
  double widest_label() const {
    double widest = 0;
    for (Index cell = 0; cell < cells(); ++cell) widest = std::max(widest, width_of(label(cell)));
    return widest;
  }
  // As many labels as fit in `length` pixels, if each takes `room`.
  std::vector<Tick> ticks(double length, double room) const {
    const auto count = static_cast<double>(cells());
    auto step = static_cast<Index>(std::ceil(room * count / length));
    if (step > 2 && names.empty()) step = (step + 4) / 5 * 5;
    std::vector<Tick> ticks;
    for (Index cell = 0; cell < cells(); cell += step) {
      ticks.push_back({(static_cast<double>(cell) + 0.5) / count, label(cell)});
    }
    return ticks;
  }

  Index extent, block;
  const std::vector<std::string>& names;
};

// The mean of each cell's block, in row-major order. One band of rows is on the host at a time.
std::vector<double> block_means(const GpuArray& matrix, const MapAxis& rows, const MapAxis& columns) {
  std::vector<double> means(rows.cells() * columns.cells());
  for (Index row = 0; row < rows.cells(); ++row) {
    const auto band = raw::slice(matrix, {0, row * rows.block, rows.size_of(row)}).to_vector<double>();
    for (Index i = 0; i < std::ssize(band); ++i) {
      const Index column = i % columns.extent / columns.block;
      means[row * columns.cells() + column] +=
          band[i] / static_cast<double>(rows.size_of(row) * columns.size_of(column));
    }
  }
  return means;
}

// Pale to dark blue, or for values of both signs blue through white to red.
class ColourScale {
 public:
  static constexpr int shades = 65;

  explicit ColourScale(Interval interval)
      : scale_(interval), diverges_(interval.low < 0 && interval.low == -interval.high) {}

  std::vector<Tick> ticks() const { return scale_.ticks(); }
  int shade(double value) const {
    return static_cast<int>(std::lround(std::clamp(scale_.fraction(value), 0.0, 1.0) * (shades - 1)));
  }
  bool is_dark(int shade) const { return channel(shade, 1) < 135; }
  std::string colour(int shade) const {
    return fmt::format("#{:02x}{:02x}{:02x}", channel(shade, 0), channel(shade, 1), channel(shade, 2));
  }

 private:
  int channel(int shade, int which) const {
    using Stops = std::array<std::array<int, 3>, 5>;
    static constexpr Stops rising{{{252, 250, 222}, {170, 222, 185}, {70, 175, 195}, {30, 100, 170}, {12, 32, 92}}};
    static constexpr Stops diverging{{{24, 84, 160}, {128, 180, 220}, {246, 246, 246}, {240, 156, 120}, {170, 28, 40}}};
    constexpr int between = (shades - 1) / 4;
    const Stops& stops = diverges_ ? diverging : rising;
    const int below = std::min(shade / between, 3), past = shade - below * between;
    return (stops[below][which] * (between - past) + stops[below + 1][which] * past) / between;
  }

  Scale scale_;
  bool diverges_;
};

// The high end of a scale that starts at `low`. It is above `low` even if no value is.
double end_above(double low, double highest) {
  return highest > low ? highest : std::min(low + std::max(1.0, std::abs(low)), std::numeric_limits<double>::max());
}

Interval interval_of(const std::vector<double>& values, const HeatMapOptions& options) {
  for (const std::optional<double>& end : {options.low, options.high}) {
    if (end && !std::isfinite(*end)) fail<ValueError>("plot_heat_map: low and high must be finite, not {}", *end);
  }
  if (options.low && options.high && *options.low >= *options.high) {
    fail<ValueError>("plot_heat_map: low must be below high, but they are {} and {}", *options.low, *options.high);
  }
  Interval interval;
  for (const double value : values) {
    if (std::isfinite(value)) interval.include(value);
  }
  if (options.low) return {*options.low, options.high.value_or(end_above(*options.low, interval.high))};
  if (options.high) return {-end_above(-*options.high, -interval.low), *options.high};
  if (interval.low < 0 && interval.high > 0)
    return {std::min(interval.low, -interval.high), std::max(interval.high, -interval.low)};
  return interval;
}

// One path for each colour, in units of a cell.
void draw_cells(Canvas& canvas, const Box& plot, const std::vector<double>& values, Index columns,
                const ColourScale& colours) {
  std::map<std::string, std::string> paths;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const std::string colour = std::isfinite(values[i]) ? colours.colour(colours.shade(values[i])) : grey;
    paths[colour] += fmt::format("M{} {}h1v1h-1z", i % columns, i / columns);
  }
  const Index rows = std::ssize(values) / columns;
  const Point cell{plot.width() / static_cast<double>(columns), plot.height() / static_cast<double>(rows)};
  canvas.add(fmt::format(R"svg(<g transform="translate({}) scale({:g} {:g})" shape-rendering="crispEdges">)svg",
                         coordinates({plot.left, plot.top}), cell.x, cell.y));
  for (const auto& [colour, path] : paths) canvas.fill(path, colour);
  canvas.add("</g>");

  std::vector<std::string> labels;
  for (const double value : values) {
    const double size = std::abs(value);
    labels.push_back(size >= 100 && size < 1e5 ? rounded(std::round(value), 6) : rounded(value, size < 1 ? 2 : 3));
    if (width_of(labels.back()) > cell.x || cell.y < Canvas::line_height) return;
  }
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index row = i / columns, column = i % columns;
    const bool is_dark = std::isfinite(values[i]) && colours.is_dark(colours.shade(values[i]));
    canvas.text({plot.left + (static_cast<double>(column) + 0.5) * cell.x,
                 plot.top + (static_cast<double>(row) + 0.5) * cell.y},
                labels[i], {.anchor = "middle", .colour = is_dark ? "#ffffff" : ink});
  }
}

void draw_colour_bar(Canvas& canvas, const Box& bar, const ColourScale& colours) {
  // Each shade covers the upper end of the one before, so no seam shows.
  for (int shade = 0; shade < ColourScale::shades; shade += 2) {
    const double bottom = bar.bottom - bar.height() * shade / (ColourScale::shades + 1);
    canvas.rectangle({bar.left, bar.top, bar.right, bottom}, colours.colour(shade));
  }
  const std::vector<Tick> ticks = colours.ticks();
  const std::size_t step = 1 + static_cast<std::size_t>(static_cast<double>(ticks.size()) * 15 / bar.height());
  for (std::size_t i = ticks.size() / 2 % step; i < ticks.size(); i += step) {
    canvas.text({bar.right + 5, bar.bottom - ticks[i].fraction * bar.height()}, ticks[i].label);
  }
}

void draw_column_labels(Canvas& canvas, const Box& plot, const MapAxis& columns, double free_height) {
  const double widest = columns.widest_label();
  const bool turned = !columns.names.empty() && widest * static_cast<double>(columns.cells()) > plot.width();
  canvas.band(std::max(0.0, (turned ? widest + 8 : Canvas::line_height) - free_height));
  for (const Tick& tick : columns.ticks(plot.width(), turned ? 13 : columns.names.empty() ? widest + 6 : 1)) {
    const double across = plot.left + tick.fraction * plot.width();
    canvas.text({across, plot.bottom + (turned ? 5 : 11)}, tick.label,
                {.anchor = turned ? "end" : "middle", .angle = turned ? -90 : 0});
  }
}

}  // namespace

Svg plot_heat_map(const GpuArray& matrix, const HeatMapOptions& options) {
  if (matrix.ndim() > 2) {
    fail<ShapeError>("plot_heat_map: the array must have at most 2 axes, but has shape {}", matrix.shape());
  }
  const MapAxis rows("row", matrix.ndim() == 2 ? matrix.size(0) : 1, options.row_names);
  const MapAxis columns("column", matrix.ndim() > 0 ? matrix.size(-1) : 1, options.column_names);
  const std::vector<double> values = block_means(raw::reshape(matrix, {rows.extent, columns.extent}), rows, columns);
  const ColourScale colours(interval_of(values, options));
  const std::string subject = fmt::format("a heat map of shape {}", matrix.shape());
  Canvas canvas(options.title);
  if (values.empty()) {
    canvas.note(subject + ", with no elements");
    return canvas.finish(subject);
  }

  const double left = Canvas::margin + (options.y_label.empty() ? 0 : Canvas::line_height) + rows.widest_label() + 6;
  const double room = Canvas::width - Canvas::margin - left - 2 * bar_width - 5 - widest_label(colours.ticks());
  const double cell_width = std::min(largest_cell, room / static_cast<double>(columns.cells()));
  const double height = std::min(most_map_height, std::max(cell_width, 14.0) * static_cast<double>(rows.cells()));
  const double width = cell_width * static_cast<double>(columns.cells());
  const Box band = canvas.band(std::max(height, 60.0) + 6);
  const Box plot{left + (room - width) / 2, band.top + 6, left + (room + width) / 2, band.top + 6 + height};

  draw_cells(canvas, plot, values, columns.cells(), colours);
  draw_colour_bar(canvas, {plot.right + bar_width, plot.top, plot.right + 2 * bar_width, band.bottom}, colours);
  for (const Tick& tick : rows.ticks(height, 13)) {
    canvas.text({plot.left - 6, plot.top + tick.fraction * height}, tick.label, {.anchor = "end"});
  }
  draw_column_labels(canvas, plot, columns, band.bottom - plot.bottom);
  canvas.axis_labels(plot, rows.widest_label() + 6, options.x_label, options.y_label);
  if (rows.block * columns.block > 1) {
    canvas.note(fmt::format("a cell is the mean of {} and {}", pluralize(rows.block, "row"),
                            pluralize(columns.block, "column")));
  }
  if (!std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); })) {
    canvas.legend({{"not finite", grey}});
  }
  return canvas.finish(subject);
}

}  // namespace weft
