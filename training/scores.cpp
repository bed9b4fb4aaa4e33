#include "yoke/training/scores.hpp"

#include <malloc.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/training/evaluation_parts.hpp"

namespace yoke {
namespace {

/// The sums from which the scores of some samples follow.
class Tally {
 public:
  explicit Tally(const Preprocessing& preprocessing) : preprocessing_(preprocessing), model_(preprocessing.model()) {
    constexpr Index most_classes = 2048;  // the matrix grows with their square
    const Index classes = model_.task == TargetKind::classify                            ? model_.outputs
                          : model_.task == TargetKind::multilabel && model_.outputs == 1 ? 2
                                                                                         : 0;
    if (classes <= most_classes) confusion_.assign(classes, std::vector<Index>(classes));
  }

  void add(const Evaluation& evaluation, const Dataset& data) {
    // A running mean leaves the figures of a single part exactly as they are.
    samples_ += evaluation.samples;
    const double share = static_cast<double>(evaluation.samples) / static_cast<double>(samples_);
    loss_ += (evaluation.loss - loss_) * share;
    accuracy_ += (evaluation.accuracy - accuracy_) * share;
    if (model_.task != TargetKind::regress && confusion_.empty()) return;
    for (Index n = 0; n < data.size(); ++n) {
      const Array outputs = preprocessing_.in_target_units(evaluation.outputs.rows(n, 1));
      const Array targets = preprocessing_.in_target_units(data.targets.rows(n, 1));
      const bool is_padded = data.lengths && model_.output.rank() == 2;
      const Index positions = is_padded ? data.lengths.as<std::int32_t>()[n] : outputs.size() / model_.outputs;
      model_.task == TargetKind::regress
          ? add_errors(outputs.as<double>().first(positions * model_.outputs), targets.as<double>())
          : add_choices(outputs.as<double>(), targets.as<double>().first(positions));
    }
  }

  Scores scores() const {
    const double values = values_ > 0 ? static_cast<double>(values_) : NAN;
    return {.samples = samples_,
            .loss = loss_,
            .accuracy = accuracy_,
            .rmse = std::sqrt(squares_ / values),
            .mae = distances_ / values,
            .confusion = confusion_};
  }

 private:
  void add_errors(std::span<const double> outputs, std::span<const double> targets) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      squares_ += (outputs[i] - targets[i]) * (outputs[i] - targets[i]);
      distances_ += std::abs(outputs[i] - targets[i]);
    }
    values_ += std::ssize(outputs);
  }

  void add_choices(std::span<const double> outputs, std::span<const double> targets) {
    // One output chooses between two classes. It is a logit, unless the model ends with a sigmoid.
    const double threshold = model_.reach.least == 0 && model_.reach.most == 1 ? 0.5 : 0;
    for (Index position = 0; position < std::ssize(targets); ++position) {
      if (model_.task == TargetKind::multilabel) {
        ++confusion_[targets[position] > 0.5][outputs[position] > threshold];
      } else {
        ++confusion_[static_cast<Index>(targets[position])][detail::io::best_output(outputs, model_, position)];
      }
    }
  }

  const Preprocessing& preprocessing_;
  const ModelSpec& model_;
  Index samples_ = 0, values_ = 0;
  double loss_ = 0, accuracy_ = 0, squares_ = 0, distances_ = 0;
  std::vector<std::vector<Index>> confusion_;
};

}  // namespace

Scores score(const Evaluation& evaluation, const Dataset& data, const Preprocessing& preprocessing) {
  Tally tally(preprocessing);
  tally.add(evaluation, data);
  return tally.scores();
}

Index detail::samples_per_part(const Model& model, const Dataset& data, Index batch) {
  constexpr Index values_per_part = 4 << 20;
  Shape output = model.output();
  if (output[0] == any_steps) output[0] = data.features.shape()[1];
  return std::max<Index>(values_per_part / output.size() / batch, 1) * batch;
}

Evaluation detail::evaluate_part(const Model& model, const Dataset& part, const EvaluateOptions& options) {
  Evaluation evaluation = evaluate(model, part, options);
  malloc_trim(0);  // glibc cannot reuse the holes that aligned buffers leave, so its heap would grow with every part
  return evaluation;
}

Scores detail::score_in_parts(const Model& model, const Dataset& data, const Preprocessing& preprocessing,
                              const EvaluateOptions& options) {
  Tally tally(preprocessing);
  const Index count = samples_per_part(model, data, options.batch);
  for (Index first = 0; first < data.size(); first += count) {
    const Dataset part = data.slice(first, std::min(count, data.size() - first));
    tally.add(evaluate_part(model, part, options), part);
  }
  return tally.scores();
}

}  // namespace yoke
