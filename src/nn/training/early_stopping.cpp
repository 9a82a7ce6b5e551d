#include "weft/nn/training/early_stopping.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "nn/state_check.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft::nn {

EarlyStopping::EarlyStopping(const EarlyStoppingOptions& options) : options_(options), best_score_(std::nan("")) {
  if (options.patience < 1) fail<ValueError>("EarlyStopping: patience must be at least 1, not {}", options.patience);
  if (!(options.min_delta >= 0)) {
    fail<ValueError>("EarlyStopping: min_delta must be at least 0, not {}", options.min_delta);
  }
}

bool EarlyStopping::should_stop(double score, const Module& model) {
  const double gain = options_.maximize ? score - best_score_ : best_score_ - score;
  if (std::isnan(best_score_) ? !std::isnan(score) : gain > options_.min_delta) {
    best_state_ = model.state();
    best_score_ = score;
    best_epoch_ = epochs_;
  }
  ++epochs_;
  return (std::isnan(best_score_) ? epochs_ : epochs_ - 1 - best_epoch_) >= options_.patience;
}

void EarlyStopping::restore(Module& model) const {
  if (std::isnan(best_score_)) {
    fail<ValueError>("EarlyStopping: there is no best state, since none of {} scores was a number", epochs_);
  }
  model.load_state(best_state_);
}

Fields EarlyStopping::state() const {
  Fields own{{"epochs", full({}, epochs_, DType::int64, Device::cpu())},
             {"best_epoch", full({}, best_epoch_, DType::int64, Device::cpu())},
             {"best_score", full({}, best_score_, DType::float64, Device::cpu())}};
  insert_with_prefix("best.", best_state_, own);
  Fields fields;
  insert_with_prefix("early_stopping.", own, fields);
  return fields;
}

void EarlyStopping::load_state(const Fields& fields) {
  Fields rest = fields, own = extract_with_prefix("early_stopping.", rest), best = extract_with_prefix("best.", own);
  check_state("EarlyStopping: the fields under 'early_stopping.' are not its state, which is unchanged:",
              {{"epochs", {}}, {"best_epoch", {}}, {"best_score", {}}}, own);
  const Index epochs = read_count("EarlyStopping", *own.find("epochs"));
  const Index best_epoch = read_count("EarlyStopping", *own.find("best_epoch"));
  best_score_ = own.at("best_score").item<double>();
  epochs_ = epochs;
  best_epoch_ = best_epoch;
  best_state_ = std::move(best);
}

}  // namespace weft::nn
