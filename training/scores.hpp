#pragma once

#include <cmath>

#include "yoke/data/preprocessing.hpp"
#include "yoke/training/evaluator.hpp"

namespace yoke {

/// How well a model finds one class, or one of several labels. A share of no samples is 0.
struct ClassScores {
  Index samples;
  double precision, recall, f1;
  double auc;  ///< against all the other samples; NaN unless there are both
};

/// How well a model does on labelled samples. Figures that do not apply are NaN.
struct Scores {
  Index samples = 0;
  double loss = NAN, accuracy = NAN;
  double rmse = NAN, mae = NAN;  ///< for regression, in the targets' own units
  std::vector<std::vector<Index>>
      confusion;                   ///< [true class][predicted class], for a model that picks one of at most 2048
  double balanced_accuracy = NAN;  ///< the mean recall of the classes that have samples
  double f1 = NAN;                 ///< the mean over the classes that have samples or were answered
  double auc = NAN;                ///< the mean over the classes that have one
  std::vector<ClassScores> by_class;
};

/// `evaluation` must come from running `data`, which `preprocessing` prepared.
Scores score(const Evaluation& evaluation, const Dataset& data, const Preprocessing& preprocessing);

namespace detail {
/// One of those scores, by which trainings are compared.
enum class Metric { loss, accuracy, balanced_accuracy, f1, auc, rmse, mae };
}  // namespace detail

}  // namespace yoke
