#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "display/canvas.hpp"
#include "display/layout.hpp"
#include "display/scale.hpp"
#include "display/text.hpp"

namespace weft {
namespace {

using namespace drawing;

constexpr double most_height = 440;
constexpr std::size_t most_arrowheads = 1'000, longest_name = 16;
constexpr int boldest = 10;

std::vector<Index> labels_of(const GpuArray& labels, Index nodes) {
  if (is_floating(labels.dtype())) {
    fail<DTypeError>("plot_graph: the labels must be integers or booleans, not {}", labels.dtype());
  }
  if (labels.shape() != Shape{nodes}) {
    fail<ShapeError>("plot_graph: the labels must have shape ({}), one for each node, not {}", nodes, labels.shape());
  }
  return labels.to_vector<Index>();
}

std::vector<double> weights_of(const GpuArray& weights, Index edges) {
  const Index heads = weights.ndim() == 2 ? weights.size(1) : 1;
  if (weights.ndim() == 0 || weights.ndim() > 2 || weights.size(0) != edges || heads == 0) {
    fail<ShapeError>(
        "plot_graph: the edge weights must have shape ({0}) or ({0}, heads), not {1}; attention goes "
        "with the graph that `attend` returns",
        edges, weights.shape());
  }
  const std::vector<double> values = weights.to_vector<double>();
  std::vector<double> means(edges);
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (!std::isfinite(values[i]) || values[i] < 0) {
      fail<ValueError>("plot_graph: a weight must be finite and not negative, but edge {} has {}", i / heads,
                       values[i]);
    }
    means[i / heads] =
        std::min(means[i / heads] + values[i] / static_cast<double>(heads), std::numeric_limits<double>::max());
  }
  return means;
}

// The nodes' pixel positions, scaled alike in x and y to fill the canvas's next band, less `padding` on each side.
std::vector<Point> pixel_positions(Canvas& canvas, const GpuArray& positions, Index nodes, Point padding) {
  if (positions.shape() != Shape{nodes, 2}) {
    fail<ShapeError>("plot_graph: the positions must have shape ({}, 2), not {}", nodes, positions.shape());
  }
  const std::vector<double> values = positions.to_vector<double>();
  Interval x, y;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) {
      fail<ValueError>("plot_graph: a position must be finite, but node {} has {}", i / 2, values[i]);
    }
    (i % 2 == 0 ? x : y).include(values[i] / 4);  // so that no difference overflows
  }
  const double units_per_pixel = std::max({(x.high - x.low) / (Canvas::width - 2 * (Canvas::margin + padding.x)),
                                           (y.high - y.low) / (most_height - 2 * padding.y), 1e-300});
  const Point centre = canvas.band(std::max(y.high - y.low, 0.0) / units_per_pixel + 2 * padding.y).centre();
  std::vector<Point> places;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    places.push_back({centre.x + (values[i] / 4 - (x.low + x.high) / 2) / units_per_pixel,
                      centre.y - (values[i + 1] / 4 - (y.low + y.high) / 2) / units_per_pixel});
  }
  return places;
}

// Collects the SVG paths of the edges that have one boldness.
struct Pen {
  std::string colour;
  double width;
  std::string lines = {}, arrowheads = {};

  // Dark and wide for a weight that is a large share of the largest.
  static Pen of_boldness(int boldness, double radius) {
    const int shade = 222 - 19 * boldness;
    return {fmt::format("#{0:02x}{0:02x}{0:02x}", shade), 0.6 + radius * boldness / 28};
  }

  void loop(Point at, double radius) {
    lines += fmt::format("M{0}a{1:.2g} {1:.2g} 0 1 1 0.1 0", coordinates({at.x, at.y - radius / 3}), radius * 0.9);
  }

  // An arrow ends at the rim of the target's disc. A bent edge keeps to the left, clear of its reverse.
  void edge(Point from, Point to, double radius, bool bent, bool pointed) {
    const double bend = bent ? 0.12 : 0;
    const Point via{(from.x + to.x) / 2 + bend * (to.y - from.y), (from.y + to.y) / 2 - bend * (to.x - from.x)};
    const double length = std::hypot(to.x - via.x, to.y - via.y), head = 3 + 1.6 * width;
    const auto before_end = [&](double back, double aside) {
      const Point along{(to.x - via.x) / length, (to.y - via.y) / length};
      return coordinates({to.x - back * along.x - aside * along.y, to.y - back * along.y + aside * along.x});
    };
    pointed &= length > radius;
    lines += 'M' + coordinates(from) + (bent ? 'Q' + coordinates(via) + ' ' : "L");
    lines += pointed ? before_end(radius + head, 0) : coordinates(to);
    if (pointed) {
      arrowheads += fmt::format("M{}L{} {}z", before_end(radius, 0), before_end(radius + head + 1, head / 2),
                                before_end(radius + head + 1, -head / 2));
    }
  }
};

