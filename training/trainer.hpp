#pragma once

#include "yoke/data/dataset.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke {

/// The running figures of an epoch: each batch is scored with the weights that it met.
struct EpochResult {
  int epoch;  ///< from 0
  double loss;
  double accuracy;  ///< NaN for regression
  double seconds;
  bool finished;  ///< false if the epoch was stopped early; the next `run_epoch` continues it
};

/// Everything besides the model's weights that a training needs in order to go on.
struct TrainingState {
  Index step = 0;
  double loss_sum = 0, correct = 0;  ///< over the unfinished epoch
  StateDict optimizer;
};

/// Trains a model, in place, on resident or streamed data. Writes to its arrays count from the next epoch on.
class Trainer {
 public:
  /// Checks everything, calibrates if this model is new to this machine, and chooses a plan.
  Trainer(const Model& model, const Dataset& data, const TrainOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Runs what is left of the current epoch. Throws Error if the loss stops being finite.
  /// `go_on` is called every few milliseconds or every step with the epoch's steps submitted so far; false stops.
  /// If it throws, a later call goes on from there. A failed task's error is thrown again until `restore`.
  EpochResult run_epoch(const std::function<bool(Index steps)>& go_on = nullptr);
  /// Runs the epochs that are left of `options.epochs`. Under a launcher only rank 0 calls `after_epoch`.
  std::vector<EpochResult> run(const std::function<void(const EpochResult&)>& after_epoch = nullptr);

  Index steps_per_epoch() const;
  /// The steps done, over all epochs.
  Index steps() const;
  const Plan& plan() const;
  /// The plans that the planner compared, fastest first.
  const std::vector<Plan>& candidate_plans() const;
  /// Where this training's tasks ran.
  Placement placement() const;

  TrainingState state() const;
  /// Goes on from the `state` of a training with the same options. The weights are the model's to load.
  void restore(const TrainingState& state);

  /// The same two, without a copy of the optimiser's state: `position` leaves that out, and the sources give it.
  TrainingState position() const;
  detail::TensorSources optimizer_sources() const;
  void restore(const TrainingState& position, const detail::TensorSources& optimizer);

 private:
  class Training;
  std::unique_ptr<Training> training_;
};

}  // namespace yoke
