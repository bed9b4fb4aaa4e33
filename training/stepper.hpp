#pragma once

#include "yoke/training/batch.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke {

namespace detail {
class PendingScore;
}

/// The figures of one batch, scored with the weights that it met. Asking for one waits for its step.
class StepResult {
 public:
  /// The mean over the batch. Rethrows the error of a step that failed.
  double loss() const;
  /// NaN for regression, and for a `loss_function`.
  double accuracy() const;

 private:
  friend class Stepper;
  StepResult(std::shared_ptr<detail::PendingScore> score, bool has_accuracy)
      : score_(std::move(score)), has_accuracy_(has_accuracy) {}

  std::shared_ptr<detail::PendingScore> score_;
  bool has_accuracy_;
};

/// Trains a model, in place, on batches that your own loop provides.
///
/// A call copies its batch and returns before the work is done, so the loop may refill the same arrays at once. Each
/// new shape of batch is planned once. A Stepper and its results belong to one thread at a time.
class Stepper {
 public:
  /// Of the options, `epochs`, `batch` and `shuffle` are the loop's business and are ignored. Throws InputError for a
  /// `schedule` or an `augment`, which are too.
  explicit Stepper(const Model& model, const TrainOptions& options = {});
  Stepper(Stepper&&) noexcept;
  Stepper& operator=(Stepper&&) noexcept;
  /// Waits for the steps in flight.
  ~Stepper();

  /// Updates the weights by the gradient of this batch, and of any that were accumulated before it.
  StepResult operator()(const Batch& batch);

  /// Adds a batch to those of the next update, which then does what one batch of all their samples would.
  StepResult accumulate(const Batch& batch);
  /// The gradient of the mean loss of the accumulated samples, before clipping, for each parameter that has one.
  StateDict gradients() const;
  /// Applies that gradient, and forgets it.
  void update();
  /// Only forgets it.
  void zero_gradients();

  /// Multiplies every learning rate of the later updates by `factor`, in place of any earlier factor.
  void set_lr_factor(double factor);
  /// The model's outputs as in evaluation, each [samples, ...]. The batch needs no targets.
  std::vector<Array> outputs(const Batch& batch);
  /// Waits for the steps in flight, and rethrows the error of one that failed.
  void wait();

  /// The updates so far.
  Index steps() const;
  Placement placement() const;
  TrainingState state() const;
  /// Goes on from the `state` of a training with the same optimiser. The weights are the model's to load.
  void restore(const TrainingState& state);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace yoke
