// Each optimiser's options, checked and turned into the rule of its kernel.
#include "nn/optim/optimizer_access.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/optim/rmsprop.hpp"
#include "weft/nn/optim/sgd.hpp"

namespace weft::nn {
namespace {

using weft::detail::OptimizerRule;

OptimizerRule sgd_rule(const SGDOptions& options) {
  check_option("SGD", "momentum", options.momentum);
  if (!(options.dampening >= 0 && options.dampening <= 1)) {
    fail<ValueError>("SGD: dampening must be from 0 to 1, not {}", options.dampening);
  }
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail<ValueError>("SGD: nesterov needs a momentum above 0 and a dampening of 0, but they are {} and {}",
                     options.momentum, options.dampening);
  }
  OptimizerRule rule{"SGD", "sgd", kernels::SgdRule{options.momentum, options.dampening, options.nesterov}, {}};
  rule.options =
      fmt::format("momentum={} dampening={} nesterov={}", options.momentum, options.dampening, options.nesterov);
  if (options.momentum > 0) rule.moments.emplace_back("momentum_buffer");
  return rule;
}

OptimizerRule adam_rule(const char* name, const char* op, const kernels::AdamRule& rule) {
  check_option(name, "beta1", rule.beta1, 1);
  check_option(name, "beta2", rule.beta2, 1);
  check_option(name, "eps", rule.eps);
  return {name,
          op,
          rule,
          {"exp_avg", "exp_avg_sq"},
          fmt::format("beta1={} beta2={} eps={}", rule.beta1, rule.beta2, rule.eps)};
}

OptimizerRule rmsprop_rule(const RMSpropOptions& options) {
  check_option("RMSprop", "alpha", options.alpha, 1);
  check_option("RMSprop", "eps", options.eps);
  check_option("RMSprop", "momentum", options.momentum);
  const kernels::RmsPropRule step{options.alpha, options.eps, options.momentum, options.centered};
  OptimizerRule rule{"RMSprop", "rmsprop", step, {}};
  rule.options =
      fmt::format("alpha={} eps={} momentum={} centered={}", step.alpha, step.eps, step.momentum, step.centered);
  rule.moments.emplace_back("square_avg");  // not in the braces, where g++ 15 sees a false overflow
  if (options.centered) rule.moments.emplace_back("grad_avg");
  if (options.momentum > 0) rule.moments.emplace_back("momentum_buffer");
  return rule;
}

}  // namespace

SGD::SGD(const Parameters& parameters, const SGDOptions& options)
    : Optimizer(sgd_rule(options), parameters, options.lr, options.weight_decay) {}

Adam::Adam(const Parameters& parameters, const AdamOptions& options)
    : Optimizer(adam_rule("Adam", "adam", {options.beta1, options.beta2, options.eps, /*decoupled=*/false}), parameters,
                options.lr, options.weight_decay) {}

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options)
    : Optimizer(adam_rule("AdamW", "adamw", {options.beta1, options.beta2, options.eps, /*decoupled=*/true}),
                parameters, options.lr, options.weight_decay) {}

RMSprop::RMSprop(const Parameters& parameters, const RMSpropOptions& options)
    : Optimizer(rmsprop_rule(options), parameters, options.lr, options.weight_decay) {}

}  // namespace weft::nn
