#pragma once

#include <string>
#include <vector>

#include "weft/display/plots.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A named number, such as a loss.
struct Reading {
  /// From a number, or from an array with one element, which waits for the GPU.
  Reading(const std::string& name, double value);
  Reading(const std::string& name, const GpuArray& value);

  /// The name of its curve, and its value.
  std::string name;
  double value;
};

/// Shows how far a loop has come. In a notebook it is a bar above the curves so far, and on a terminal a line on
/// standard error; both are redrawn in place. Into a file or a pipe it writes a line at each tenth of the steps.
///
///     Progress progress(epochs);
///     for (int epoch = 0; epoch < epochs; ++epoch) progress.step({{"loss", train()}});
class Progress {
 public:
  /// For a loop of this many steps. ValueError if it is negative.
  explicit Progress(Index steps, const CurvePlotOptions& options = {});

  /// Counts a step, and adds each reading to the curve of its name. A name need not come in every step.
  void step(const std::vector<Reading>& readings = {});
  /// Shows the final state of a loop that ended early. The last step does so by itself.
  void finish();

  /// The readings so far, against steps counted from 1, in the form that plot_curves takes.
  std::vector<Curve> curves() const { return curves_; }

 private:
  bool is_due() const;
  void show(bool is_final);

  Index steps_, done_ = 0, finished_at_ = 0;
  CurvePlotOptions options_;
  std::vector<Curve> curves_;
  double shown_at_ = 0;  // in seconds
  std::string cell_, picture_id_;
};

}  // namespace weft
#pragma GCC visibility pop
