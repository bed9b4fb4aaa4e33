#pragma once

#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/run_options.hpp"
#include "yoke/training/scores.hpp"

namespace yoke::detail {

/// NaN if the metric does not apply.
double value_of(Metric metric, const Scores& scores);
/// The same with the sign that makes less better, and infinity for NaN.
double badness(Metric metric, double value);

/// Throws InputError unless the validation samples can give what the options go by.
void require_validation(const ChoiceOptions& options, const TrainingData& data);

/// Follows a training's validation scores, for `--keep best` and `--patience`.
class EpochChoice {
 public:
  explicit EpochChoice(const ChoiceOptions& options) : options_(options) {}

  /// Goes on from a checkpoint whose weights the model has. Gives the model those of the last step.
  void restore(const CheckpointSources& earlier, Model& model);
  /// Notes the epoch that the model has just ended. True if it is the best so far.
  bool offer(int epoch, const Scores& scores, const Model& model);
  bool has_lost_patience(Index epochs_done) const {
    return options_.patience && best_ && epochs_done - 1 - best_->epoch >= *options_.patience;
  }
  /// Gives the model the weights that are to be kept, once it has been trained.
  void finish(Model& model);

  const std::optional<BestEpoch>& best() const { return best_; }
  /// Turns a checkpoint of the model into one with the weights to keep, and with what resuming needs besides.
  void complete(CheckpointSources& sources) const;

 private:
  ChoiceOptions options_;
  std::optional<BestEpoch> best_;
  StateDict other_weights_;  // the best ones, or the last ones once finished
  bool is_finished_ = false;
};

}  // namespace yoke::detail
