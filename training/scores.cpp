#include "yoke/training/scores.hpp"

#include "yoke/data/preprocessing/recipe.hpp"

namespace yoke {
namespace {

void add_errors(const Array& outputs, const Array& targets, Scores& scores) {
  double squares = 0, distances = 0;
  for (Index i = 0; i < outputs.size(); ++i) {
    const double error = outputs.as<double>()[i] - targets.as<double>()[i];
    squares += error * error;
    distances += std::abs(error);
  }
  scores.rmse = std::sqrt(squares / outputs.size());
  scores.mae = distances / outputs.size();
}

/// With `is_binary`, one logit and one target from 0 to 1 choose between two classes.
void add_confusion(const Array& outputs, const Array& targets, bool is_binary, Scores& scores) {
  const Index classes = is_binary ? 2 : outputs.size() / scores.samples;
  constexpr Index most_classes = 2048;  // the matrix grows with their square
  if (classes > most_classes) return;
  scores.confusion.assign(classes, std::vector<Index>(classes));
  for (Index n = 0; n < scores.samples; ++n) {
    const std::span<double> y = outputs.rows(n, 1).as<double>();
    const double target = targets.as<double>()[n];
    if (is_binary) {
      ++scores.confusion[target > 0.5][y[0] > 0];
    } else {
      ++scores.confusion[static_cast<Index>(target)][std::ranges::max_element(y) - y.begin()];
    }
  }
}

}  // namespace

Scores score(const Evaluation& evaluation, const Dataset& data, const Preprocessing& preprocessing) {
  Scores scores{evaluation.samples, evaluation.loss, evaluation.accuracy};
  const ModelSpec& model = preprocessing.recipe().model;
  const Array outputs = preprocessing.in_target_units(evaluation.outputs),
              targets = preprocessing.in_target_units(data.targets);
  if (model.task == TargetKind::regress) {
    add_errors(outputs, targets, scores);
  } else if (model.task == TargetKind::classify || model.outputs == 1) {
    add_confusion(outputs, targets, model.task == TargetKind::multilabel, scores);
  }
  return scores;
}

}  // namespace yoke
