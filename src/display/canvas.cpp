#include "display/canvas.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "display/text.hpp"
#include "io/file.hpp"

namespace weft {
namespace drawing {
namespace {

constexpr double character_width = 7;

double to_tenths(double pixels) { return std::round(pixels * 10) / 10; }

std::string fitted(std::string_view text, double pixels) {
  return shortened(text, static_cast<std::size_t>(pixels / character_width));
}

}  // namespace

std::string colour_of(Index category) {
  // Colour-blind readers can tell apart the palette of Okabe and Ito (2008).
  static constexpr std::array first{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"};
  if (category < 0) return grey;
  if (category < std::ssize(first)) return first[category];
  // Stepping the hue by the golden angle never repeats a hue.
  const double hue = static_cast<double>(category % 100'003) * 2.399963, middle = category % 2 == 0 ? 160 : 90;
  const auto channel = [&](double third) { return std::lround(middle + 85 * std::cos(hue + third * 2.094395)); };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(0), channel(1), channel(2));
}

std::string coordinates(Point point) { return fmt::format("{:g} {:g}", to_tenths(point.x), to_tenths(point.y)); }

double width_of(std::string_view text) { return character_width * static_cast<double>(length_of(text)); }

Canvas::Canvas(const std::string& title) : title_(title) {
  if (title.empty()) return;
  const Box box = band(line_height + 6);
  add(R"(<g font-size="14" font-weight="bold">)");
  text({box.centre().x, box.top + 6}, fitted(title, box.width() / 1.2), {.anchor = "middle"});
  add("</g>");
}

Box Canvas::band(double height) {
  height_ += height;
  return {margin, height_ - height, width - margin, height_};
}

void Canvas::legend(const std::vector<LegendEntry>& entries) {
  constexpr std::size_t most = 24;
  constexpr double sample = 18;
  Point at{width, 0};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (i == most) return note(fmt::format("and {} more", entries.size() - most));
    const LegendEntry& entry = entries[i];
    const std::string name = shortened(entry.name, 40);
    if (at.x + sample + width_of(name) > width - margin) at = {margin, band(line_height).centre().y};
    if (entry.line_width > 0) {
      line(at, {at.x + sample - 4, at.y}, entry.colour, entry.line_width);
    } else {
      disc({at.x + sample / 2, at.y}, 5, entry.colour);
    }
    text({at.x + sample + 2, at.y}, name);
    at.x += sample + width_of(name) + 16;
  }
}

void Canvas::note(std::string_view words) {
  text({margin, band(line_height).centre().y}, words, {.colour = "#666666"});
}

void Canvas::axis_labels(const Box& plot, double indent, const std::string& x_label, const std::string& y_label) {
  if (!y_label.empty()) {
    const double room = 2 * std::min(plot.centre().y, height_ - plot.centre().y);
    text({plot.left - indent - 12, plot.centre().y}, fitted(y_label, room), {.anchor = "middle", .angle = -90});
  }
  if (!x_label.empty()) {
    text({plot.centre().x, band(line_height).centre().y}, fitted(x_label, width / 2), {.anchor = "middle"});
  }
}

void Canvas::text(Point at, std::string_view words, const TextStyle& style) {
  const std::string turn =
      style.angle == 0 ? "" : fmt::format(R"svg( transform="rotate({} {})")svg", style.angle, coordinates(at));
  add(fmt::format(R"(<text x="{:g}" y="{:g}" text-anchor="{}" fill="{}"{}>{}</text>)", to_tenths(at.x),
                  to_tenths(at.y + 4), style.anchor, style.colour, turn, escaped(words)));
}

void Canvas::rectangle(const Box& box, std::string_view colour) {
  add(fmt::format(R"(<rect x="{:g}" y="{:g}" width="{:g}" height="{:g}" fill="{}"/>)", to_tenths(box.left),
                  to_tenths(box.top), to_tenths(box.width()), to_tenths(box.height()), colour));
}

void Canvas::disc(Point centre, double radius, std::string_view colour) {
  add(fmt::format(R"(<circle cx="{:g}" cy="{:g}" r="{:g}" fill="{}"/>)", to_tenths(centre.x), to_tenths(centre.y),
                  to_tenths(radius), colour));
}

void Canvas::line(Point from, Point to, std::string_view colour, double line_width) {
  stroke('M' + coordinates(from) + 'L' + coordinates(to), colour, line_width);
}

void Canvas::stroke(std::string_view path, std::string_view colour, double line_width) {
  if (path.empty()) return;
  add(fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{:.2g}"/>)", path, colour, line_width));
}

void Canvas::fill(std::string_view path, std::string_view colour) {
  if (!path.empty()) add(fmt::format(R"(<path d="{}" fill="{}"/>)", path, colour));
}

void Canvas::add(std::string_view markup) { body_ += markup; }

Svg Canvas::finish(const std::string& subject) const {
  const std::string text = printable(title_.empty() ? subject : title_ + ": " + subject);
  return {fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:g}" height="{1:g}" )"
                      R"(viewBox="0 0 {0:g} {1:g}" role="img" font-family="sans-serif" font-size="12" )"
                      R"(stroke-linejoin="round"><desc>{2}</desc>)"
                      R"(<rect width="{0:g}" height="{1:g}" rx="6" fill="#ffffff"/>{3}</svg>)"
                      "\n",
                      width, std::ceil(height_ + margin / 2), escaped(text), body_),
          text};
}

}  // namespace drawing

void save_svg(const std::string& path, const Svg& picture) {
  io::AtomicFile file("save_svg", path);
  file.append(picture.markup.data(), std::ssize(picture.markup));
  file.commit();
}

}  // namespace weft
