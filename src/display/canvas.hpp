// Writing SVG. A picture has no style sheet, script or id, so any number can share a page, and it brings its own
// background, so it reads the same in a dark theme.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/display/plots.hpp"

namespace weft::drawing {

// In pixels from the top left.
struct Point {
  double x = 0, y = 0;
};
struct Box {
  double left, top, right, bottom;

  double width() const { return right - left; }
  double height() const { return bottom - top; }
  Point centre() const { return {(left + right) / 2, (top + bottom) / 2}; }
};

inline constexpr const char *ink = "#333333", *faint = "#e4e4e4", *grey = "#b0b0b0";
// The colour of a curve or a class. Negative ones are grey.
std::string colour_of(Index category);

// As in "12.5 40", for a path.
std::string coordinates(Point point);
// The text's width in pixels. It is an estimate, since the viewer chooses the font.
double width_of(std::string_view text);

struct TextStyle {
  const char* anchor = "start";
  const char* colour = ink;
  int angle = 0;
};

struct LegendEntry {
  std::string name, colour;
  double line_width = 0;  // or 0 for a disc
};

// Parts are laid out from the top down. All text is escaped here.
class Canvas {
 public:
  static constexpr double width = 640, margin = 14, line_height = 18;

  explicit Canvas(const std::string& title);

  // Takes the next `height` pixels, between the margins.
  Box band(double height);
  void legend(const std::vector<LegendEntry>& entries);
  void note(std::string_view words);
  // Names the axes of `plot`: one in a new band, and one to the left of numbers that are `indent` wide.
  void axis_labels(const Box& plot, double indent, const std::string& x_label, const std::string& y_label);

  // `at` is halfway up the letters.
  void text(Point at, std::string_view words, const TextStyle& style = {});
  void rectangle(const Box& box, std::string_view colour);
  void disc(Point centre, double radius, std::string_view colour);
  void line(Point from, Point to, std::string_view colour, double line_width = 1);
  void stroke(std::string_view path, std::string_view colour, double line_width);
  void fill(std::string_view path, std::string_view colour);
  // Appends markup unescaped, so it must hold none of the user's text.
  void add(std::string_view markup);

  // `subject` says what the picture shows.
  Svg finish(const std::string& subject) const;

 private:
  std::string title_, body_;
  double height_ = margin;
};

}  // namespace weft::drawing
