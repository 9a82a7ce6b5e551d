#include "weft/autodiff/check_finite.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "array/raw.hpp"
#include "autodiff/op_call.hpp"
#include "base/fail.hpp"
#include "base/per_thread.hpp"
#include "base/shapes.hpp"

namespace weft {
namespace {

std::vector<CheckFiniteOptions>& open_checks() { return per_thread<std::vector<CheckFiniteOptions>>(); }

// Such as "cross_entropy > log_softmax".
std::string calls_from_outermost() {
  std::string calls;
  for (const OpCall* call = OpCall::current(); call != nullptr; call = call->caller()) {
    calls.insert(0, call->title() + (calls.empty() ? "" : " > "));
  }
  return calls;
}

}  // namespace

CheckFinite::CheckFinite(const CheckFiniteOptions& options) { open_checks().push_back(options); }

CheckFinite::~CheckFinite() {
  if (!open_checks().empty()) open_checks().pop_back();
}

bool results_are_checked() { return !open_checks().empty(); }

void check_result(const GpuArray& result) {
  if (!results_are_checked() || !is_floating(result.dtype())) return;
  const auto values = raw::detached(result).to_vector<double>();
  const bool allow_infinity = open_checks().back().allow_infinity;
  const auto bad = std::find_if(values.begin(), values.end(), [&](double value) {
    return allow_infinity ? std::isnan(value) : !std::isfinite(value);
  });
  if (bad == values.end()) return;
  fail<ValueError>("{}: produced {} at element {} of a result of shape {}", calls_from_outermost(),
                   std::isnan(*bad) ? "NaN"
                   : *bad > 0       ? "infinity"
                                    : "-infinity",
                   coordinates_of(bad - values.begin(), result.shape()), result.shape());
}

}  // namespace weft
