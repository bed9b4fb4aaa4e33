#pragma once

#include <deque>
#include <future>

#include "yoke/data/load.hpp"
#include "yoke/schedulers/planner/shared_plan.hpp"
#include "yoke/training/epoch_choice.hpp"
#include "yoke/training/scoring_step.hpp"
#include "yoke/training/trainer.hpp"
#include "yoke/training/training_step.hpp"
#include "yoke/training/trial.hpp"

namespace yoke::detail {

/// What the trials of a search have in common: the samples, and a plan for each shape of step.
class SearchContext {
 public:
  struct Plans {
    std::optional<SharedPlan> training, validation;
  };

  /// `example` stands for the trials' models. Throws InputError if the data does not suit it.
  SearchContext(const Model& example, const TrainingData& data, const TrainOptions& options, Index trials);

  /// Plans the first time that it sees a shape, which should be before any trial disturbs the timings.
  Plans& plans_for(const TrainOptions& options);
  Feed training_feed(const TrainOptions& options) const;
  std::optional<Feed> validation_feed(const TrainOptions& options) const;
  /// Every score of a model on the validation samples. It waits for them.
  Scores validate(const Model& model, Index batch) const;
  /// How many trials should be in memory at once, given the plans made so far.
  Index capacity() const;
  /// The most GPU streams that one of those plans can spread its trials over.
  int streams() const;

 private:
  using StepShape =
      std::tuple<Index, Optimizer, bool, bool, bool>;  // the batch, the rule, momentum, clipping and smoothing

  Model example_;
  const TrainingData& data_;
  Feed training_;
  std::optional<Feed> validation_;
  bool fills_cores_;
  std::map<StepShape, Plans> plans_;
};

/// A trial's training and validation as a chain of tasks, fed by a thread that has many others to look after.
class TrialRun {
 public:
  TrialRun(Trial trial, const Model& model, const RunOptions& options, SearchContext& context, Lane lane);
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;

  /// Notes what has finished and submits more. It waits only for the scores by which epochs are compared, if those are
  /// asked for. False once the trial has ended.
  bool advance();
  /// Has the tasks in flight skip their work.
  void abandon();

  const Trial& trial() const { return trial_; }
  int lane() const { return lane_.number; }
  const Model& model() const { return training_.model; }
  const EpochChoice& choice() const { return choice_; }
  /// For a trial that has finished.
  TrainingState state() const;
  /// The training samples that it has submitted, over all epochs.
  double samples_submitted() const;
  Index steps_submitted() const { return passes_[0].step; }
  Placement placement() const { return execution_.placement(); }

 private:
  /// Some epochs over one feed.
  struct Pass {
    Tensor step_counter, totals;
    Index samples, batch, steps_per_epoch, last_step;
    Index steps_per_chunk;
    Program full, short_last;
    Index step = 0;
    std::deque<std::future<Array>> epoch_totals;
  };

  template <class Step>
  void add_pass(const Step& step, SharedPlan& plan, int epochs);
  void submit_chunk(Pass& pass);
  void note_epochs();
  bool conclude();
  bool judge_epoch();
  Scores mean_of(const Array& totals, const Pass& pass) const;
  void end_as(Trial::Status status, std::string reason);

  Trial trial_;
  Lane lane_;
  const SearchContext& context_;
  RunOptions options_;
  EpochChoice choice_;
  TrainingStep training_;
  std::optional<ScoringStep> validation_;
  Execution execution_;
  std::deque<Pass> passes_;               // the training, and then the validation
  std::deque<std::future<void>> chunks_;  // the ends of the stretches of steps that are in flight
  std::map<std::string, std::future<Array>> final_weights_;
  bool has_ended_early_ = false;
};

}  // namespace yoke::detail
