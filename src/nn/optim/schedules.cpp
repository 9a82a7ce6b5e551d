#include "weft/nn/optim/schedules.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.hpp"

namespace weft::nn {

double step_schedule(Index t, Index period, double gamma) {
  if (period < 1) fail<ValueError>("step_schedule: the period must be at least 1, not {}", period);
  if (!(gamma >= 0)) fail<ValueError>("step_schedule: gamma must be at least 0, not {}", gamma);
  const Index drops = std::max<Index>(t, 0) / period;
  return std::pow(gamma, static_cast<double>(drops));
}

double cosine_schedule(Index t, Index length, double last) {
  if (length < 1) fail<ValueError>("cosine_schedule: the length must be at least 1, not {}", length);
  if (!(last >= 0 && last <= 1)) fail<ValueError>("cosine_schedule: the last factor must be from 0 to 1, not {}", last);
  const double progress = static_cast<double>(std::clamp<Index>(t, 0, length)) / static_cast<double>(length);
  return last + (1 - last) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

double warmup_schedule(Index t, Index length) {
  if (length < 0) fail<ValueError>("warmup_schedule: the length must be at least 0, not {}", length);
  t = std::max<Index>(t, 0);
  return t >= length ? 1 : static_cast<double>(t + 1) / static_cast<double>(length);
}

}  // namespace weft::nn
