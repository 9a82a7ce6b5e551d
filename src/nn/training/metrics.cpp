#include "weft/nn/training/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/reductions.hpp"

namespace weft::nn {
namespace {

using Classes = std::vector<Index>;

constexpr Index no_class_limit = Index{1} << 53;  // labels are read as doubles, which are exact below this

Classes read_classes(const char* op, const char* what, const GpuArray& array, Index classes) {
  const auto values = raw::detached(array).to_vector<double>();
  Classes whole(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != std::floor(values[i])) {
      fail<ValueError>("{}: {} {} at position {} is not a whole number", op, what, values[i], i);
    }
    if (values[i] < 0 || values[i] >= static_cast<double>(classes)) {
      fail<IndexError>("{}: {} {} at position {} is out of range{}", op, what, values[i], i,
                       classes == no_class_limit ? "" : fmt::format(" for {} classes", classes));
    }
    whole[i] = static_cast<Index>(values[i]);
  }
  return whole;
}

struct Outcomes {
  Classes predicted, actual;
};

Outcomes read_outcomes(const char* op, const GpuArray& prediction, const GpuArray& labels, Index classes) {
  if (prediction.shape() == labels.shape()) {
    if (is_floating(prediction.dtype())) {
      fail<DTypeError>(
          "{}: a prediction of the labels' shape must hold classes, not {} values; pass `logits > 0`, or scores with a "
          "last axis of classes",
          op, prediction.dtype());
    }
    return {read_classes(op, "prediction", prediction, classes), read_classes(op, "label", labels, classes)};
  }
  const int last = prediction.ndim() - 1;
  if (last < 0 || prediction.shape().part(0, last) != labels.shape() || prediction.size(last) < 2) {
    fail<ShapeError>(
        "{}: the prediction must have the labels' shape {}, or a further axis of at least 2 classes, but has shape {}",
        op, labels.shape(), prediction.shape());
  }
  if (prediction.size(last) > classes) {
    fail<ValueError>("{}: there are {} classes, so choose Average::macro or Average::micro", op, prediction.size(last));
  }
  return {argmax(prediction, last).to_vector<Index>(), read_classes(op, "label", labels, prediction.size(last))};
}

// Scores with a NaN predict nothing, though argmax would take the NaN for the largest.
bool has_nan(const GpuArray& prediction) {
  return is_floating(prediction.dtype()) && sum(isnan(prediction)).item<Index>() > 0;
}

struct ClassCounts {
  Index hits = 0, errors = 0;  // true positives; false positives plus false negatives
  double f1() const { return hits == 0 ? 0 : 2 * static_cast<double>(hits) / static_cast<double>(2 * hits + errors); }
};

std::map<Index, ClassCounts> tally_classes(const Outcomes& outcomes) {
  std::map<Index, ClassCounts> tallies;
  for (std::size_t i = 0; i < outcomes.actual.size(); ++i) {
    if (outcomes.predicted[i] == outcomes.actual[i]) {
      ++tallies[outcomes.actual[i]].hits;
    } else {
      ++tallies[outcomes.actual[i]].errors;
      ++tallies[outcomes.predicted[i]].errors;
    }
  }
  return tallies;
}

// The counts for multi-label rows, which hold a 0 or a 1 for each of `classes` classes.
std::map<Index, ClassCounts> tally_columns(const Outcomes& outcomes, Index classes) {
  std::map<Index, ClassCounts> tallies;
  for (Index i = 0; i < std::ssize(outcomes.actual); ++i) {
    ClassCounts& tally = tallies[i % classes];
    tally.hits += outcomes.predicted[i] * outcomes.actual[i];
    tally.errors += outcomes.predicted[i] != outcomes.actual[i];
  }
  return tallies;
}

}  // namespace

double accuracy(const GpuArray& prediction, const GpuArray& labels) {
  const Outcomes outcomes = read_outcomes("accuracy", prediction, labels, no_class_limit);
  if (has_nan(prediction)) return std::nan("");
  Index right = 0;
  for (Index i = 0; i < labels.size(); ++i) right += outcomes.predicted[i] == outcomes.actual[i];
  return labels.size() == 0 ? std::nan("") : static_cast<double>(right) / static_cast<double>(labels.size());
}

double f1_score(const GpuArray& prediction, const GpuArray& labels, Average average) {
  const bool is_binary = average == Average::binary;
  const bool has_columns = prediction.shape() == labels.shape() && labels.ndim() >= 2 && labels.size(-1) > 1;
  const bool multi_label = has_columns && prediction.dtype() == DType::boolean;
  const Outcomes outcomes =
      read_outcomes("f1_score", prediction, labels, is_binary || multi_label ? 2 : no_class_limit);
  if (has_nan(prediction)) return std::nan("");
  if (is_binary) return tally_classes(outcomes)[1].f1();
  const auto is_0_or_1 = [](const Classes& all) {
    return std::all_of(all.begin(), all.end(), [](Index c) { return c <= 1; });
  };
  if (has_columns && !multi_label && labels.size() > 0 && is_0_or_1(outcomes.predicted) && is_0_or_1(outcomes.actual)) {
    fail<ValueError>(
        "f1_score: {} matrices of 0 and 1 may be multi-label rows or a class for each entry; pass `prediction != 0` "
        "for the first, or flatten both for the second",
        prediction.dtype());
  }
  const auto tallies = multi_label ? tally_columns(outcomes, labels.size(-1)) : tally_classes(outcomes);
  ClassCounts pooled;
  double total = 0;
  for (const auto& [label, tally] : tallies) {
    pooled = {pooled.hits + tally.hits, pooled.errors + tally.errors};
    total += tally.f1();
  }
  return average == Average::micro || tallies.empty() ? pooled.f1() : total / static_cast<double>(tallies.size());
}

double roc_auc(const GpuArray& scores, const GpuArray& labels) {
  if (scores.shape() != labels.shape()) {
    fail<ShapeError>("roc_auc: the scores have shape {}, but the labels have shape {}", scores.shape(), labels.shape());
  }
  const Classes actual = read_classes("roc_auc", "label", labels, 2);
  const auto values = raw::detached(scores).to_vector<double>();
  std::vector<double> negative, positive;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) fail<ValueError>("roc_auc: the score at position {} is NaN", i);
    (actual[i] == 0 ? negative : positive).push_back(values[i]);
  }
  if (negative.empty() || positive.empty()) {
    fail<ValueError>("roc_auc: both classes must be present, but there are {} negative and {} positive labels",
                     negative.size(), positive.size());
  }
  std::sort(negative.begin(), negative.end());
  double wins = 0;
  for (const double score : positive) {
    const auto [below, not_above] = std::equal_range(negative.begin(), negative.end(), score);
    wins += static_cast<double>((below - negative.begin()) + (not_above - negative.begin())) / 2;
  }
  return wins / static_cast<double>(negative.size()) / static_cast<double>(positive.size());
}

}  // namespace weft::nn
