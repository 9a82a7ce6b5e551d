#pragma once

#include <string>

#include "weft/autodiff/transforms.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// How far and how strictly gradcheck compares. The defaults suit float64 values near 1.
struct GradcheckOptions {
  /// Derivatives of every order up to this one are checked.
  int order = 1;
  /// The step of the central differences.
  double step = 1e-6;
  /// A derivative passes if it is within atol + rtol * |finite difference|.
  double rtol = 1e-5;
  double atol = 1e-7;
  /// For large inputs: compare one random projection for each input, which takes two evaluations whatever its size.
  /// Where that differs, halving the input finds an element to report.
  bool fast = false;
};

/// What gradcheck found. A wrong derivative is reported here, not thrown.
struct GradcheckReport {
  /// Whether every derivative was within the tolerance.
  bool passed = false;
  /// The largest absolute difference between the tape and finite differences.
  double max_error = 0;
  /// After a failure: the order, the input, the element and both values.
  std::string message = {};
};

/// Compares the tape's derivative of each output element in each input element with finite differences.
/// The output may have any shape. Inputs of integer dtypes are passed as they are, and a float32 input or output fails
/// the check: it is too coarse for finite differences. Every evaluation draws the same random numbers.
GradcheckReport gradcheck(const Function& function, const Arrays& at, const GradcheckOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
