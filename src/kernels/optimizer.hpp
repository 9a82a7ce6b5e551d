// The optimisers' rules, which are PyTorch's. Each update of one element is written once, for every device.
#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <variant>

#include "kernels/dispatch.hpp"

namespace weft::kernels {

struct SgdRule {
  double momentum, dampening;
  bool nesterov;
};

struct AdamRule {
  double beta1, beta2, eps;
  bool decoupled;  // weight decay shrinks the value, as in AdamW, rather than being added to the gradient
};

struct RmsPropRule {
  double alpha, eps, momentum;
  bool centered;
};

using StepRule = std::variant<SgdRule, AdamRule, RmsPropRule>;

inline constexpr int most_moments = 3;

// One parameter's dense arrays of `size` elements. All but the gradient are updated in place.
struct StepArrays {
  void* value;
  const void* gradient;
  void* moments[most_moments];  // as many as the update keeps; zeros before the first step
  Index size;
};

struct StepSlot {
  StepArrays arrays;
  double lr, weight_decay;
  Index step;  // counted from 1
};

// An infinite value, such as a mask's, stays as it is. It must not reach the moments.
template <class T>
WEFT_HOST_DEVICE T decay_of(T value, T weight_decay) {
  return weight_decay * (std::abs(value) <= std::numeric_limits<T>::max() ? value : 0);
}

// A mean square that overflowed would stay infinite, and freeze its parameter for good. So a finite gradient that would
// cause that is cut to one that cannot. The step does not depend on a gradient's scale.
template <class T>
WEFT_HOST_DEVICE T within_squares(T gradient, T kept_square, T rate) {
  constexpr T most = std::numeric_limits<T>::max(), safe = std::is_same_v<T, float> ? 0x1p63 : 0x1p511;
  const bool overflows = kept_square + rate * gradient * gradient > most && std::abs(gradient) <= most;
  return overflows ? std::copysign(safe, gradient) : gradient;
}

// An update is made on the host, where its constants are rounded to T once.

template <class T, bool has_momentum>
struct SgdUpdate {
  static constexpr int moments = has_momentum;
  T lr, weight_decay, momentum, intake, gradient_share, velocity_share;

  static SgdUpdate of(const SgdRule& rule, const StepSlot& slot) {
    return {T(slot.lr),       T(slot.weight_decay),
            T(rule.momentum), T(slot.step == 1 ? 1 : 1 - rule.dampening),
            T(rule.nesterov), T(rule.nesterov ? rule.momentum : 1)};
  }

  WEFT_HOST_DEVICE void operator()(T& value, T gradient, [[maybe_unused]] T* kept) const {
    gradient += decay_of(value, weight_decay);
    if constexpr (has_momentum) {
      T& velocity = kept[0];
      velocity = momentum * velocity + intake * gradient;
      gradient = gradient_share * gradient + velocity_share * velocity;
    }
    value -= lr * gradient;
  }
};

template <class T>
struct AdamUpdate {
  static constexpr int moments = 2;
  T mean_rate, variance_rate, beta2, eps, weight_decay, shrinkage, step_size, deviation_scale;

  static AdamUpdate of(const AdamRule& rule, const StepSlot& slot) {
    const auto step = static_cast<double>(slot.step);
    return {T(1 - rule.beta1),
            T(1 - rule.beta2),
            T(rule.beta2),
            T(rule.eps),
            T(rule.decoupled ? 0 : slot.weight_decay),
            T(rule.decoupled ? 1 - slot.lr * slot.weight_decay : 1),
            T(slot.lr / (1 - std::pow(rule.beta1, step))),
            T(1 / std::sqrt(1 - std::pow(rule.beta2, step)))};
  }

  WEFT_HOST_DEVICE void operator()(T& value, T gradient, T* kept) const {
    T &mean = kept[0], &variance = kept[1];
    gradient = within_squares(gradient + decay_of(value, weight_decay), beta2 * variance, variance_rate);
    mean += mean_rate * (gradient - mean);
    variance = beta2 * variance + variance_rate * gradient * gradient;
    value = shrinkage * value - step_size * mean / (std::sqrt(variance) * deviation_scale + eps);
  }
};

template <class T, bool centered, bool has_momentum>
struct RmsPropUpdate {
  static constexpr int moments = 1 + centered + has_momentum;
  T lr, weight_decay, alpha, rate, eps, momentum;

  static RmsPropUpdate of(const RmsPropRule& rule, const StepSlot& slot) {
    return {T(slot.lr), T(slot.weight_decay), T(rule.alpha), T(1 - rule.alpha), T(rule.eps), T(rule.momentum)};
  }

  WEFT_HOST_DEVICE void operator()(T& value, T gradient, T* kept) const {
    gradient = within_squares(gradient + decay_of(value, weight_decay), alpha * kept[0], rate);
    T variance = kept[0] = alpha * kept[0] + rate * gradient * gradient;
    if constexpr (centered) {
      T& mean = kept[1];
      mean += rate * (gradient - mean);
      // Under a steady gradient the difference is rounding alone, and its root must not be NaN.
      variance -= mean * mean;
      variance = variance < 0 ? 0 : variance;
    }
    T direction = gradient / (std::sqrt(variance) + eps);
    if constexpr (has_momentum) direction = kept[moments - 1] = momentum * kept[moments - 1] + direction;
    value -= lr * direction;
  }
};

// Calls visitor.operator()<Update>(rule) with the rule's own type and its update.
template <class T, class Visitor>
void visit_update(const StepRule& any, const Visitor& visitor) {
  if (const auto* rule = std::get_if<AdamRule>(&any)) return visitor.template operator()<AdamUpdate<T>>(*rule);
  if (const auto* rule = std::get_if<SgdRule>(&any)) {
    if (rule->momentum > 0) return visitor.template operator()<SgdUpdate<T, true>>(*rule);
    return visitor.template operator()<SgdUpdate<T, false>>(*rule);
  }
  const auto& rule = std::get<RmsPropRule>(any);
  if (rule.centered && rule.momentum > 0) return visitor.template operator()<RmsPropUpdate<T, true, true>>(rule);
  if (rule.centered) return visitor.template operator()<RmsPropUpdate<T, true, false>>(rule);
  if (rule.momentum > 0) return visitor.template operator()<RmsPropUpdate<T, false, true>>(rule);
  visitor.template operator()<RmsPropUpdate<T, false, false>>(rule);
}

class OptimizerKernels {
 public:
  virtual ~OptimizerKernels() = default;
  // float32 or float64. All the slots come in one call, so that a GPU can update them in one launch.
  virtual void step(DType dtype, const StepRule& rule, std::span<const StepSlot> slots) const = 0;
};

}  // namespace weft::kernels
