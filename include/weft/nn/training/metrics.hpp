// Measures of a classifier, with scikit-learn's numbers. They are computed on the host, so they wait for a GPU.
//
// A prediction is either scores of shape (..., classes), whose largest counts, or the classes themselves, in the
// labels' shape: `logits > 0`, say. Labels are whole numbers from 0, of any dtype and on any device. The
// accuracy and the F1 of scores that hold a NaN are NaN.
#pragma once

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// The share of the labels that are predicted right; NaN if there are none.
double accuracy(const GpuArray& prediction, const GpuArray& labels);

/// How f1_score makes one number of several classes.
enum class Average {
  /// The F1 of class 1, where the classes are 0 and 1.
  binary,
  /// The mean of the F1 of each class that is predicted or present.
  macro,
  /// One F1 from the counts of all the classes.
  micro
};

/// 2 TP / (2 TP + FP + FN), in true positives, false positives and false negatives; 0 if all three are 0.
/// A boolean prediction with two or more axes is multi-label: its last axis says which classes a sample has.
/// Integer matrices of only 0 and 1 could mean either, so their macro or micro average is a ValueError.
double f1_score(const GpuArray& prediction, const GpuArray& labels, Average average = Average::binary);

/// The chance that a positive sample scores above a negative one, with a tie as half. The scores have the labels'
/// shape. ValueError for a NaN, and unless the labels are 0 and 1 with both present.
double roc_auc(const GpuArray& scores, const GpuArray& labels);

}  // namespace weft::nn
#pragma GCC visibility pop
