#pragma once

#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// What EarlyStopping counts as an improvement, and how long it waits for one.
struct EarlyStoppingOptions {
  /// Stop after this many scores in a row that are no improvement.
  Index patience = 10;
  /// An improvement beats the best score by more than this.
  double min_delta = 0.0;
  /// For a score such as accuracy. Otherwise lower is better, as for a loss.
  bool maximize = false;
};

/// Watches a validation score, and keeps the model's state from when it was best.
class EarlyStopping {
 public:
  /// ValueError for a patience below 1 or a negative min_delta.
  explicit EarlyStopping(const EarlyStoppingOptions& options = {});

  /// Notes one epoch's score, and returns whether the patience has run out. NaN is never an improvement.
  bool should_stop(double score, const Module& model);
  /// Loads the best state into the model. ValueError if there has been no score but NaN.
  void restore(Module& model) const;

  /// NaN until a score that is not NaN has been noted.
  double best_score() const { return best_score_; }
  /// The number of scores that came before the best.
  Index best_epoch() const { return best_epoch_; }

  /// For a checkpoint's extra fields. Every name starts with "early_stopping.", and load_state passes over the others.
  Fields state() const;
  void load_state(const Fields& fields);

 private:
  EarlyStoppingOptions options_;
  Index epochs_ = 0, best_epoch_ = 0;
  double best_score_;
  Fields best_state_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