// Returns the legend of the weights.
std::vector<LegendEntry> draw_edges(Canvas& canvas, const SmallGraph& graph, const std::vector<double>& weights,
                                    const std::vector<Point>& places, double radius) {
  std::set<std::pair<Index, Index>> pairs;
  for (std::size_t i = 0; i < graph.sources.size(); ++i) pairs.emplace(graph.sources[i], graph.targets[i]);
  const double largest = weights.empty() ? 0 : *std::max_element(weights.begin(), weights.end());
  const bool is_legible = graph.sources.size() <= most_arrowheads;
  const int usual = is_legible ? 4 : 2;
  std::vector<Pen> pens;
  for (int boldness = 0; boldness <= boldest; ++boldness) pens.push_back(Pen::of_boldness(boldness, radius));

  for (std::size_t i = 0; i < graph.sources.size(); ++i) {
    const Index source = graph.sources[i], target = graph.targets[i];
    const bool has_reverse = pairs.contains({target, source}), plain = has_reverse && weights.empty();
    Pen& pen = pens[weights.empty() ? usual : largest == 0 ? 0 : std::lround(weights[i] / largest * boldest)];
    if (source == target) {
      pen.loop(places[source], radius);
    } else if (!plain || source < target) {
      pen.edge(places[source], places[target], radius, has_reverse && !plain, is_legible && !plain);
    }
  }
  for (const Pen& pen : pens) {
    canvas.stroke(pen.lines, pen.colour, pen.width);
    canvas.fill(pen.arrowheads, pen.colour);
  }
  if (weights.empty()) return {};
  std::vector<LegendEntry> legend{{"weight 0", pens.front().colour, pens.front().width}};
  for (const int boldness : {boldest / 2, boldest}) {
    const Pen& pen = pens[boldness];
    if (largest > 0) legend.push_back({rounded(largest / boldest * boldness, 2), pen.colour, pen.width});
  }
  return legend;
}

std::vector<LegendEntry> legend_of(const std::vector<Index>& labels, const std::vector<std::string>& names) {
  std::vector<LegendEntry> legend;
  const std::set<Index> present(labels.begin(), labels.end());
  for (const Index label : present) {
    if (label < 0) continue;
    legend.push_back({label < std::ssize(names) ? names[label] : std::to_string(label), colour_of(label)});
  }
  return legend;
}

}  // namespace

Svg plot_graph(const Graph& graph, const GraphPlotOptions& options) {
  const SmallGraph small("plot_graph", graph);
  const std::vector<Index> labels = options.labels ? labels_of(*options.labels, small.nodes) : std::vector<Index>();
  const std::vector<double> weights =
      options.edge_weights ? weights_of(*options.edge_weights, graph.num_edges()) : std::vector<double>();
  if (!options.node_names.empty() && std::ssize(options.node_names) != small.nodes) {
    fail<ShapeError>("plot_graph: there are {} node names for {}", options.node_names.size(),
                     pluralize(small.nodes, "node"));
  }
  std::vector<std::string> names;
  double widest = 0;
  for (const std::string& name : options.node_names) {
    widest = std::max(widest, width_of(names.emplace_back(shortened(name, longest_name))));
  }

  Canvas canvas(options.title);
  const double radius = std::clamp(60 / std::sqrt(static_cast<double>(small.nodes + 1)), 1.6, 9.0);
  const std::vector<Point> places =
      pixel_positions(canvas, options.positions ? *options.positions : graph_layout(graph), small.nodes,
                      {2 * radius + widest, 2.5 * radius + (names.empty() ? 0 : 6)});
  const std::vector<LegendEntry> weight_legend = draw_edges(canvas, small, weights, places, radius);
  canvas.add(fmt::format(R"(<g stroke="#ffffff" stroke-width="{:.1g}">)", radius / 7));
  for (std::size_t node = 0; node < places.size(); ++node) {
    canvas.disc(places[node], radius, colour_of(labels.empty() ? 0 : labels[node]));
  }
  canvas.add(R"(</g><g stroke="#ffffff" stroke-width="4" paint-order="stroke">)");  // keeps edges off the names
  for (std::size_t node = 0; node < names.size(); ++node) {
    canvas.text({places[node].x + radius + 1, places[node].y - radius - 3}, names[node]);
  }
  canvas.add("</g>");
  canvas.legend(legend_of(labels, options.label_names));
  canvas.legend(weight_legend);
  const std::string subject =
      fmt::format("a graph of {} and {}", pluralize(small.nodes, "node"), pluralize(graph.num_edges(), "edge"));
  if (small.nodes == 0) canvas.note(subject);
  return canvas.finish(subject);
}

}  // namespace weft
