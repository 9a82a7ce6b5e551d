// Factors for Optimizer::set_lr_factor at time `t`, which counts steps or epochs from 0. They keep no state, and they
// combine by multiplying: warmup_schedule(t, 100) * cosine_schedule(t - 100, 900). A time before 0 counts as 0.
#pragma once

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// 1 at first, and multiplied by `gamma` after every `period`.
double step_schedule(Index t, Index period, double gamma = 0.1);
/// Half a cosine from 1 down to `last`, which it reaches at `length` and keeps.
double cosine_schedule(Index t, Index length, double last = 0.0);
/// (t + 1) / length, until that is 1. A length of 0 is no warm-up.
double warmup_schedule(Index t, Index length);

}  // namespace weft::nn
#pragma GCC visibility pop
