#include "weft/display/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <utility>

#include "base/fail.hpp"
#include "display/curves.hpp"
#include "display/notebook.hpp"
#include "display/text.hpp"

namespace weft {
namespace {

using namespace drawing;

constexpr double seconds_between_redraws = 0.2;

bool on_terminal() { return isatty(STDERR_FILENO) != 0; }

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

double share_of(Index done, Index steps) {
  return done >= steps ? 1 : static_cast<double>(done) / static_cast<double>(steps);
}

// As in "12/100  loss 0.3121".
std::string status_of(Index done, Index steps, const std::vector<Curve>& curves) {
  std::string status = fmt::format("{}/{}", done, steps);
  for (const Curve& curve : curves) status += "  " + curve.name + ' ' + rounded(curve.y.back(), 4);
  std::replace(status.begin(), status.end(), '\n', ' ');
  return printable(status);
}

Svg picture_of(Index done, Index steps, std::vector<Curve> curves, const CurvePlotOptions& options) {
  const std::string status = status_of(done, steps, curves), count = fmt::format("{}/{}", done, steps);
  Canvas canvas(options.title);
  const Box band = canvas.band(Canvas::line_height + 6);
  const Box bar{band.left, band.top + 2, band.right - width_of(fmt::format("{0}/{0}", std::max(done, steps))) - 10,
                band.top + 10};
  canvas.rectangle(bar, faint);
  canvas.rectangle({bar.left, bar.top, bar.left + share_of(done, steps) * bar.width(), bar.bottom}, colour_of(0));
  canvas.text({band.right, bar.centre().y}, count, {.anchor = "end"});
  for (Curve& curve : curves) curve.name = shortened(curve.name, 28) + ' ' + rounded(curve.y.back(), 4);
  if (!curves.empty()) draw_curves(canvas, curves, options);
  return canvas.finish(status);
}

void print_line(double share, const std::string& status, bool is_final) {
  constexpr std::size_t width = 30;
  const auto filled = static_cast<std::size_t>(share * width);
  const std::string line = '[' + std::string(filled, '#') + std::string(width - filled, '.') + "] " + status;
  if (!on_terminal()) {
    std::cerr << line + '\n';
    return;
  }
  // A line that wraps could not be redrawn.
  winsize window = {};
  const bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1;
  std::cerr << "\r\33[K" + (is_final ? line + '\n' : has_width ? shortened(line, window.ws_col - 1U) : line);
}

}  // namespace

Reading::Reading(const std::string& name, double value) : name(name), value(value) {}

Reading::Reading(const std::string& name, const GpuArray& value) : name(name), value(0) {
  if (value.size() != 1) {
    fail<ShapeError>("Reading: '{}' must have one element, but has shape {}", printable(name), value.shape());
  }
  this->value = value.item<double>();
}

Progress::Progress(Index steps, const CurvePlotOptions& options) : steps_(steps), options_(options) {
  if (steps < 0) fail<ValueError>("Progress: the number of steps must not be negative, but is {}", steps);
}

void Progress::step(const std::vector<Reading>& readings) {
  for (const Reading& reading : readings) {
    auto curve = std::find_if(curves_.begin(), curves_.end(), [&](const Curve& c) { return c.name == reading.name; });
    if (curve == curves_.end()) {
      curves_.push_back({reading.name, {reading.value}, {static_cast<double>(done_ + 1)}});
      continue;
    }
    curve->x.push_back(static_cast<double>(done_ + 1));
    curve->y.push_back(reading.value);
  }
  if (++done_ == steps_) return finish();
  if (is_due()) show(false);
}

void Progress::finish() {
  if (std::exchange(finished_at_, done_) != done_) show(true);
}

bool Progress::is_due() const {
  if (running_notebook() != nullptr || on_terminal()) return done_ == 1 || now() - shown_at_ >= seconds_between_redraws;
  const Index steps = std::max<Index>(steps_, 1);
  return 10 * done_ / steps != 10 * (done_ - 1) / steps;
}

void Progress::show(bool is_final) {
  if (const detail::Notebook* notebook = running_notebook()) {
    static Index pictures = 0;
    // A loop that goes on in another cell gets a picture there.
    const std::string cell = notebook->cell();
    const bool replaces = std::exchange(cell_, cell) == cell;
    if (!replaces) picture_id_ = fmt::format("{}-{}", cell, pictures++);
    notebook->show(picture_of(done_, steps_, curves_, options_), picture_id_, replaces);
  } else {
    print_line(share_of(done_, steps_), status_of(done_, steps_, curves_), is_final);
  }
  shown_at_ = now();
}

}  // namespace weft
