#include "yoke/training/scores.hpp"

#include <malloc.h>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/training/class_metrics.hpp"
#include "yoke/training/evaluation_parts.hpp"

namespace yoke {
namespace {

/// The sums from which the scores of some samples follow.
class ScoreSums {
 public:
  explicit ScoreSums(const Preprocessing& preprocessing)
      : preprocessing_(preprocessing),
        model_(preprocessing.model()),
        is_exclusive_(model_.task == TargetKind::classify ||
                      (model_.task == TargetKind::multilabel && model_.outputs == 1)),
        classes_(model_.task == TargetKind::regress                       ? 0
                 : model_.task == TargetKind::multilabel && is_exclusive_ ? 2
                                                                          : model_.outputs),
        metrics_(classes_) {
    constexpr Index most_classes = 2048;  // the matrix grows with their square
    if (is_exclusive_ && classes_ <= most_classes) confusion_.assign(classes_, std::vector<Index>(classes_));
  }

  void add(const Evaluation& evaluation, const Dataset& data) {
    has_probabilities_ = evaluation.has_probabilities;
    // A running mean leaves the figures of a single part exactly as they are.
    samples_ += evaluation.samples;
    const double share = static_cast<double>(evaluation.samples) / static_cast<double>(samples_);
    loss_ += (evaluation.loss - loss_) * share;
    accuracy_ += (evaluation.accuracy - accuracy_) * share;
    for (Index n = 0; n < data.size(); ++n) {
      const Array outputs = preprocessing_.in_target_units(evaluation.outputs.rows(n, 1));
      const Array targets = preprocessing_.in_target_units(data.targets.rows(n, 1));
      const bool is_padded = data.lengths && model_.output.rank() == 2;
      const Index positions = is_padded ? data.lengths.as<std::int32_t>()[n] : outputs.size() / model_.outputs;
      if (model_.task == TargetKind::regress) {
        add_errors(outputs.as<double>().first(positions * model_.outputs), targets.as<double>());
      } else {
        for (Index position = 0; position < positions; ++position)
          add_choice(outputs.as<double>(), targets.as<double>(), position);
        if (model_.output.rank() == 0) add_ranks(outputs.as<double>(), targets.as<double>());
      }
    }
  }

  Scores scores() {
    const double values = values_ > 0 ? static_cast<double>(values_) : NAN;
    Scores all{.samples = samples_,
               .loss = loss_,
               .accuracy = accuracy_,
               .rmse = std::sqrt(squares_ / values),
               .mae = distances_ / values,
               .confusion = confusion_};
    metrics_.add_to(all, is_exclusive_);
    return all;
  }

 private:
  void add_errors(std::span<const double> outputs, std::span<const double> targets) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      squares_ += (outputs[i] - targets[i]) * (outputs[i] - targets[i]);
      distances_ += std::abs(outputs[i] - targets[i]);
    }
    values_ += std::ssize(outputs);
  }

  void add_choice(std::span<const double> outputs, std::span<const double> targets, Index position) {
    const double even_odds = has_probabilities_ || model_.loss == Loss::mse ? 0.5 : 0;
    const auto is_chosen = [&](Index i) { return outputs[i] > even_odds; };
    if (!is_exclusive_) {
      const Index stride = detail::io::output_stride(model_.output),
                  first = stride > 1 ? position : position * classes_;
      for (Index k = 0; k < classes_; ++k)
        metrics_.count_label(k, targets[first + k * stride] > 0.5, is_chosen(first + k * stride));
      return;
    }
    const bool is_binary = model_.task == TargetKind::multilabel;
    const auto truth = static_cast<Index>(is_binary ? targets[position] > 0.5 : targets[position]);
    const Index answer = is_binary ? is_chosen(position) : detail::io::best_output(outputs, model_, position);
    metrics_.count(truth, answer);
    if (!confusion_.empty()) ++confusion_[truth][answer];
  }

  void add_ranks(std::span<const double> outputs, std::span<const double> targets) {
    if (!metrics_.can_rank()) return;
    std::vector<double> probabilities(outputs.begin(), outputs.end());
    if (!has_probabilities_) detail::to_probabilities(model_.loss, probabilities);
    for (Index k = 0; k < model_.outputs; ++k) {
      const bool truth = model_.task == TargetKind::classify ? static_cast<Index>(targets[0]) == k : targets[k] > 0.5;
      metrics_.rank(k + classes_ - model_.outputs, truth, probabilities[k]);  // a lone output is the second class's
    }
  }

  const Preprocessing& preprocessing_;
  const ModelSpec& model_;
  bool is_exclusive_;  // whether each sample has one class
  bool has_probabilities_ = false;
  Index classes_;
  detail::ClassMetrics metrics_;
  Index samples_ = 0, values_ = 0;
  double loss_ = 0, accuracy_ = 0, squares_ = 0, distances_ = 0;
  std::vector<std::vector<Index>> confusion_;
};

}  // namespace

Scores score(const Evaluation& evaluation, const Dataset& data, const Preprocessing& preprocessing) {
  if (detail::io::corpus_of(data)) return {evaluation.samples, evaluation.loss, evaluation.accuracy};
  ScoreSums sums(preprocessing);
  sums.add(evaluation, data);
  return sums.scores();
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
  if (io::corpus_of(data)) {
    // No outputs are kept, but with a large vocabulary those of one batch could fill the memory.
    const Index batch = std::min(options.batch, divide_up(Index{64} << 20, model.output().size()));
    return score(evaluate(model, data, {batch, options.plan}), data, preprocessing);
  }
  ScoreSums sums(preprocessing);
  const Index count = samples_per_part(model, data, options.batch);
  for (Index first = 0; first < data.size(); first += count) {
    const Dataset part = data.slice(first, std::min(count, data.size() - first));
    sums.add(counting_from(first, [&] { return evaluate_part(model, part, options); }), part);
  }
  return sums.scores();
}

}  // namespace yoke
